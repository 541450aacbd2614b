import math

import numpy as np

from latentia.arithmetic import Arithmetic, Value
from latentia.distributions.base import Censorable, Parameters

FRACTION_TERMS = 20
KINK_WIDTH = 0.2  # in scales


class StudentT(Censorable):
    usage = "StudentT(mean, scale=..., df=...)"
    arguments = (("mean",), ("scale",), ("df",))
    unnamed = "mean"

    def parameters(self, ops: Arithmetic, **given: Value) -> Parameters:
        return given["mean"], ops.abs(given["scale"]), given["df"]

    def log_density(self, ops: Arithmetic, y: Value, parameters: Parameters) -> Value:
        mean, scale, df = parameters
        constant = ops.lgamma((df + 1) / 2) - ops.lgamma(df / 2) - 0.5 * ops.log(math.pi * df * scale**2)
        return constant - (df + 1) / 2 * ops.log1p(((y - mean) / scale) ** 2 / df)

    def log_tail(self, ops: Arithmetic, y: Value, side: Value, parameters: Parameters) -> Value:
        # An incomplete beta function, from whichever end its continued fraction converges.
        mean, scale, df = parameters
        z = side * (y - mean) / scale
        x = df / (df + z**2)
        is_far = z**2 > 4 * df / (df + 2)
        fraction = _beta_fraction(
            ops.where(is_far, df / 2, 0.5), ops.where(is_far, 0.5, df / 2), ops.where(is_far, x, 1 - x)
        )
        log_height = self.log_density(ops, y, parameters) + ops.log(scale * fraction)
        log_far = log_height + ops.log(ops.abs(z) / df)
        far = ops.where(z < 0, log_far, ops.log1p(-ops.exp(log_far)))
        return ops.where(is_far, far, ops.log(0.5 + z * ops.exp(log_height)))

    def information(self, ops: Arithmetic, parameters: Parameters) -> Parameters:
        _, scale, df = parameters
        unit = 1 / ((df + 3) * scale**2)
        return (df + 1) * unit, 2 * df * unit, 0 * df

    def moments(self, ops: Arithmetic, parameters: Parameters) -> tuple[Value, Value]:
        mean, scale, df = parameters
        return mean, scale**2 * ops.where(df > 2, df / (df - 2), 1.0)

    def draw(self, rng: np.random.Generator, parameters: Parameters) -> Value:
        mean, scale, df = parameters
        return mean + scale * rng.standard_t(df)


def _beta_fraction(a: Value, b: Value, x: Value) -> Value:
    """The continued fraction of the incomplete beta function (DLMF 8.17.22)."""
    rest = 1.0
    for m in range(FRACTION_TERMS, 0, -1):
        even = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
        odd = -(a + m - 1) * (a + b + m - 1) * x / ((a + 2 * m - 2) * (a + 2 * m - 1))
        rest = 1 + odd / (1 + even / rest)
    return 1 / rest


class Laplace(Censorable):
    usage = "Laplace(mean, scale=...)"
    arguments = (("mean",), ("scale",))
    unnamed = "mean"
    has_kink = True

    def parameters(self, ops: Arithmetic, **given: Value) -> Parameters:
        return given["mean"], ops.abs(given["scale"])

    def log_density(self, ops: Arithmetic, y: Value, parameters: Parameters) -> Value:
        mean, scale = parameters
        return -ops.abs(y - mean) / scale - ops.log(2 * scale)

    def rounded_log_density(self, ops: Arithmetic, y: Value, parameters: Parameters) -> Value:
        mean, scale = parameters
        square = ((y - mean) / (KINK_WIDTH * scale)) ** 2
        rounded = -KINK_WIDTH * (3 + 6 * square - square**2) / 8 - ops.log(2 * scale)
        return ops.where(square < 1, rounded, self.log_density(ops, y, parameters))

    def log_tail(self, ops: Arithmetic, y: Value, side: Value, parameters: Parameters) -> Value:
        mean, scale = parameters
        z = side * (y - mean) / scale
        return ops.where(z < 0, z - math.log(2), ops.log1p(-0.5 * ops.exp(-ops.abs(z))))

    def information(self, ops: Arithmetic, parameters: Parameters) -> Parameters:
        return (1 / parameters[1] ** 2,) * 2

    def moments(self, ops: Arithmetic, parameters: Parameters) -> tuple[Value, Value]:
        return parameters[0], 2 * parameters[1] ** 2

    def draw(self, rng: np.random.Generator, parameters: Parameters) -> Value:
        return rng.laplace(*parameters)
