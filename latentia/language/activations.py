"""The activations of networks in model text, in any arithmetic."""

from collections.abc import Callable
from typing import Any

from latentia.arithmetic import Value

SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805

ACTIVATIONS: dict[str, Callable[[Any, Value], Value]] = {
    "tanh": lambda ops, x: ops.tanh(x),
    "sigmoid": lambda ops, x: (1 + ops.tanh(x / 2)) / 2,
    "silu": lambda ops, x: x * (1 + ops.tanh(x / 2)) / 2,
    "relu": lambda ops, x: ops.where(x < 0, 0.0, x),
    "leaky_relu": lambda ops, x: ops.where(x < 0, 0.2 * x, x),
    "selu": lambda ops, x: SELU_SCALE * ops.where(x < 0, SELU_ALPHA * (ops.exp(-ops.abs(x)) - 1), x),
    "softplus": lambda ops, x: ops.softplus(x),
}
