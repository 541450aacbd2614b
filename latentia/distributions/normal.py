import math

import numpy as np

from latentia.arithmetic import Arithmetic, Value
from latentia.distributions.base import Censorable, Parameters

LOG_2PI = math.log(2 * math.pi)


class Normal(Censorable):
    usage = "Normal(mean, sd=...) or Normal(mean, var=...)"
    arguments = (("mean",), ("sd", "var"))
    unnamed = "mean"
    is_gaussian = True

    def parameters(self, ops: Arithmetic, **given: Value) -> Parameters:
        return given[self.arguments[0][0]], given["var"] if "var" in given else given["sd"] ** 2

    def log_density(self, ops: Arithmetic, y: Value, parameters: Parameters) -> Value:
        mean, variance = parameters
        return -0.5 * ((y - mean) ** 2 / variance + ops.log(variance) + LOG_2PI)

    def log_tail(self, ops: Arithmetic, y: Value, side: Value, parameters: Parameters) -> Value:
        mean, variance = parameters
        return ops.log_ndtr(side * (self.residual_scale(ops, y) - mean) / variance**0.5)

    def information(self, ops: Arithmetic, parameters: Parameters) -> Parameters:
        precision = 1 / parameters[1]
        return precision, 0.5 * precision**2

    def moments(self, ops: Arithmetic, parameters: Parameters) -> tuple[Value, Value]:
        return parameters[0], parameters[1]

    def draw(self, rng: np.random.Generator, parameters: Parameters) -> Value:
        mean, variance = parameters
        return mean + np.sqrt(variance) * rng.standard_normal(np.shape(mean))


class LogNormal(Normal):
    usage = "LogNormal(log_median, sd=...) or LogNormal(log_median, var=...)"
    arguments = (("log_median",), ("sd", "var"))
    unnamed = "log_median"
    support = "a number above 0"

    def log_density(self, ops: Arithmetic, y: Value, parameters: Parameters) -> Value:
        return super().log_density(ops, ops.log(y), parameters) - ops.log(y)

    def draw(self, rng: np.random.Generator, parameters: Parameters) -> Value:
        return np.exp(super().draw(rng, parameters))

    def prediction(self, ops: Arithmetic, parameters: Parameters) -> Value:
        return ops.exp(parameters[0])

    def residual_scale(self, ops: Arithmetic, y: Value) -> Value:
        return ops.log(y)

    def allows(self, y: Value, list_length: int) -> Value:
        return y > 0
