"""The weights of a model's networks.

Priors and optimisers see networks whose inputs and outputs are standardised. The solver is given the same functions in
the data's own units, with the scales folded into the first and last layers.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from latentia.arrays import Floats, Ints
from latentia.caches import cached_property
from latentia.language.model import Definition, Layer

# The kink of an L1 prior is rounded over this width, so that a quasi-Newton method can cross it.
L1_ROUNDING = 0.01
USUAL_WIDTH = 8


class Scale(NamedTuple):
    centre: Floats
    spread: Floats

    @classmethod
    def unit(cls, size: int) -> Self:
        return cls(np.zeros(size), np.ones(size))


@dataclass(frozen=True)
class Weights:
    model: Definition
    standard: Floats
    inputs: dict[str, Scale]  # by network
    outputs: dict[str, Scale]

    @classmethod
    def silent(cls, model: Definition) -> Self:
        """Networks that give 0."""
        inputs, outputs = ({net.name: Scale.unit(net.widths[end]) for net in model.networks} for end in (0, -1))
        return cls(model, np.zeros(model.weight_count), inputs, outputs)

    @classmethod
    def from_arrays(cls, model: Definition, arrays: Mapping[str, Floats]) -> Self:
        inputs, outputs = ({name: Scale(*arrays[f"{end}/{name}"]) for name in model.layers} for end in ("in", "out"))
        return cls(model, arrays["weights"], inputs, outputs)

    def to_arrays(self) -> dict[str, Floats]:
        ends = {"in": self.inputs, "out": self.outputs}
        scales = {f"{end}/{name}": np.array(scale) for end, each in ends.items() for name, scale in each.items()}
        return {"weights": self.standard} | scales

    @cached_property
    def in_units(self) -> Floats:
        weights = self.standard.copy()
        for name, layers in self.model.layers.items():
            first, last = matrix(weights, layers[0]), matrix(weights, layers[-1])
            first[:, :-1] /= self.inputs[name].spread
            first[:, -1] -= first[:, :-1] @ self.inputs[name].centre
            last *= self.outputs[name].spread[:, None]
            last[:, -1] += self.outputs[name].centre
        return weights

    @cached_property
    def output_biases(self) -> Ints:
        """Where they lie among the weights."""
        places = np.arange(len(self.standard))
        return np.concatenate([places[:0], *(matrix(places, each[-1])[:, -1] for each in self.model.layers.values())])

    @property
    def paces(self) -> Floats:
        """Adam moves all weights alike, so a wider layer needs shorter steps to move its output as far."""
        paces = np.ones(len(self.standard))
        for layers in self.model.layers.values():
            for layer in layers:
                share = min(USUAL_WIDTH / layer.inputs, 1)
                matrix(paces, layer)[:, :-1] = np.sqrt(share) if layer == layers[0] else share
        return paces

    def pull_back(self, of_units: Floats) -> Floats:
        """From cotangents of `in_units` to those of `standard`. Leading axes are kept."""
        pulled = of_units.copy()
        for name, layers in self.model.layers.items():
            first, last = matrix(pulled, layers[0]), matrix(pulled, layers[-1])
            last *= self.outputs[name].spread[:, None]
            first[..., :-1] -= first[..., -1:] * self.inputs[name].centre
            first[..., :-1] /= self.inputs[name].spread
        return pulled

    def rescaled(self, inputs: dict[str, Scale], outputs: dict[str, Scale]) -> Self:
        """The same functions, on other scales."""
        weights = self.in_units.copy()
        for name, layers in self.model.layers.items():
            first, last = matrix(weights, layers[0]), matrix(weights, layers[-1])
            last[:, -1] -= outputs[name].centre
            last /= outputs[name].spread[:, None]
            first[:, -1] += first[:, :-1] @ inputs[name].centre
            first[:, :-1] *= inputs[name].spread
        return replace(self, standard=weights, inputs=inputs, outputs=outputs)

    def penalty(self) -> tuple[float, Floats]:
        """Minus the log prior density, up to a constant, and its gradient."""
        l1, l2 = np.zeros((2, len(self.standard)))
        for network in self.model.networks:
            for layer in self.model.layers[network.name]:
                l1[layer.span], l2[layer.span] = network.l1, network.l2
        size = np.hypot(self.standard, L1_ROUNDING)
        return float(l1 @ (size - L1_ROUNDING) + l2 @ self.standard**2), (l1 / size + 2 * l2) * self.standard


def matrix(weights: Floats, layer: Layer) -> Floats:
    """A view of one layer."""
    return weights[..., layer.span].reshape(*weights.shape[:-1], layer.outputs, layer.inputs + 1, copy=False)
