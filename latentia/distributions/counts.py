import numpy as np

from latentia.arithmetic import Arithmetic, Value
from latentia.distributions.base import Distribution, Parameters


class Poisson(Distribution):
    usage = "Poisson(mean)"
    arguments: tuple[tuple[str, ...], ...] = (("mean",),)
    unnamed = "mean"
    support = "a whole number from 0"

    def parameters(self, ops: Arithmetic, **given: Value) -> Parameters:
        return [ops.where(given[name] >= 0, given[name], np.nan) for (name,) in self.arguments]

    def log_density(self, ops: Arithmetic, y: Value, parameters: Parameters) -> Value:
        (mean,) = parameters
        return ops.where(y > 0, y * ops.log(mean), 0.0) - mean - ops.lgamma(y + 1)

    def information(self, ops: Arithmetic, parameters: Parameters) -> Parameters:
        mean, variance = self.moments(ops, parameters)
        return [ops.where(mean > 0, 1 / variance, 0.0), *(0 * other for other in parameters[1:])]

    def moments(self, ops: Arithmetic, parameters: Parameters) -> tuple[Value, Value]:
        return parameters[0], parameters[0]

    def draw(self, rng: np.random.Generator, parameters: Parameters) -> Value:
        return rng.poisson(parameters[0])

    def allows(self, y: Value, list_length: int) -> Value:
        return (y >= 0) & (y == np.floor(y))


class NegativeBinomial(Poisson):
    usage = "NegativeBinomial(mean, size=...)"
    arguments = (("mean",), ("size",))

    def log_density(self, ops: Arithmetic, y: Value, parameters: Parameters) -> Value:
        mean, size = parameters
        ways = ops.lgamma(y + size) - ops.lgamma(size) - ops.lgamma(y + 1)
        return ways - size * ops.log1p(mean / size) + ops.where(y > 0, y * ops.log(mean / (mean + size)), 0.0)

    def moments(self, ops: Arithmetic, parameters: Parameters) -> tuple[Value, Value]:
        mean, size = parameters
        return mean, mean + mean**2 / size

    def draw(self, rng: np.random.Generator, parameters: Parameters) -> Value:
        mean, size = parameters
        return rng.poisson(rng.gamma(size, mean / size))
