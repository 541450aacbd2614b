"""Networks in CasADi graphs.

Activations are ordinary operations, but each layer's product with its weights is one opaque call, which `layer_code`
turns into loops. CasADi differentiates a call into another call, and the new one's name says what it must compute.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import casadi as ca

from latentia.arithmetic import Value
from latentia.language.activations import ACTIVATIONS
from latentia.language.model import Definition
from latentia.solver.budget import spend
from latentia.solver.symbols import SYMBOLS

UNIT_WORK = 10  # the nodes of the longest activation
# Stands for all the weights. Every call reads it, so no call that owes them a cotangent is dropped as dead code.
WEIGHTS = ca.SX.sym("weights")


class LayerCall(NamedTuple):
    start: int
    inputs: int
    outputs: int
    is_tangent: bool  # then there is no bias
    is_reverse: bool

    @classmethod
    def of(cls, function: ca.Function) -> "LayerCall":
        derivatives, place = function.name().split("layer_")
        start, inputs, outputs = map(int, place.split("_"))
        assert "adj" not in derivatives.removeprefix("adj1_"), "a layer is reversed once, and last"
        return cls(start, inputs, outputs, "fwd" in derivatives, "adj" in derivatives)


def run_network(model: Definition, name: str, arguments: Sequence[Value]) -> ca.SX:
    network, signal = model.network(name), ca.vertcat(*arguments)
    for depth, layer in enumerate(model.layers[name]):
        spend(UNIT_WORK * layer.outputs)
        if depth:
            signal = ACTIVATIONS[network.activation](SYMBOLS, signal)
        signal = _product(*layer)(ca.vertcat(signal, WEIGHTS))
    return signal


def reads_weights(expression: ca.SX) -> bool:
    return bool(ca.depends_on(expression, WEIGHTS))


@lru_cache(maxsize=256)
def _product(start: int, inputs: int, outputs: int) -> ca.Function:
    """Its body is never run. It only shows CasADi that every output reads every input."""
    x = ca.SX.sym("x", inputs + 1)
    opaque = {"never_inline": True, "der_options": {"never_inline": True}}
    return ca.Function(f"layer_{start}_{inputs}_{outputs}", [x], [ca.repmat(x[-1] * ca.sum1(x), outputs)], opaque)
