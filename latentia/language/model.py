"""Statements, checked against each other."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from math import inf
from typing import NamedTuple, TypeVar

from latentia.caches import SizedCache
from latentia.distributions.base import Censorable
from latentia.errors import LimitError, ModelError
from latentia.language import statements as st
from latentia.language.expressions import (
    Call,
    Expression,
    Name,
    NetworkCall,
    Number,
    Text,
    names_in,
    spell,
    suggestion,
    terms_in,
    text_test,
    text_tests_in,
    walk,
)
from latentia.language.parser import parse_statements

CLOCKS = ("t", "tad")
MAX_STATES = 100
MAX_PARAMETERS = 300
MAX_CLUSTERS = 20
MAX_WEIGHTS = 50_000
MAX_RESPONSES = 200
MAX_TERMS = 50_000
CACHED_MODELS, CACHED_TERMS = 64, 200_000  # a term takes about 200 bytes

S = TypeVar("S", bound=st.Statement)


class Layer(NamedTuple):
    """Among a model's weights, it is a matrix from `start`: a row for each output, with the bias last."""

    start: int
    inputs: int
    outputs: int

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.outputs * (self.inputs + 1))


@dataclass(frozen=True)
class Definition:
    """A checked model. Two are equal when they need the same machine code."""

    parameters: tuple[st.Parameter, ...]
    blocks: tuple[st.LatentBlock, ...]
    cluster: st.Cluster | None
    covariates: tuple[st.Covariate, ...]
    networks: tuple[st.Network, ...]
    variables: tuple[st.Variable, ...]  # each after those that it reads
    derivatives: tuple[st.Derivative, ...]
    initials: tuple[st.Initial, ...]
    dose_rules: tuple[st.DoseRule, ...]
    responses: tuple[st.Response, ...]
    start: st.Start | None = field(compare=False)

    @cached_property
    def states(self) -> list[str]:
        return [derivative.name for derivative in self.derivatives]

    @cached_property
    def latents(self) -> list[str]:
        return [name for block in self.blocks for name in block.names]

    @cached_property
    def observed_columns(self) -> list[str]:
        return list(dict.fromkeys(response.column for response in self.responses))

    @cached_property
    def response_labels(self) -> list[str]:
        """Such as `DV` or `DV when DVID == 2`, for each response."""
        labels = [line.column + (f" when {spell(line.when)}" if line.when else "") for line in self.responses]
        return labels if len(set(labels)) == len(labels) else [f"line {line.line}" for line in self.responses]

    @cached_property
    def occasion_columns(self) -> list[str]:
        return list(dict.fromkeys(block.per for block in self.blocks if block.per))

    @cached_property
    def input_columns(self) -> list[str]:
        """Those that it reads, besides the observed ones and those of NONMEM's layout."""
        on_rows = (part for line in self.responses for part in (line.when, line.lloq) if part)
        conditions = (
            name.name for part in on_rows for name in names_in(part) if name.name not in self.observed_columns
        )
        return list(
            dict.fromkeys([*self.numeric_covariates, *dict(self.text_tests), *conditions, *self.occasion_columns])
        )

    def network(self, name: str) -> st.Network:
        return next(network for network in self.networks if network.name == name)

    @cached_property
    def layers(self) -> dict[str, list[Layer]]:
        layers: dict[str, list[Layer]] = {}
        start = 0
        for network in self.networks:
            for widths in pairwise(network.widths):
                layers.setdefault(network.name, []).append(layer := Layer(start, *widths))
                start = layer.span.stop
        return layers

    @cached_property
    def weight_count(self) -> int:
        return max((layers[-1].span.stop for layers in self.layers.values()), default=0)

    @cached_property
    def network_calls(self) -> list[NetworkCall]:
        """Each distinct call, by its first output."""
        nodes = (node for expression, _ in self.expressions() for node in walk(expression))
        return list(dict.fromkeys(node for node in nodes if isinstance(node, NetworkCall) and node.output == 0))

    def first_call(self, network: str) -> NetworkCall:
        return next(call for call in self.network_calls if call.operation == network)

    @cached_property
    def feeds_states(self) -> bool:
        """Whether a network is in the dynamics, so that what it gives at one time matters at later ones."""
        return any(isinstance(node, NetworkCall) for node in self._in_dynamics)

    @cached_property
    def has_formula_of_time(self) -> bool:
        """Whether the dynamics read a clock other than as a network's own input, in which they are smooth."""
        calls = (node for node in self._in_dynamics if isinstance(node, NetworkCall))
        inputs = (argument for call in calls for argument in call.arguments)
        clocks = [Name(clock) for clock in CLOCKS]
        return sum(node in clocks for node in self._in_dynamics) > sum(node in clocks for node in inputs)

    @property
    def _in_dynamics(self) -> Iterator[Expression]:
        rates = [derivative.expression for derivative in self.derivatives]
        read = self.reads(rates)
        expressions = rates + [variable.expression for variable in self.variables if variable.name in read]
        return (node for expression in expressions for node in walk(expression))

    @property
    def has_kink(self) -> bool:
        return any(response.draw.distribution.has_kink for response in self.responses)

    @property
    def cluster_count(self) -> int:
        return self.cluster.draw.list_length if self.cluster else 1

    @cached_property
    def declared(self) -> list[tuple[str, int]]:
        """Every name that the model gives, with its line."""
        named = (*self.parameters, *self.covariates, *self.variables, *self.derivatives, *filter(None, [self.cluster]))
        latents = [(name, block.line) for block in self.blocks for name in block.names]
        return sorted([(item.name, item.line) for item in named] + latents, key=lambda pair: pair[1])  # type: ignore[attr-defined]

    @cached_property
    def names(self) -> set[str]:
        return {name for name, _ in self.declared} | set(CLOCKS)

    def expressions(self) -> Iterator[tuple[Expression, int]]:
        for equation in (*self.variables, *self.derivatives, *self.initials):
            yield equation.expression, equation.line
        for rule in self.dose_rules:
            yield from ((expression, rule.line) for _, expression in rule.settings)
        for drawn in (*self.responses, *filter(None, [self.cluster])):
            yield from ((expression, drawn.line) for expression in drawn.draw.expressions)  # type: ignore[attr-defined]

    @cached_property
    def terms(self) -> int:
        """With each vector written out, for each output of each call of a network."""
        on_rows = [part for line in self.responses for part in (line.when, line.lloq) if part]
        return sum(map(terms_in, [*on_rows, *(expression for expression, _ in self.expressions())]))

    def reads(self, expressions: Iterable[Expression]) -> set[str]:
        """The names that the expressions read, directly or through variables."""
        found = {name.name for expression in expressions for name in names_in(expression)}
        for variable in reversed(self.variables):
            if variable.name in found:
                found.update(name.name for name in names_in(variable.expression))
        return found

    @cached_property
    def numeric_covariates(self) -> list[str]:
        """The covariates that the equations read as numbers."""
        nodes = [node for expression, _ in self.expressions() for node in walk(expression)]
        uses = Counter(node.name for node in nodes if isinstance(node, Name))
        uses -= Counter(test[0] for test in map(text_test, nodes) if test)
        return [covariate.name for covariate in self.covariates if covariate.name in uses]

    @cached_property
    def carry_rules(self) -> dict[str, str]:
        # NONMEM solves up to a row with that row's occasion.
        return dict.fromkeys(self.occasion_columns, "nocb") | {c.name: c.carry for c in self.covariates if c.carry}

    @cached_property
    def interpolated(self) -> list[str]:
        return [name for name in self.numeric_covariates if self.carry_rules.get(name) == "linear"]

    @cached_property
    def text_tests(self) -> list[tuple[str, str]]:
        """Each covariate and text that the equations compare."""
        return list(dict.fromkeys(test for expression, _ in self.expressions() for test in text_tests_in(expression)))


