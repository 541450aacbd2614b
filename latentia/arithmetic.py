"""The functions that formulas are written in, so that one formula serves arrays, tensors and symbols."""

import operator
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import special

Value = Any  # a number, or whatever the arithmetic works on

COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


class Arithmetic(ABC):
    @abstractmethod
    def exp(self, x: Value) -> Value: ...

    @abstractmethod
    def log(self, x: Value) -> Value: ...

    @abstractmethod
    def log1p(self, x: Value) -> Value: ...

    @abstractmethod
    def lgamma(self, x: Value) -> Value: ...

    @abstractmethod
    def log_ndtr(self, x: Value) -> Value:
        """The log of the standard normal distribution function."""

    @abstractmethod
    def where(self, condition: Value, if_true: Value, if_false: Value) -> Value: ...

    def abs(self, x: Value) -> Value:
        return self.where(x < 0, -x, x)

    def max(self, a: Value, b: Value) -> Value:
        return self.where(a < b, b, a)

    def softplus(self, x: Value) -> Value:
        return self.max(x, 0 * x) + self.log1p(self.exp(-self.abs(x)))

    def logistic(self, x: Value) -> Value:
        small = self.exp(-self.abs(x))
        return self.where(x < 0, small, 1.0) / (1 + small)


class ArrayArithmetic(Arithmetic):
    exp: Any = staticmethod(np.exp)
    log: Any = staticmethod(np.log)
    log1p: Any = staticmethod(np.log1p)
    lgamma: Any = staticmethod(special.gammaln)
    log_ndtr: Any = staticmethod(special.log_ndtr)
    sqrt: Any = staticmethod(np.sqrt)
    tanh: Any = staticmethod(np.tanh)
    sin: Any = staticmethod(np.sin)
    cos: Any = staticmethod(np.cos)
    power: Any = staticmethod(np.power)

    def where(self, condition: Value, if_true: Value, if_false: Value) -> Value:
        return np.where(np.isnan(condition), np.nan, np.where(condition, if_true, if_false))

    def compare(self, sign: str, a: Value, b: Value) -> Value:
        return np.where(np.isnan(a) | np.isnan(b), np.nan, COMPARISONS[sign](a, b))


ARRAYS = ArrayArithmetic()
