"""The right-hand side of the differential equations, stripped of all that stays constant between events."""

import casadi as ca

from latentia.arithmetic import Value
from latentia.errors import LimitError
from latentia.language.expressions import Call, Expression, Name, NetworkCall, Number, apply, names_in
from latentia.solver.budget import spend_on
from latentia.solver.equations import Equations
from latentia.solver.kernels import stack
from latentia.solver.networks import reads_weights, run_network
from latentia.solver.symbols import SymbolArithmetic

MAX_BREAKS = 500


class Dynamics(SymbolArithmetic):
    """`rates` reads the states, the infusion rates, `time`, `middle` and the coefficients.

    A context is a stretch of time with one set of coefficients. Its data are a row, and then the slopes of the
    interpolated covariates. A condition on time alone, as in `if(t > onset, ...)`, turns at one of the `breaks`, where
    the walk stops; between stops it is judged at the `middle`.
    """

    def __init__(self, equations: Equations) -> None:
        self._equations = equations
        model, infused = equations.model, equations.structure.infused
        self.time, self.middle = ca.SX.sym("time"), ca.SX.sym("middle")
        self.slopes = ca.SX.sym("slope", len(model.interpolated))
        self.states = stack([equations.states, ca.SX.sym("infusion", len(infused))])
        self.branches_on_states = self.has_unplanned_jumps = False
        self._hoisted: dict[object, tuple[ca.SX, ca.SX]] = {}
        self._breaks: list[ca.SX] = []
        self._outputs: dict[object, ca.SX] = {}

        needed = model.reads(derivative.expression for derivative in model.derivatives)
        self._moving = {"t": self.time} | {name: equations.values[name] for name in model.states}
        if "tad" in needed:
            since = self.time - self._hoist("last dose", equations.last_dose)
            self._moving["tad"] = self._hoist("has dose", equations.has_dose) * since
        for k, name in enumerate(model.interpolated):
            change = self._hoist((name, "slope"), self.slopes[k]) * (self.time - self._hoist("origin", equations.time))
            self._moving[name] = self._hoist((name, "level"), equations.values[name]) + change
        for variable in model.variables:
            if variable.name in needed and self._moves(variable.expression):
                self._moving[variable.name] = self._evaluate(variable.expression)

        rates = [self._evaluate(derivative.expression) for derivative in model.derivatives]
        for slot, state in enumerate(infused, len(rates)):
            rates[state] = rates[state] + self.states[slot]
        self.rates = stack([*rates, ca.SX.zeros(len(infused))])
        self.follows_clock = bool(needed & {"t", "tad"}) and bool(ca.depends_on(self.rates, self.time))
        self.drifts_with_time = self.follows_clock and "t" in needed
        self.may_pulse = self.follows_clock and model.has_formula_of_time
        self.coefficients = stack([symbol for symbol, _ in self._hoisted.values()])
        self.definitions = stack([definition for _, definition in self._hoisted.values()])
        self.breaks = ca.substitute(stack(self._breaks), self.coefficients, self.definitions)

    def compare(self, sign: str, a: Value, b: Value) -> Value:
        gap = a - b
        spend_on(gap, 3)
        if ca.depends_on(gap, self.states):
            self.branches_on_states = True
        elif ca.depends_on(gap, self.time) and not reads_weights(gap):
            slope = ca.jacobian(gap, self.time)
            if not ca.depends_on(slope, self.time) and not ca.depends_on(gap, self.middle):
                if len(self._breaks) == MAX_BREAKS:
                    raise LimitError(
                        f"The dynamics test the time more often than the limit of {MAX_BREAKS}. "
                        "Put the schedule in the data, as a covariate."
                    )
                self._breaks.append(-ca.substitute(gap, self.time, 0) / slope)
                a, b = (ca.substitute(side, self.time, self.middle) for side in (a, b))
            else:
                self.has_unplanned_jumps = True
        return super().compare(sign, a, b)

    def is_zero(self, base: Value) -> Value:
        # The stages of a step overshoot zero, at any step size, for a state that starts there.
        spend_on(base)
        return base <= 0 if ca.depends_on(base, self.states) else base == 0

    def _moves(self, expression: Expression) -> bool:
        return any(name.name in self._moving for name in names_in(expression))

    def _hoist(self, key: object, value: ca.SX) -> ca.SX:
        if value.is_constant():
            return value
        return self._hoisted.setdefault(key, (ca.SX.sym("coefficient"), value))[0]

    def _evaluate(self, expression: Expression) -> Value:
        if not self._moves(expression):
            return self._hoist(expression, self._equations.evaluate(expression))
        match expression:
            case Name(name):
                return self._moving[name]
            case NetworkCall(name, given):
                if (name, given) not in self._outputs:
                    arguments = [self._evaluate(argument) for argument in given]
                    self._outputs[name, given] = run_network(self._equations.model, name, arguments)
                return self._outputs[name, given][expression.output]
            case Call("/", (top, bottom)) if not self._moves(bottom):
                return self._evaluate(top) * self._evaluate(Call("/", (Number(1), bottom)))
        assert isinstance(expression, Call)
        return apply(self, expression.operation, [self._evaluate(argument) for argument in expression.arguments])