_parsed = SizedCache[Definition](CACHED_MODELS, CACHED_TERMS, lambda model: model.terms + len(model.declared))


def parse_model(code: str) -> Definition:
    return _parsed.get(code, lambda: _parse(code))


def _parse(code: str) -> Definition:
    statements = parse_statements(code)

    def every(kind: type[S]) -> tuple[S, ...]:
        return tuple(statement for statement in statements if isinstance(statement, kind))

    if len(starts := every(st.Start)) > 1:
        raise ModelError("a model has one `start` line at most. Remove this one.", starts[1].line)
    model = Definition(
        parameters=every(st.Parameter),
        blocks=every(st.LatentBlock),
        cluster=next(iter(every(st.Cluster)), None),
        covariates=every(st.Covariate),
        networks=every(st.Network),
        variables=every(st.Variable),
        derivatives=every(st.Derivative),
        initials=every(st.Initial),
        dose_rules=every(st.DoseRule),
        responses=every(st.Response),
        start=next(iter(starts), None),
    )
    check_size(model)
    model = replace(model, variables=_in_dependency_order(model.variables))
    for check in (_check_names, _check_text, _check_states, _check_responses, _check_networks):
        check(model)
    return model


def _in_dependency_order(variables: tuple[st.Variable, ...]) -> tuple[st.Variable, ...]:
    _require_distinct((variable.name, variable.line) for variable in variables)
    by_name = {variable.name: variable for variable in variables}
    needs = {v.name: [n.name for n in names_in(v.expression) if n.name in by_name] for v in variables}
    try:
        return tuple(by_name[name] for name in TopologicalSorter(needs).static_order())
    except CycleError as error:
        cycle = error.args[1]
        message = f"`{cycle[0]}` is defined by itself ({' <- '.join(cycle[:10])}). Give each quantity its own name."
        raise ModelError(message, by_name[cycle[0]].line) from None


