"""One member of the ensemble, and running members over many rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from latentia.arrays import Floats
from latentia.families.supervised.likelihood import Likelihood
from latentia.families.supervised.reader import Inputs, Reader
from latentia.networks.layers import ACTIVATIONS, dense, picture_detector
from latentia.runtime import Runtime

NUMBERS_AT_ONCE = 500_000
# Variances follow the inputs more slowly than means do, since they are quicker to overfit.
SPREAD_GAIN = 0.25
# Under Adam a lone number moves by the learning rate at each step, too slowly to keep up with a whole layer.
LEVEL_PACE = {"adam": 10, "sgd": 1}


@dataclass(frozen=True)
class Architecture:
    hidden: list[int]
    activation: str
    dropout: float
    # Whether a picture's mirror image has the same answer, so that the two can be averaged.
    mirrored: bool = False


class Member(nn.Module):
    gain: Tensor
    offset: Tensor
    pace: Tensor

    def __init__(self, architecture: Architecture, reader: Reader, outputs: int, generator: torch.Generator) -> None:
        super().__init__()
        activation = architecture.activation
        self.mirrored = architecture.mirrored
        detectors = [picture_detector(shape, activation=activation, generator=generator) for shape in reader.shapes]
        self.detectors = nn.ModuleList(detector for detector, _ in detectors)
        width = reader.width + sum(filters for _, filters in detectors)
        layers = dense(
            width,
            architecture.hidden,
            outputs,
            activation=activation,
            generator=generator,
            dropout=architecture.dropout,
        )
        self.body, self.head = layers[:-1], layers[-1]
        # What an output has learned in common for all rows, such as a fixed variance.
        self.level = nn.Parameter(torch.zeros(outputs, device=generator.device))
        for name in ("gain", "offset", "pace"):
            self.register_buffer(name, torch.zeros(outputs, device=generator.device))

    def start_at(self, likelihood: Likelihood, labels: Floats, optimizer: str) -> None:
        """Begin as the model that ignores its inputs."""
        outputs, varies = likelihood.start(labels)
        is_spread = torch.zeros_like(varies)
        is_spread[likelihood.blocks[1]] = True
        nn.init.zeros_(self.head.get_parameter("weight"))
        self.offset.copy_(outputs)
        self.gain.copy_(varies * torch.where(is_spread, SPREAD_GAIN, 1.0))
        self.pace.copy_(LEVEL_PACE[optimizer] * (is_spread & ~likelihood.known()))

    def rescale(self, gain: Tensor, shift: Tensor) -> None:
        self.gain.mul_(gain)
        self.pace.mul_(gain)
        self.offset.mul_(gain).add_(shift)

    def forward(self, inputs: Inputs) -> Tensor:
        hidden = self.body(self.detected(inputs))
        if self.mirrored and not self.training:
            hidden = (hidden + self.body(self.detected(inputs.flipped()))) / 2
        return self.offset.addcmul(self.pace, self.level).addcmul(self.gain, self.head(hidden))

    def detected(self, inputs: Inputs) -> Tensor:
        """What the dense layers read."""
        if not inputs.pictures:
            return inputs.features
        found = [detector(pixels - 0.5) for detector, pixels in zip(self.detectors, inputs.pictures, strict=True)]
        return torch.cat([inputs.features, *found], dim=1)


class Ensemble:
    """Trained members, with their dense layers stacked so that one product serves them all."""

    def __init__(self, members: Sequence[Member], architecture: Architecture) -> None:
        self.members, self.mirrored = members, architecture.mirrored
        self.activation = ACTIVATIONS[architecture.activation]()
        layers = [
            [part for part in (*member.body.children(), member.head) if isinstance(part, nn.Linear)]
            for member in members
        ]
        *self.body, self.head = (
            (torch.stack([own.bias for own in alike])[:, None], torch.stack([own.weight.T for own in alike]))
            for alike in zip(*layers, strict=True)
        )
        self.gain = torch.stack([member.gain for member in members])[:, None]
        self.offset = torch.stack([member.offset + member.pace * member.level for member in members])[:, None]

    def __call__(self, inputs: Inputs) -> Tensor:
        """The mean of the members' outputs."""
        bias, weight = self.head
        return self.offset.addcmul(self.gain, bias.baddbmm(self.last_hidden(inputs), weight)).double().mean(0)

    def last_hidden(self, inputs: Inputs) -> Tensor:
        """[member, row, unit]"""
        return (self._hidden(inputs) + self._hidden(inputs.flipped())) / 2 if self.mirrored else self._hidden(inputs)

    def _hidden(self, inputs: Inputs) -> Tensor:
        hidden = torch.stack([member.detected(inputs) for member in self.members])
        for bias, weight in self.body:
            hidden = self.activation(bias.baddbmm(hidden, weight))
        return hidden


@torch.no_grad()
def in_batches(function: Callable[[Inputs], Tensor], inputs: Inputs, runtime: Runtime, members: int = 1) -> Tensor:
    width = members * max(inputs.features.shape[1], 128) + sum(pixels.shape[1:].numel() for pixels in inputs.pictures)
    size = max(NUMBERS_AT_ONCE // width, 1)
    results = []
    for start in range(0, max(len(inputs), 1), size):
        runtime.raise_if_cancelled()
        results.append(function(inputs[start : start + size]))
    return torch.cat(results)
