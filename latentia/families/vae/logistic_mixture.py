"""The decoder's distribution of a score. Its probability of a cell is cheap and exact at any width."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

COMPONENTS = 3
OUTPUTS = 3 * COMPONENTS
# With outputs of zero, these give the mean and variance that were asked for.
SPACING = 0.7
SCALE = 0.45
LOG_SCALE_RANGE = (-5.0, 4.0)


@dataclass(frozen=True)
class LogisticMixture:
    """Each field is [..., component, column]."""

    location: Tensor
    scale: Tensor
    log_weight: Tensor

    @classmethod
    def around(cls, mean: Tensor, sd: Tensor, outputs: Tensor) -> Self:
        """A near-normal distribution, changed by a network's outputs [..., OUTPUTS, column]."""
        shift, log_scale, logits = outputs.chunk(3, -2)
        offsets = torch.linspace(-SPACING, SPACING, COMPONENTS, device=mean.device)[:, None]
        scale = SCALE * sd * log_scale.clamp(*LOG_SCALE_RANGE).exp()
        return cls(mean[..., None, :] + sd * (shift + offsets), scale, logits.log_softmax(-2))

    def log_mass(self, lower: Tensor, width: Tensor) -> Tensor:
        start, span = (lower[..., None, :] - self.location) / self.scale, width[..., None, :] / self.scale
        # logistic(b) - logistic(a), as a product in which nothing cancels
        each = logsigmoid(start + span) + logsigmoid(-start) + (-torch.expm1(-span.clamp(max=30))).log()
        return (self.log_weight + each).logsumexp(-2)

    def draw(self, generator: torch.Generator) -> Tensor:
        chosen = (self.log_weight + gumbel(self.log_weight.shape, generator)).argmax(-2, keepdim=True)
        noise = torch.rand(chosen.shape, generator=generator).logit(1e-7)
        return (self.location.gather(-2, chosen) + self.scale.gather(-2, chosen) * noise).squeeze(-2)


def gumbel(shape: torch.Size, generator: torch.Generator) -> Tensor:
    """Noise that makes the largest logit a draw of its level."""
    return -torch.empty(shape).exponential_(generator=generator).log()
