"""The decoder's distribution of a score. Its probability of a cell is cheap and exact at any width."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import logsigmoid

COMPONENTS = 3
OUTPUTS = 3 * COMPONENTS
# With outputs of zero, these give the mean and variance that were asked for.
SPACING = 0.7
SCALE = 0.45
OFFSETS = np.linspace(-SPACING, SPACING, COMPONENTS, dtype=np.float32)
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


def draw_changed(sd: float, outputs: NDArray[np.float32], generator: torch.Generator) -> NDArray[np.float32]:
    """One column's draws, less its mean, from the mixture that `around` makes of outputs [row, OUTPUTS]."""
    rows = np.arange(len(outputs))
    chosen = draw_level(outputs[:, 2 * COMPONENTS :], generator)
    shift, log_scale = outputs[rows, chosen] + OFFSETS[chosen], outputs[rows, chosen + COMPONENTS]
    noise = torch.rand(len(outputs), generator=generator).logit_(1e-7).numpy()
    return sd * (shift + SCALE * np.exp(log_scale.clip(*LOG_SCALE_RANGE)) * noise)


def draw_level(logits: NDArray[np.float32], generator: torch.Generator) -> NDArray[np.intp]:
    """With Gumbel noise, the largest logit of each row is a draw of its level."""
    return (logits - torch.empty(logits.shape).exponential_(generator=generator).log_().numpy()).argmax(axis=1)
