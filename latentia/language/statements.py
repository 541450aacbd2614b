"""The statements of the model language. Lines and start values do not count towards equality."""

import math
from dataclasses import dataclass, field

from latentia.distributions import DISTRIBUTIONS, Distribution
from latentia.language.expressions import Call, Expression


@dataclass(frozen=True)
class Draw:
    """A distribution with its arguments, all named."""

    name: str
    arguments: tuple[tuple[str, Expression], ...]

    @property
    def distribution(self) -> Distribution:
        return DISTRIBUTIONS[self.name]

    @property
    def expressions(self) -> list[Expression]:
        return [expression for _, expression in self.arguments]

    @property
    def list_length(self) -> int:
        first = self.expressions[0]
        return len(first.arguments) if isinstance(first, Call) and first.operation == "list" else 0


@dataclass(frozen=True)
class Statement:
    line: int = field(compare=False)


@dataclass(frozen=True)
class Parameter(Statement):
    name: str
    start: float = field(compare=False)
    lower: float = field(default=-math.inf, compare=False)
    upper: float = field(default=math.inf, compare=False)
    fixed: bool = field(default=False, compare=False)
    prior: Draw | None = field(default=None, compare=False)


@dataclass(frozen=True)
class LatentBlock(Statement):
    """Normal latents that may be correlated with each other."""

    names: tuple[str, ...]
    lower_triangle: tuple[tuple[float, ...], ...] = field(compare=False)
    fixed: bool = field(compare=False)
    per: str | None


@dataclass(frozen=True)
class Cluster(Statement):
    name: str
    draw: Draw


@dataclass(frozen=True)
class Covariate(Statement):
    name: str
    carry: str | None
    vector: str | None = None  # the one that it is an element of


@dataclass(frozen=True)
class Network(Statement):
    name: str
    widths: tuple[int, ...]  # from its inputs to its outputs
    activation: str
    # Minus the log prior of the weights is l1 * sum(|w|) + l2 * sum(w^2).
    l1: float = field(compare=False)
    l2: float = field(compare=False)


@dataclass(frozen=True)
class Equation(Statement):
    name: str
    expression: Expression


class Variable(Equation):
    pass


class Derivative(Equation):
    pass


class Initial(Equation):
    pass


@dataclass(frozen=True)
class DoseRule(Statement):
    name: str
    settings: tuple[tuple[str, Expression], ...]


@dataclass(frozen=True)
class Response(Statement):
    column: str
    draw: Draw
    when: Expression | None = field(compare=False)
    lloq: Expression | None = field(compare=False)


@dataclass(frozen=True)
class Start(Statement):
    at_zero: bool
