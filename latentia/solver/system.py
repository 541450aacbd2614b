"""The kernels that feed the walk, and the layout that they share with it."""

from functools import cached_property
from itertools import chain

import casadi as ca
import numpy as np

from latentia.distributions.base import Parameters
from latentia.solver.budget import spend, spend_on
from latentia.solver.dynamics import Dynamics
from latentia.solver.equations import Equations, choose
from latentia.solver.kernels import Dual, Kernel, closure, dependence, pull, push, reach, settle, stack
from latentia.solver.networks import reads_weights

MODELLED_RATE, MODELLED_DURATION = -1, -2
NOTHING = ca.SX(0, 1)
# A depot only passes its content on in proportion, so its error shows in the state that it feeds. Following its own
# tail as well would double the steps.
OWN_FLOOR, DEPOT_FLOOR = 1e-3, 1.0


def row_kernel(
    inputs: ca.SX, data: ca.SX, given: ca.SX = NOTHING, out: ca.SX = NOTHING, sums: ca.SX = NOTHING
) -> Kernel:
    """A kernel for `map_rows`."""
    return Kernel([inputs, data, given], [out, sums], adds_last=True)


def reverse_rows(kernel: Kernel) -> Kernel:
    """Reads the cotangent of `sums` after the inputs, and that of `out` after `given`."""
    (inputs, data, given), (out, sums) = kernel.inputs, kernel.outputs
    of_out, of_sums = ca.SX.sym("out", out.numel()), ca.SX.sym("sums", sums.numel())
    cotangents = stack([of_out, of_sums])
    carried = pull(stack([out, sums]), [given, inputs], cotangents)
    return Kernel([stack([inputs, of_sums]), data, stack([given, of_out])], carried, True, cotangents)


class System:
    """The dynamics with or without tangents.

    A step works on `states`, and reads `constants`: the start, length and middle of the interval between two events,
    the tangents of the first two, and the coefficients. It runs from 0 to 1 in `position`, so event times have
    derivatives while step sizes are constants.
    """

    def __init__(self, equations: Equations, dynamics: Dynamics, with_tangents: bool) -> None:
        self.equations, self.dynamics = equations, dynamics
        self.latents = latents = equations.latent_dual(with_tangents)
        self.width = 1 + latents.pattern.shape[1]
        # Each kind of response has an information matrix, with a term for each of its parameters.
        kinds = {(line.draw.name, line.draw.list_length) for line in equations.model.responses}
        spend(sum(levels or 2 for _, levels in kinds) * self.width**2)

        coefficients = push(dynamics.definitions, latents)
        initial = push(equations.initial_states, latents)
        breaks = push(dynamics.breaks, latents)
        self.coefficient_rows = coefficients.packed.numel()
        per_context = stack([coefficients.packed, initial.interleaved, breaks.interleaved])
        spend(per_context.numel())
        self.context_kernel = row_kernel(equations.inputs, stack([equations.row, dynamics.slopes]), out=per_context)

        dose_data = ca.SX.sym("dose", 3)
        by_state = {
            state: self._dose(state, dose_data[0], dose_data[1]) for state in range(len(equations.model.states))
        }
        dose = push(choose(dose_data[2], by_state) + ca.SX.zeros(3), latents)
        self.dose_kernel = row_kernel(equations.inputs, stack([equations.row, dose_data]), out=dose.interleaved)

        self.doses_vary = bool(ca.depends_on(dose.value, equations.inputs))
        self.events_move = bool(ca.depends_on(stack([dose.value[:2], breaks.value]), equations.inputs))
        clock_pattern = np.vstack([dose.pattern[:2], breaks.pattern]).any(axis=0)
        self.clock_tangents = np.flatnonzero(clock_pattern) + 1
        self.clock = Dual.seeded(ca.SX.sym("clock", 2), np.tile(clock_pattern, (2, 1)))
        self.coefficients = Dual.seeded(dynamics.coefficients, coefficients.pattern)
        clock_tangents = self.clock.packed[2:] if clock_pattern.any() else NOTHING
        self.constants = stack([self.clock.value, dynamics.middle, clock_tangents, self.coefficients.packed])

        self.position = ca.SX.sym("position")
        start, length = self.clock.value[0], self.clock.value[1]
        self.slope = length * ca.substitute(dynamics.rates, dynamics.time, start + self.position * length)
        dosed = reach(stack([of_state[2] for of_state in by_state.values()]), (latents.value, latents.pattern))
        entering = np.vstack([initial.pattern | dosed, dosed[list(equations.structure.infused)]])
        pattern = settle(self.slope, dynamics.states, entering, self.clock, self.coefficients)
        self.states = Dual.seeded(dynamics.states, pattern)

    def push(self, expression: ca.SX) -> Dual:
        """A new value for each state, with its tangents."""
        return push(expression, self.states, self.clock, self.coefficients, pattern=self.states.pattern)

    @cached_property
    def response_parameters(self) -> list[Parameters]:
        return [self.equations.parameters_of(response.draw) for response in self.equations.model.responses]

    @cached_property
    def feeds_back(self) -> np.ndarray:
        """Which states have a steady state to find. One that only accumulates, such as an AUC, has none."""
        count = self.equations.states.numel()
        links = dependence(self.dynamics.rates, self.dynamics.states)[:count, :count]
        changes = np.array([not self.dynamics.rates[state].is_zero() for state in range(count)], bool)
        return closure(links)[np.diag(links @ closure(links))].any(axis=0) & changes

    @cached_property
    def floors(self) -> np.ndarray:
        """For each state and infusion rate, the share of its own peak down to which it is followed to the tolerance."""
        states, rates, values = self.dynamics.states, self.dynamics.rates, self.equations.values
        read = [values[variable.name] for variable in self.equations.model.variables]
        is_read = dependence(stack([*read, *chain.from_iterable(self.response_parameters)]), states).any(axis=0)
        links = dependence(rates, states) & ~np.eye(states.numel(), dtype=bool)
        is_depot = links.any(axis=0) & ~is_read & ~np.diag(links @ closure(links))
        if self.dynamics.branches_on_states or reads_weights(rates):
            is_depot[:] = False
        for state in np.flatnonzero(is_depot).tolist():
            spend_on(rates)
            is_depot[state] = not ca.depends_on(ca.jacobian(rates, states[state]), states)
        return np.where(is_depot, DEPOT_FLOOR, OWN_FLOOR)

    def _dose(self, state: int, amount: ca.SX, rate: ca.SX) -> ca.SX:
        """When it starts and ends, counted from its row, and its size: an amount, or a rate if it is infused."""
        model = self.equations.model
        rules = (rule for rule in model.dose_rules if rule.name == model.states[state])
        given = {key: self.equations.evaluate(value) for rule in rules for key, value in rule.settings}
        lag, fraction = given.get("lag", ca.SX(0)), given.get("fraction", 1)
        amount = fraction * amount
        if state not in self.equations.structure.infused:
            return stack([lag, lag, amount])
        if "rate" in given:
            rate = ca.if_else(rate == MODELLED_RATE, given["rate"], rate)
        size, duration = ca.if_else(rate == 0, amount, rate), ca.if_else(rate == 0, 0, amount / rate)
        if "duration" in given:
            is_timed = rate == MODELLED_DURATION
            size = ca.if_else(is_timed, amount / given["duration"], size)
            duration = ca.if_else(is_timed, given["duration"], duration)
        return stack([lag, lag + duration, size])
