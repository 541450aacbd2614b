"""What the rest of Latentia needs to know about a distribution."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from latentia.arithmetic import Arithmetic, Value

Parameters = Sequence[Value]


class Distribution(ABC):
    """Formulas in terms of canonical parameters, which `parameters` makes from the arguments as written."""

    usage: str
    # The names that each argument may go by. Only `unnamed` may be given without its name.
    arguments: tuple[tuple[str, ...], ...]
    unnamed: str | None = None
    takes_list = False
    is_gaussian = False
    has_kink = False  # then its second derivative says nothing of its information
    support = "any number"

    @abstractmethod
    def parameters(self, ops: Arithmetic, **given: Value) -> Parameters: ...

    @abstractmethod
    def log_density(self, ops: Arithmetic, y: Value, parameters: Parameters) -> Value: ...

    @abstractmethod
    def information(self, ops: Arithmetic, parameters: Parameters) -> Parameters:
        """Weights w such that the Fisher information is the sum of w times the squared change in each parameter."""

    @abstractmethod
    def moments(self, ops: Arithmetic, parameters: Parameters) -> tuple[Value, Value]:
        """The mean and variance on the scale of the residuals."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, parameters: Parameters) -> Value: ...

    def rounded_log_density(self, ops: Arithmetic, y: Value, parameters: Parameters) -> Value:
        """With any kink rounded off, for methods that need a mode with a zero gradient."""
        return self.log_density(ops, y, parameters)

    def prediction(self, ops: Arithmetic, parameters: Parameters) -> Value:
        return self.moments(ops, parameters)[0]

    def residual_scale(self, ops: Arithmetic, y: Value) -> Value:
        return y

    def allows(self, y: Value, list_length: int) -> Value:
        return np.isfinite(y)


class Censorable(Distribution):
    @abstractmethod
    def log_tail(self, ops: Arithmetic, y: Value, side: Value, parameters: Parameters) -> Value:
        """The log probability of a value below y where side is 1, and above y where it is -1."""
