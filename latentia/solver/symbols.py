"""The arithmetic of CasADi's scalar graphs, with guards where a derivative would be NaN."""

import math
from functools import cache

import casadi as ca
import numpy as np
from scipy.special import erfcx

from latentia.arithmetic import COMPARISONS, Arithmetic, Value

MAX_UNROLLED_POWER = 100  # CasADi turns whole powers up to this into products
STIRLING_SHIFT = 8
STIRLING_SERIES = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360)


class SymbolArithmetic(Arithmetic):
    exp = staticmethod(ca.exp)
    log = staticmethod(ca.log)
    log1p = staticmethod(ca.log1p)
    tanh = staticmethod(ca.tanh)
    sin = staticmethod(ca.sin)
    cos = staticmethod(ca.cos)

    def where(self, condition: Value, if_true: Value, if_false: Value) -> Value:
        return ca.if_else(ca.SX(condition), if_true, if_false)

    def compare(self, sign: str, a: Value, b: Value) -> Value:
        return COMPARISONS[sign](a, b)

    def sqrt(self, x: Value) -> Value:
        return self.where(self.is_zero(x), 0.0, ca.sqrt(x))

    def power(self, base: Value, exponent: Value) -> Value:
        at_zero = self.where(exponent > 0, 0.0, self.where(exponent == 0, 1.0, math.inf))
        is_whole = exponent == ca.floor(exponent)
        if exponent.is_constant() and is_whole.is_one() and abs(float(exponent)) <= MAX_UNROLLED_POWER:
            return base ** int(float(exponent))
        # A negative base has a value only for whole exponents.
        is_negative = ca.if_else(is_whole, base < 0, 0)
        sign = self.where(is_negative, 1 - 2 * ca.floor(exponent) + 4 * ca.floor(exponent / 2), 1.0)
        value = sign * ca.exp(exponent * ca.log(self.where(is_negative, -base, base)))
        return self.where(self.where(is_negative, 0.0, self.is_zero(base)), at_zero, value)

    def is_zero(self, base: Value) -> Value:
        return base == 0

    def lgamma(self, x: Value) -> Value:
        shifted = x + STIRLING_SHIFT
        series = _polynomial(1 / shifted**2, STIRLING_SERIES) / shifted
        stirling = (shifted - 0.5) * ca.log(shifted) - shifted + 0.5 * math.log(2 * math.pi) + series
        return stirling - ca.log(math.prod(x + k for k in range(STIRLING_SHIFT)))

    def log_ndtr(self, x: Value) -> Value:
        z = self.abs(x) / math.sqrt(2)
        squeezed = 2 / (2 + z)
        log_tail = ca.log(squeezed / 2) - z**2 + _polynomial(2 * squeezed - 1, _tail_coefficients())
        return self.where(x < 0, log_tail, ca.log1p(-ca.exp(log_tail)))


def masked(condition: ca.SX, value: Value) -> ca.SX:
    """Zero where the condition fails, even if the value is NaN there."""
    return ca.if_else(condition, value, 0)


def _polynomial(x: Value, coefficients: tuple[float, ...]) -> Value:
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


@cache
def _tail_coefficients() -> tuple[float, ...]:
    """log(erfcx(z) / s) with s = 2 / (2 + z) is smooth for all z from 0, so one polynomial in 2 s - 1 fits it."""

    def smooth(x: Value) -> Value:
        squeezed = (x + 1) / 2
        return np.log(erfcx(2 / squeezed - 2) / squeezed)

    return tuple(np.polynomial.chebyshev.cheb2poly(np.polynomial.chebyshev.chebinterpolate(smooth, 24)).tolist())


SYMBOLS = SymbolArithmetic()
