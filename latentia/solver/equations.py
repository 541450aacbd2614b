"""A checked model as CasADi expressions of a run's inputs, one row of data and the states."""

from dataclasses import dataclass
from functools import cached_property

import casadi as ca
import numpy as np

from latentia.arithmetic import Value
from latentia.distributions.base import Parameters
from latentia.language.expressions import Call, Expression, Name, NetworkCall, Number, apply, text_test
from latentia.language.model import Definition
from latentia.language.statements import Draw
from latentia.solver.kernels import Dual, stack
from latentia.solver.networks import run_network
from latentia.solver.symbols import SYMBOLS, masked


@dataclass(frozen=True)
class Structure:
    """All that decides the machine code: the model, and the few things that its data add."""

    model: Definition
    occasions: tuple[int, ...]  # the most that any subject has, for each occasion column
    infused: tuple[int, ...]  # states that get an infusion
    censored: bool

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        """Every batch looks its code up, and hashing a model walks all its expressions."""
        return hash((self.model, self.occasions, self.infused, self.censored))

    def copies(self, per: str | None) -> int:
        return self.occasions[self.model.occasion_columns.index(per)] if per else 1

    @cached_property
    def latents(self) -> list[tuple[str, int]]:
        """The name and occasion (from 0) of each latent that a subject has."""
        blocks = self.model.blocks
        return [(name, copy) for block in blocks for copy in range(self.copies(block.per)) for name in block.names]


class Equations:
    """The inputs of a run are the parameters, the latents and the cluster.

    A row holds the time, that of the last dose, whether there was one, and the covariates, text tests and occasions.
    """

    def __init__(self, structure: Structure) -> None:
        self.structure = structure
        self.model = model = structure.model
        self.parameters = ca.SX.sym("parameter", len(model.parameters))
        self.latents = ca.SX.sym("latent", len(structure.latents))
        self.cluster = ca.SX.sym("cluster")
        self.inputs = stack([self.parameters, self.latents, self.cluster])
        self.states = ca.SX.sym("state", len(model.states))
        self.row = ca.SX.sym("row", 3 + len(model.numeric_covariates + model.text_tests + model.occasion_columns))

        self._outputs: dict[object, ca.SX] = {}
        cells = iter(self.row.nonzeros())
        self.time, self.last_dose, self.has_dose = (ca.SX(next(cells)) for _ in range(3))
        self.values: dict[str, Value] = {name: ca.SX(next(cells)) for name in model.numeric_covariates}
        self._text_tests = {test: ca.SX(next(cells)) for test in model.text_tests}
        occasion = {column: ca.SX(next(cells)) for column in model.occasion_columns}

        self.values |= {"t": self.time, "tad": self.has_dose * (self.time - self.last_dose)}
        self.values |= {parameter.name: self.parameters[k] for k, parameter in enumerate(model.parameters)}
        self.values |= {name: self.states[k] for k, name in enumerate(model.states)}
        self.values |= {model.cluster.name: self.cluster} if model.cluster else {}
        per = {name: block.per for block in model.blocks for name in block.names}
        for k, (name, copy) in enumerate(structure.latents):
            is_current = occasion[column] == copy if (column := per[name]) else 1
            self.values[name] = self.values.get(name, 0) + is_current * self.latents[k]
        for variable in model.variables:
            self.values[variable.name] = self.evaluate(variable.expression)

    def evaluate(self, expression: Expression) -> Value:
        if test := text_test(expression):
            name, text, must_equal = test
            return self._text_tests[name, text] if must_equal else 1 - self._text_tests[name, text]
        match expression:
            case Number(value):
                return ca.SX(value)
            case Name(name):
                return self.values[name]
            case NetworkCall(name, given):
                if (name, given) not in self._outputs:
                    self._outputs[name, given] = run_network(self.model, name, [self.evaluate(x) for x in given])
                return self._outputs[name, given][expression.output]
        assert isinstance(expression, Call)
        arguments = [self.evaluate(argument) for argument in expression.arguments]
        return arguments if expression.operation == "list" else apply(SYMBOLS, expression.operation, arguments)

    def parameters_of(self, draw: Draw) -> Parameters:
        return draw.distribution.parameters(SYMBOLS, **{key: self.evaluate(value) for key, value in draw.arguments})

    @cached_property
    def initial_states(self) -> ca.SX:
        given = {initial.name: self.evaluate(initial.expression) for initial in self.model.initials}
        return stack([given.get(name, ca.SX(0)) for name in self.model.states])

    def latent_dual(self, with_tangents: bool) -> Dual:
        count = self.latents.numel()
        pattern = np.eye(count, count if with_tangents else 0, dtype=bool)
        return Dual(
            self.latents, ca.SX(ca.DM(pattern.astype(float))) if pattern.size else ca.SX(*pattern.shape), pattern
        )


def choose(index: ca.SX, options: dict[int, Value]) -> Value:
    """The option with that number."""
    return sum(masked(index == number, option) for number, option in options.items())
