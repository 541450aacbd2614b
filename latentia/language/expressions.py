"""Expression trees, and what each operation means."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import reduce
from typing import Any

from latentia.arithmetic import COMPARISONS, Value


@dataclass(frozen=True)
class Number:
    value: float


@dataclass(frozen=True)
class Text:
    value: str


@dataclass(frozen=True)
class Name:
    name: str
    line: int = field(default=1, compare=False)


@dataclass(frozen=True)
class Call:
    """An operator or a function, applied."""

    operation: str
    arguments: tuple["Expression", ...]
    depth: int = field(default=1, compare=False)
    terms: int = field(default=1, compare=False)


@dataclass(frozen=True)
class NetworkCall(Call):
    """One output of the network that `operation` names."""

    output: int = 0  # -1 until one of several is chosen


Expression = Number | Text | Name | Call

LONGEST_SUGGESTION = 40
# The least and most arguments of each function.
FUNCTIONS = {
    **dict.fromkeys(("exp", "log", "sqrt", "abs", "logistic", "softplus", "tanh", "sin", "cos", "missing"), (1, 1)),
    "min": (2, 8),
    "max": (2, 8),
    "if": (3, 3),
}
_OPERATORS: dict[str, Callable[..., Value]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "negate": operator.neg,
}


def apply(ops: Any, operation: str, arguments: list[Value]) -> Value:
    """Do one operation in the given arithmetic. Logic is three-valued: `0 and NaN` is 0, `1 and NaN` is NaN."""
    if operation in _OPERATORS:
        return _OPERATORS[operation](*arguments)
    if operation in COMPARISONS:
        return ops.compare(operation, *arguments)
    match operation, arguments:
        case "if", _:
            return ops.where(*arguments)
        case "not", [a]:
            return ops.where(a, 0.0, 1.0)
        case "and", [a, b]:
            return ops.where(a, ops.where(b, 1.0, 0.0), 0.0)
        case "or", [a, b]:
            return ops.where(a, 1.0, ops.where(b, 1.0, 0.0))
        case "abs", [a]:
            return ops.where(ops.compare("<", a, 0 * a), -a, a)
        case "min", _:
            return reduce(lambda a, b: ops.where(ops.compare("<", b, a), b, a), arguments)
        case "max", _:
            return reduce(lambda a, b: ops.where(ops.compare("<", a, b), b, a), arguments)
    return getattr(ops, operation)(*arguments)


def terms_in(expression: Expression) -> int:
    """A measure of the work to build its graph, known without a walk."""
    return expression.terms if isinstance(expression, Call) else 1


def walk(expression: Expression) -> Iterator[Expression]:
    pending = [expression]
    while pending:
        yield (node := pending.pop())
        if isinstance(node, Call):
            pending.extend(reversed(node.arguments))


def names_in(expression: Expression) -> list[Name]:
    return [node for node in walk(expression) if isinstance(node, Name)]


def text_test(expression: Expression) -> tuple[str, str, bool] | None:
    """The name, the text and whether they must be equal, if the expression is like `SEX == "male"`."""
    match expression:
        case Call("==" | "!=" as sign, (Name(name), Text(text)) | (Text(text), Name(name))):
            return name, text, sign == "=="
    return None


def text_tests_in(expression: Expression) -> list[tuple[str, str]]:
    """Each name and text that it compares."""
    return [test[:2] for test in map(text_test, walk(expression)) if test]


def spell(expression: Expression, *, is_inner: bool = False) -> str:
    match expression:
        case Number(value):
            return f"{value:g}"
        case Text(text):
            return f'"{text}"'
        case Name(name):
            return name
        case Call(operation, (left, right)) if operation not in FUNCTIONS and type(expression) is Call:
            joined = f" {'^' if operation == 'power' else operation} ".join(
                spell(x, is_inner=True) for x in (left, right)
            )
            return f"({joined})" if is_inner else joined
    name = "-" if expression.operation == "negate" else expression.operation
    return f"{name}({', '.join(map(spell, expression.arguments))})"


def suggestion(name: str, known: Any) -> str:
    # The search takes cubic time in the length of a name.
    by_lower_case = {candidate.lower(): candidate for candidate in known if len(candidate) <= LONGEST_SUGGESTION}
    near = get_close_matches(name.lower(), by_lower_case, n=1)
    return f" Did you mean `{by_lower_case[near[0]]}`?" if near else ""
