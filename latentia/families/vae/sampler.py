"""Draws rows from a trained table decoder, a column at a time.

A unit depends only on the features before its turn, so each turn computes its own units and no others. The turns are
many and small, so they run on NumPy, whose calls cost less than torch's.
"""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from latentia.families.synthesis.table import TableCoding
from latentia.families.vae.logistic_mixture import draw_changed, draw_level
from latentia.networks.layers import ACTIVATIONS

LOGIT_LIMIT = 25.0


@dataclass(frozen=True)
class Layer:
    weight: NDArray[np.float32]  # [unit, input]
    bias: NDArray[np.float32]
    turns: NDArray[np.intp]  # of each unit

    def part(self, turn: int) -> "Layer":
        own = self.turns == turn
        return Layer(self.weight[own], self.bias[own], self.turns[own])

    def __call__(self, inputs: NDArray[np.float32]) -> NDArray[np.float32]:
        return inputs @ self.weight.T + self.bias


class Sampler:
    def __init__(
        self, coding: TableCoding, decoder: list[Layer], direct: Layer, activation: str, residual_sd: Tensor
    ) -> None:
        """`direct` goes straight from the inputs to the features. Hidden units are in the order of their turns."""
        self.coding, self.activation, self.sds = coding, ACTIVATIONS[activation]().forward, residual_sd.tolist()
        self.widths = [len(layer.bias) for layer in decoder[:-1]]
        self.turns = []
        for turn in range(direct.turns.max() + 1):
            hidden = [(layer.part(turn), _span(layer.turns == turn)) for layer in decoder[:-1]]
            self.turns.append((hidden, decoder[-1].part(turn), direct.part(turn), _span(direct.turns == turn)))

    def draw(self, context: Tensor, generator: torch.Generator) -> Tensor:
        """The features of a row for each row of conditions and latents."""
        drawn = np.zeros((len(context), self.coding.width), np.float32)
        inputs = np.hstack([context.numpy(), drawn])
        seen = inputs[:, context.shape[1] :]
        units = [inputs, *(np.zeros((len(context), width), np.float32) for width in self.widths)]
        for hidden, last, direct, own in self.turns:
            for at, (layer, new) in enumerate(hidden):
                units[at + 1][:, new] = self.activation(torch.from_numpy(layer(units[at]))).numpy()
            outputs = last(units[-1])
            if (at := own.start) < len(self.sds):
                drawn[:, at] = scores = direct(inputs)[:, 0] + draw_changed(self.sds[at], outputs, generator)
                # Later columns must see the value as it will be written, rounding and all.
                seen[:, at] = self.coding.margins[at].centres(self.coding.margins[at].values(scores))
            else:
                levels = draw_level((direct(inputs) + outputs).clip(-LOGIT_LIMIT, LOGIT_LIMIT), generator)
                drawn[:, own] = seen[:, own] = levels[:, None] == np.arange(outputs.shape[1])
        return torch.from_numpy(drawn)


def _span(is_member: NDArray[np.bool_]) -> slice:
    return slice(first := int(is_member.argmax()), first + int(is_member.sum()))
