"""Absorption slower than elimination. The two can swap with almost the same curve, which makes a false optimum."""

from typing import Any

import casadi as ca
import numpy as np
from scipy.optimize import least_squares

from latentia.arrays import Floats
from latentia.inference.parameters import Space, Values
from latentia.solver.design import Design
from latentia.solver.equations import Equations
from latentia.solver.kernels import closure, dependence, stack
from latentia.solver.symbols import SYMBOLS

TRACE = 1e-9  # an amount at which every saturable process is still linear


class Kinetics:
    """The rates of a typical subject at low doses."""

    def __init__(self, design: Design, values: Values) -> None:
        self._design, self._space = design, Space(design.structure, design.model, values)
        self._route: tuple[list[int], list[int]] | None = None
        if len(design.model.states) < 2 or not len(doses := np.flatnonzero(design.dosed >= 0)):
            return
        equations = Equations(design.structure)
        rates = stack([equations.evaluate(line.expression) for line in design.model.derivatives])
        seen = stack(
            [
                line.draw.distribution.prediction(SYMBOLS, equations.parameters_of(line.draw))
                for line in design.model.responses
            ]
        )
        at_trace = ca.substitute(
            stack([ca.vec(ca.jacobian(rates, equations.states)), seen]),
            equations.states,
            equations.initial_states + TRACE,
        )
        fraction = [
            equations.evaluate(dict(rule.settings)["fraction"])
            for rule in design.model.dose_rules
            if "fraction" in dict(rule.settings)
        ]
        self._function = ca.Function(
            "kinetics", [equations.inputs, equations.row], [at_trace, stack([*fraction, ca.SX(1)])[0]]
        )
        self._row = np.median(design.timeline.rows[doses], axis=0)
        matrix = self._evaluate(self._space.start)[0]
        is_seen = dependence(seen, equations.states).any(axis=0)
        routes = (_route(matrix, is_seen, state) for state in np.unique(design.dosed[doses]))
        self._route = next((route for route in routes if route), None)

    @property
    def rates(self) -> tuple[float, float] | None:
        """Of absorption and of the slowest elimination, if the first is the slower."""
        if not self._route:
            return None
        absorption, elimination, _ = np.exp(self._signature(self._space.start))
        return (float(absorption), float(elimination)) if absorption < elimination else None

    def swapped(self) -> Values:
        """The nearest values at which the two rates have changed places and the curve has its height."""
        start, units = self._space.start, self._space.units(self._space.start)
        absorption, elimination, height = self._signature(start)

        def misfit(shift: Floats) -> Floats:
            gaps = self._signature(start + shift) - np.array([elimination, absorption, height])
            return np.concatenate([np.nan_to_num(gaps, nan=0, posinf=30, neginf=-30), 1e-3 * shift / units])

        return self._space.at(start + least_squares(misfit, 0 * start, x_scale=units, max_nfev=30).x).values

    def _evaluate(self, coordinates: Floats) -> tuple[Floats, Floats]:
        population, count = self._space.at(coordinates).population, len(self._design.model.states)
        inputs = population.typical_inputs(1)
        flat, fraction = (result.full().ravel() for result in self._function(inputs.T, self._row))
        return np.nan_to_num(flat[: count**2].reshape(count, count).T), flat[count**2 :] * fraction

    def _signature(self, coordinates: Floats) -> Floats:
        assert self._route
        (matrix, seen), (chain, body) = self._evaluate(coordinates), self._route
        absorption = -np.diag(matrix)[chain].max()
        elimination = -np.linalg.eigvals(matrix[np.ix_(body, body)]).real.max()
        # A response that is already a log is negative for a trace.
        height = seen[0] if seen[0] < 0 else np.log(seen[0] + 1e-300)
        with np.errstate(all="ignore"):
            return np.array([np.log(absorption), np.log(elimination), np.log(absorption) + height])


def _route(matrix: Floats, is_seen: Any, state: int) -> tuple[list[int], list[int]] | None:
    """The states that only pass a dose on, and those among which it then circulates."""
    linked, chain = closure(matrix != 0), []
    while len(body := np.flatnonzero(linked[state] & linked[:, state])) == 1:
        passes_to = np.flatnonzero(np.isclose(matrix[:, state], -matrix[state, state], atol=0) & (matrix[:, state] > 0))
        # A state that is read by a response is the body itself, even if it empties into urine or a metabolite.
        if not len(passes_to) or is_seen[state] or not matrix[passes_to[0], passes_to[0]]:
            break
        chain.append(state)
        state = passes_to[0]
    return (chain, body.tolist()) if chain else None