def _require_distinct(named: Iterable[tuple[str, int]]) -> None:
    first_line: dict[str, int] = {}
    for name, line in named:
        if name in CLOCKS:
            raise ModelError(f"`{name}` is a built-in time. Choose another name.", line)
        if name in first_line:
            message = f"`{name}` was already given on line {first_line[name]}. Give it once, with `if` if need be."
            raise ModelError(message, line)
        first_line[name] = line


def check_size(model: Definition) -> None:
    for what, count, limit in (
        ("states", len(model.states), MAX_STATES),
        ("parameters", len(model.parameters), MAX_PARAMETERS),
        ("weights", model.weight_count, MAX_WEIGHTS),
        ("clusters", model.cluster_count, MAX_CLUSTERS),
        ("responses", len(model.responses), MAX_RESPONSES),
        ("terms in its expressions", model.terms, MAX_TERMS),
    ):
        if count > limit:
            raise LimitError(f"The model has {count:,} {what}, and the limit is {limit:,}. Use fewer.")


def _check_names(model: Definition) -> None:
    vectors = {covariate.vector: covariate.line for covariate in model.covariates if covariate.vector}
    latent_vectors = [(name.removesuffix("[1]"), line) for name, line in model.declared if name.endswith("[1]")]
    _require_distinct(sorted([*model.declared, *vectors.items(), *latent_vectors], key=lambda pair: pair[1]))
    vectors.update(latent_vectors)
    for expression, line in model.expressions():
        if "inf" in model.names and any(node in (Number(inf), Number(-inf)) for node in walk(expression)):
            raise ModelError("plain inf is infinity. To read your own `inf`, put it in backticks, or rename it.", line)
        for name in names_in(expression):
            if name.name in vectors:
                message = f"`{name.name}` is a vector. Pass it to a network, or write one element, as `{name.name}[1]`."
                raise ModelError(message, name.line)
            if name.name not in model.names:
                remedy = suggestion(name.name, model.names) + f" If it is a column, add `covariate {name.name}`."
                raise ModelError(f"`{name.name}` is not defined.{remedy}", name.line)


def _check_text(model: Definition) -> None:
    carry = {covariate.name: covariate.carry for covariate in model.covariates}
    for block in model.blocks:
        if carry.get(block.per or "") == "linear":
            raise ModelError(f"the occasion `{block.per}` cannot be `linear`. Use `locf` or `nocb`.", block.line)
    for expression, line in model.expressions():
        nodes = list(walk(expression))
        tested = [test[0] for test in map(text_test, nodes) if test]
        if len(tested) < sum(isinstance(node, Text) for node in nodes) or not carry.keys() >= set(tested):
            raise ModelError('text can only be compared with a covariate. Write it as `SEX == "male"`.', line)
        if any(carry[name] == "linear" for name in tested):
            raise ModelError("a covariate that holds text cannot be `linear`. Use `locf` or `nocb`.", line)
        if any(isinstance(node, Call) and node.operation == "missing" for node in nodes):
            raise ModelError("`missing` works only in `where` and `when`. Add an indicator column instead.", line)


def _check_states(model: Definition) -> None:
    for statements in (model.initials, model.dose_rules):
        _require_distinct((statement.name, statement.line) for statement in statements)
        for statement in statements:
            if statement.name not in model.states:
                remedy = suggestion(statement.name, model.states) + f" A state needs a line `{statement.name}' = ...`."
                raise ModelError(f"`{statement.name}` is not a state.{remedy}", statement.line)
    stateless = [(rule.line, "a dose setting", [value for _, value in rule.settings]) for rule in model.dose_rules]
    stateless += [(initial.line, "an initial value", [initial.expression]) for initial in model.initials]
    for line, what, expressions in stateless:
        if states := sorted(model.reads(expressions) & set(model.states)):
            raise ModelError(f"{what} cannot read the state `{states[0]}`. Use parameters and covariates.", line)
    if model.cluster:
        moving = {*model.states, *model.latents, *CLOCKS, model.cluster.name}
        if names := sorted(model.reads(model.cluster.draw.expressions) & moving):
            message = f"a cluster's probability cannot read `{names[0]}`. Use parameters and covariates."
            raise ModelError(message, model.cluster.line)


def _check_networks(model: Definition) -> None:
    for expression, line in model.expressions():
        for node in walk(expression):
            if isinstance(node, NetworkCall) and node.output < 0:
                message = f"`{node.operation}` has several outputs. Name each, as in `a, b = {node.operation}(...)`."
                raise ModelError(message, line)
    for network in model.networks:
        if not any(call.operation == network.name for call in model.network_calls):
            raise ModelError(f"the network `{network.name}` is never called. Call it, or remove it.", network.line)


def _check_responses(model: Definition) -> None:
    if not model.responses:
        raise ModelError("The model observes nothing. Add a line such as `observe DV ~ Normal(mean, sd=sigma)`.")
    for response in model.responses:
        if response.lloq is not None and not isinstance(response.draw.distribution, Censorable):
            raise ModelError(f"a {response.draw.name} response cannot be censored. Remove `lloq`.", response.line)
