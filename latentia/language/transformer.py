"""A parse tree to statements, with the checks that need no other statement."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from lark import Token, Tree, v_args
from lark.visitors import Transformer_NonRecursive

from latentia.arithmetic import ARRAYS
from latentia.distributions import DISTRIBUTIONS
from latentia.errors import ModelError
from latentia.language import statements as st
from latentia.language.activations import ACTIVATIONS
from latentia.language.expressions import (
    FUNCTIONS,
    Call,
    Expression,
    Name,
    NetworkCall,
    Number,
    Text,
    apply,
    suggestion,
    terms_in,
    walk,
)
from latentia.language.scope import MAX_LATENTS, Scope

MAX_DEPTH = 100
MAX_LEVELS = 100
MAX_VECTOR_NAME = 200  # each element repeats it
POWER_TERMS = 20  # with its guards for a base that is zero or negative
MAX_WIDTH, MAX_LAYERS = 1024, 9
CARRY_RULES = ("locf", "nocb", "linear")
DOSE_SETTINGS = ("lag", "fraction", "rate", "duration")
_LATENT_USAGE = "Normal(var=...), Normal(sd=...), Normal(cov=[[...], [..., ...]]) or Categorical([...])"


def _plain(token: Any) -> str:
    return token.strip("`")


@v_args(inline=True)
class StatementBuilder(Transformer_NonRecursive):
    """Each method is named after a rule of the grammar. Qualifiers and draws stay trees until their statement."""

    def __init__(self, line: int, scope: Scope) -> None:
        super().__init__()
        self.line, self.scope = line, scope

    def param(self, name: Token, start: Expression, *qualifiers: Tree) -> Any:
        given = self._qualifiers(qualifiers, "a parameter", "positive", "fixed", "bounds", "prior")
        lower, upper = map(self._constant, given["bounds"]) if "bounds" in given else (-math.inf, math.inf)
        lower = max(lower, 0.0) if "positive" in given else lower
        value, fixed = self._constant(start), "fixed" in given
        if not math.isfinite(value) or not (lower <= value <= upper if fixed else lower < value < upper):
            raise self._fault(f"`{name}` starts at {value:g}. Start it strictly between {lower:g} and {upper:g}.")
        prior = self._prior(given["prior"][0]) if "prior" in given else None
        return [st.Parameter(self.line, _plain(name), value, lower, upper, fixed, prior)]

    def latent(self, *parts: Any) -> Any:
        sized = [part for part in parts if part.data == "sized_name"]
        draw, *qualifiers = parts[len(sized) :]
        names: list[str] = []
        for part in sized:
            names += self._elements(part, "{}[{}]", MAX_LATENTS)
            if len(names) > MAX_LATENTS:
                raise self._fault(f"the line has {len(names)} latents, and the limit is {MAX_LATENTS}. Use fewer.")
        if draw.children[0] == "Categorical":
            self._qualifiers(qualifiers, "a cluster")
            return [st.Cluster(self.line, name, self._draw(draw)) for name in names]
        given = self._qualifiers(qualifiers, "a latent", "fixed", "per")
        fixed, per = "fixed" in given, _plain(given["per"][0]) if "per" in given else None
        match draw.children:
            case ["Normal", *mean, ("var" | "sd" as spread, size)] if mean in ([], [Number(0)]):
                value = self._constant(size)
                if not (0 < value < math.inf or (fixed and value == 0)):
                    raise self._fault(f"{spread}={value:g} cannot be estimated. Start above 0, or write 0 and `fixed`.")
                variance = value if spread == "var" else value * value
                return [st.LatentBlock(self.line, (name,), ((variance,),), fixed, per) for name in names]
            case ["Normal", *mean, ("cov", Call("list", rows))] if mean in ([], [Number(0)]):
                return [st.LatentBlock(self.line, tuple(names), self._triangle(rows, len(names)), fixed, per)]
        raise self._fault(f"a latent has mean 0 and a named spread. Write {_LATENT_USAGE}.")

    def network(self, name: Token, widths: Tree, *rest: Any) -> Any:
        if name in FUNCTIONS:
            raise self._fault(f"`{name}` is a built-in function. Give the network another name.")
        if len(widths.children) > MAX_LAYERS + 1:
            raise self._fault(f"a network has {MAX_LAYERS} layers at most. Use fewer.")
        sizes = tuple(self._size(width, f"each layer of `{name}`", MAX_WIDTH) for width in widths.children)
        match [part for part in rest if not isinstance(part, Tree)]:
            case []:
                activation = "tanh"
            case [("activation", Name(activation))] if activation in ACTIVATIONS:
                pass
            case _:
                raise self._fault(f"a network takes `activation=` alone. Choose from {', '.join(ACTIVATIONS)}.")
        given = self._qualifiers([part for part in rest if isinstance(part, Tree)], "a network", "prior")
        l1, l2 = self._weight_prior(given["prior"][0]) if "prior" in given else (0.0, 0.5)
        return [st.Network(self.line, _plain(name), sizes, activation, l1, l2)]

    def covariates(self, *carried: Tree) -> Any:
        rules = [item.children[1] for item in carried]
        if unknown := [rule for rule in rules if rule not in (None, *CARRY_RULES)]:
            raise self._fault(f"`{unknown[0]}` is not locf, nocb or linear. Put commas between covariates.")
        # A rule at the end of the line alone covers the whole line.
        shared = None if any(rules[:-1]) else rules[-1]
        declared: list[Any] = [(*item.children, *item.children[0].children) for item in carried]
        # Lazily, so that the scope can refuse a line of many long vectors before it is written out.
        return (
            st.Covariate(self.line, element, str(rule or shared) if rule or shared else None, size and _plain(name))
            for sized, rule, name, size in declared
            for element in self._elements(sized, "{}{}", MAX_WIDTH)
        )

    def variable(self, name: Token, expression: Expression) -> Any:
        return [st.Variable(self.line, _plain(name), expression)]

    def outputs(self, *parts: Any) -> Any:
        *names, call = parts
        if not (isinstance(call, NetworkCall) and self.scope.networks[call.operation].widths[-1] == len(names)):
            raise self._fault(f"{len(names)} names need a network with {len(names)} outputs. Write `a, b = net(...)`.")
        return [st.Variable(self.line, _plain(name), replace(call, output=k)) for k, name in enumerate(names)]

    def derivative(self, name: Token, expression: Expression) -> Any:
        return [st.Derivative(self.line, _plain(name), expression)]

    def initial(self, name: Token, expression: Expression) -> Any:
        return [st.Initial(self.line, _plain(name), expression)]

    def dose(self, name: Token, *settings: tuple[str, Expression]) -> Any:
        keys = [key for key, value in settings if not _is_list(value)]
        if len(set(keys) & set(DOSE_SETTINGS)) < len(settings):
            raise self._fault("a dose takes lag=, fraction=, rate= and duration=, each a number and once at most.")
        return [st.DoseRule(self.line, _plain(name), settings)]

    def observe(self, column: Token, draw: Tree, *qualifiers: Tree) -> Any:
        given = self._qualifiers(qualifiers, "a response", "when", "lloq")
        when, lloq = (given[key][0] if key in given else None for key in ("when", "lloq"))
        if any(isinstance(node, NetworkCall) for part in (when, lloq) if part for node in walk(part)):
            raise self._fault("`when` and `lloq` read the data alone, and cannot call a network. Use a column.")
        return [st.Response(self.line, _plain(column), self._draw(draw), when, lloq)]

    def start_at_zero(self) -> Any:
        return [st.Start(self.line, at_zero=True)]

    def start_at_first_row(self) -> Any:
        return [st.Start(self.line, at_zero=False)]

    def keyword(self, name: Token, value: Expression) -> tuple[str, Expression]:
        return str(name), value

    def number(self, digits: Token) -> Expression:
        return Number(float(digits))

    def text(self, quoted: Token) -> Expression:
        return Text(quoted[1:-1])

    def name(self, name: Token) -> Expression:
        return Number(math.inf) if name == "inf" else Name(_plain(name), self.line + (name.line or 1) - 1)

    def element(self, name: Token, index: Token) -> Expression:
        return self.name(name.update(value=self.scope.element(_plain(name), index)))

    def call(self, name: Token, *arguments: Expression) -> Expression:
        if network := self.scope.networks.get(_plain(name)):
            call = self._call(network.name, *self.scope.inputs(network, arguments, self.line))
            return NetworkCall(
                call.operation, call.arguments, call.depth, call.terms, -1 if network.widths[-1] > 1 else 0
            )
        if name not in FUNCTIONS:
            known = [*FUNCTIONS, *self.scope.networks]
            raise self._fault(
                f"there is no function `{name}`.{suggestion(name, known)} The functions are {', '.join(known)}."
            )
        least, most = FUNCTIONS[name]
        if not least <= len(arguments) <= most:
            count = least if least == most else f"{least} to {most}"
            raise self._fault(f"`{name}` was given {len(arguments)} arguments. Give it {count}.")
        return self._call(str(name), *arguments)

    def binary(self, left: Expression, sign: Token, right: Expression) -> Expression:
        return self._call(str(sign), left, right)

    def power(self, base: Expression, exponent: Expression) -> Expression:
        return self._call("power", base, exponent)

    def negate(self, _: Token, operand: Expression) -> Expression:
        return Number(-operand.value) if isinstance(operand, Number) else self._call("negate", operand)

    def affirm(self, _: Token, operand: Expression) -> Expression:
        return operand

    def not_(self, operand: Expression) -> Expression:
        return self._call("not", operand)

    def list_(self, *items: Expression) -> Expression:
        return self._call("list", *items)

    def _fault(self, message: str) -> ModelError:
        return ModelError(message, self.line)

    def _call(self, operation: str, *arguments: Expression) -> Call:
        depth = 1 + max((argument.depth for argument in arguments if isinstance(argument, Call)), default=0)
        if depth > MAX_DEPTH:
            raise self._fault(f"the expression is more than {MAX_DEPTH} operations deep. Split it into variables.")
        own = POWER_TERMS if operation == "power" else 1
        return Call(operation, arguments, depth, own + sum(map(terms_in, arguments)))

    def _size(self, digits: Any, owner: str, most: int) -> int:
        if not (digits.isdigit() and 1 <= float(digits) <= most):
            raise self._fault(f"{owner} needs a whole size from 1 to {most}.")
        return int(float(digits))

    def _elements(self, sized: Tree, spelling: str, most: int) -> list[str]:
        name, size = sized.children
        if size is None:
            return [_plain(name)]
        if len(_plain(name)) > MAX_VECTOR_NAME:
            raise self._fault(f"a vector's name has {MAX_VECTOR_NAME} characters at most. Shorten it.")
        return [spelling.format(_plain(name), k + 1) for k in range(self._size(size, f"`{name}`", most))]

    def _qualifiers(self, qualifiers: Any, owner: str, *allowed: str) -> dict[str, list[Any]]:
        given: dict[str, list[Any]] = {}
        for qualifier in qualifiers:
            if qualifier.data not in allowed or qualifier.data in given:
                raise self._fault(f"`{qualifier.data}` does not apply to {owner}, or is given twice. Remove it.")
            given[qualifier.data] = qualifier.children
        return given

    def _constant(self, expression: Expression) -> float:
        match expression:
            case Number(value):
                return value
            case Call(operation, arguments) if operation not in ("list", "missing") and type(expression) is Call:
                with np.errstate(all="ignore"):
                    return float(apply(ARRAYS, operation, [np.float64(self._constant(item)) for item in arguments]))
        raise self._fault("start values, bounds and priors are plain numbers. Write a number here.")

    def _triangle(self, rows: tuple[Expression, ...], size: int) -> tuple[tuple[float, ...], ...]:
        cells = [[self._constant(cell) for cell in row.arguments] for row in rows if isinstance(row, Call)]
        if len(rows) != size or not all(map(_is_list, rows)) or list(map(len, cells)) != list(range(1, size + 1)):
            raise self._fault(f"cov= needs the lower triangle of {size} latents: rows of 1 to {size} numbers.")
        lower = np.array([row + [0] * (size - len(row)) for row in cells])
        if not np.isfinite(lower).all() or np.linalg.eigvalsh(lower)[0] <= 0:
            raise self._fault("the covariance is not positive definite. Raise the variances or lower the covariances.")
        return tuple(map(tuple, cells))

    def _draw(self, tree: Tree) -> st.Draw:
        name: Any
        name, *arguments = tree.children
        if name not in DISTRIBUTIONS:
            known = ", ".join(DISTRIBUTIONS)
            raise self._fault(f"there is no distribution `{name}`.{suggestion(name, DISTRIBUTIONS)} There are {known}.")
        kind = DISTRIBUTIONS[name]
        named: list[Any] = [item if isinstance(item, tuple) else (kind.unnamed, item) for item in arguments]
        slots = [[pair for pair in named if pair[0] in names] for names in kind.arguments]
        fits = len(named) == len(slots) and all(len(slot) == 1 for slot in slots)
        if not fits or any(_is_list(value) != kind.takes_list for _, value in named):
            raise self._fault(f"the arguments of {name} are missing, unnamed or unknown. Write {kind.usage}.")
        if kind.takes_list and (len(items := named[0][1].arguments) < 2 or any(map(_is_list, items))):
            raise self._fault(f"{name} needs a flat list of two or more levels. Write {kind.usage}.")
        if kind.takes_list and len(items) > MAX_LEVELS:
            raise self._fault(f"{name} has {len(items):,} levels, and the limit is {MAX_LEVELS}. Merge some.")
        return st.Draw(str(name), tuple(slot[0] for slot in slots))

    def _prior(self, tree: Tree) -> st.Draw:
        draw = self._draw(tree)
        if draw.name not in ("Normal", "LogNormal", "StudentT", "Laplace"):
            raise self._fault("a prior must be continuous. Use Normal, LogNormal, StudentT or Laplace.")
        values = [self._constant(expression) for expression in draw.expressions]
        if not np.isfinite(values).all() or min(values[1:]) <= 0:
            raise self._fault("a prior needs a finite centre and a spread above 0. Correct its arguments.")
        return st.Draw(draw.name, tuple((key, Number(x)) for (key, _), x in zip(draw.arguments, values, strict=True)))

    def _weight_prior(self, tree: Tree) -> tuple[float, float]:
        draw = self._prior(tree)
        match draw.name, draw.arguments:
            case "Normal", ((_, Number(0)), (spread, Number(size))) if 1e-6 <= size <= 1e6:
                return 0.0, 0.5 / (size if spread == "var" else size**2)
            case "Laplace", ((_, Number(0)), (_, Number(size))) if 1e-6 <= size <= 1e6:
                return 1 / size, 0.0
        raise self._fault("weights take Normal(0, sd=...) or Laplace(0, scale=...), with a spread from 1e-6 to 1e6.")


def _is_list(expression: Any) -> bool:
    return isinstance(expression, Call) and expression.operation == "list"
