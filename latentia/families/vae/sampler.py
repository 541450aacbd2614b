"""Draws rows from a trained table decoder, a column at a time.

Each turn computes only its own outputs, and adds its own features to the sums that read the inputs. The turns are many
and small, so they run on NumPy, whose calls cost less than torch's.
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

Singles = NDArray[np.float32]
Layer = tuple[Singles, Singles]  # weights [input, output], and biases


@dataclass(frozen=True)
class Turn:
    code: int
    features: slice
    outputs: NDArray[np.intp] | slice  # of the first layer, those that this turn reads
    layers: list[Layer]  # after the first; the last has only this turn's outputs


class Sampler:
    def __init__(
        self,
        coding: TableCoding,
        layers: list[tuple[Tensor, Tensor]],
        activation: str,
        slopes: Tensor,
        offsets: Tensor,
        residual_sd: Tensor,
        turns: list[tuple[int, NDArray[np.intp]]],
    ) -> None:
        """`slopes` and `offsets` go straight from inputs to features. A turn is a code and its decoder outputs."""
        self.coding, self.activation = coding, ACTIVATIONS[activation]().forward
        self.slopes, self.offsets, self.sds = slopes.numpy(), offsets.numpy(), residual_sd.tolist()
        self.first, *rest = ((weight.T.contiguous().numpy(), bias.numpy()) for weight, bias in layers)
        self.turns = []
        for code, own in turns:
            features = slice(*coding.owners.searchsorted([code, code + 1]).tolist())
            last = [(weight[:, own], bias[own]) for weight, bias in rest[-1:]]
            self.turns.append(Turn(code, features, slice(None) if rest else own, rest[:-1] + last))

    def draw(self, context: Tensor, generator: torch.Generator) -> Tensor:
        """The features of a row for each row of conditions and latents."""
        (weight, bias), given = self.first, context.shape[1]
        inputs = np.hstack([context.numpy(), np.zeros((len(context), self.coding.width), np.float32)])
        drawn, sums = np.empty((len(context), self.coding.width), np.float32), inputs @ weight + bias
        seen, weight = inputs[:, given:], weight[given:]
        for turn in self.turns:
            outputs, own = sums[:, turn.outputs], turn.features
            for layer, biases in turn.layers:
                outputs = self.activation(torch.from_numpy(outputs)).numpy() @ layer + biases
            direct = inputs @ self.slopes[:, own] + self.offsets[own]
            if turn.code < len(self.sds):
                margin = self.coding.margins[turn.code]
                drawn[:, turn.code] = scores = direct[:, 0] + draw_changed(self.sds[turn.code], outputs, generator)
                # Later columns must see the value as it will be written, rounding and all.
                seen[:, turn.code] = margin.centres(margin.values(scores))
            else:
                levels = draw_level((direct + outputs).clip(-LOGIT_LIMIT, LOGIT_LIMIT), generator)
                drawn[:, own] = seen[:, own] = levels[:, None] == np.arange(outputs.shape[1])
            sums += np.dot(seen[:, own], weight[own])
        return torch.from_numpy(drawn)
