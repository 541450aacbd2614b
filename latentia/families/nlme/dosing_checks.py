"""Refuses doses, and starts, that would not mean what they seem to under a model's dynamics."""

from typing import Any

import casadi as ca
import numpy as np

from latentia.arrays import Ints
from latentia.errors import DataError
from latentia.inference.parameters import Population
from latentia.solver.compiled import compiled
from latentia.solver.design import Design
from latentia.solver.kernels import stack
from latentia.tables.rows import row_at

NEGLIGIBLE_DRIFT = 1e-9


def require_sound_dosing(design: Design, population: Population) -> None:
    if design.model.states:
        _require_clear_start(design, population)
        _require_true_steady_states(design, population)


def undosed_subjects(design: Design) -> list[str]:
    """Those whose states stay at 0 throughout."""
    events = design.events
    lacks_doses = np.add.reduceat(events.is_dose, events.first_row[:-1]) == 0
    if not design.model.states or design.model.initials or not lacks_doses.any():
        return []
    dynamics = compiled(design.structure, with_tangents=False).system.dynamics
    at_zero = ca.substitute(dynamics.rates, dynamics.states, ca.SX.zeros(dynamics.states.numel()))
    return np.array(events.ids)[lacks_doses].tolist() if at_zero.is_zero() else []


def require_doses(design: Design) -> None:
    if len(undosed_subjects(design)) == design.subject_count:
        raise DataError("The table has no doses, so every state stays at 0. Check AMT, EVID and `where`.")


def undosed_warning(design: Design) -> str | None:
    if not (undosed := undosed_subjects(design)):
        return None
    seen = design.observations
    has_values = np.bincount(
        design.sample_subject, seen.is_fitted & (seen.censored == 0) & (seen.value != 0), design.subject_count
    )
    names = np.intersect1d(undosed, np.array(design.events.ids)[has_values > 0])
    return (
        f"Subjects {', '.join(names[:10])} have values but no dose, so their states stay at 0." if len(names) else None
    )


def _require_clear_start(design: Design, population: Population) -> None:
    """Where a subject's first row is not at 0 and the states move by themselves, the start must be stated."""
    events, first = design.events, design.events.first_row[:-1]
    rows = first[(events.time[first] > 0) & ~events.is_reset[first] & (events.steady[first] != 1)]
    if design.model.start or not len(rows):
        return
    if (moves := _moves_undosed(design, population, rows, events.time[rows])).any():
        state, row = np.argwhere(moves)[0][0], rows[np.argwhere(moves)[0][1]]
        raise DataError(
            f"subject {events.ids[events.subject[row]]} begins at {events.time[row]:g}, and "
            f"`{design.model.states[state]}` would change before then. Add `start at 0` or `start at first row`.",
            row_at(events.table, row),
            "TIME",
        )


def _require_true_steady_states(design: Design, population: Population) -> None:
    events = design.events
    if not len(rows := np.flatnonzero(events.steady)):
        return
    dynamics = compiled(design.structure, with_tangents=False).system.dynamics
    remedy = "Write the earlier doses out instead, with ADDL or `count`."
    if dynamics.drifts_with_time:
        message = f"the dynamics change with `t`, so one dosing interval is not like the next. {remedy}"
        raise DataError(message, row_at(events.table, rows[0]), "SS")
    if len(added := rows[events.steady[rows] == 2]):
        is_linear = ca.is_linear(dynamics.rates, dynamics.states) and not dynamics.branches_on_states
        if (
            not is_linear
            or dynamics.follows_clock
            or _moves_undosed(design, population, added, events.interval[added] + 1).any()
        ):
            message = f"SS 2 adds two solutions, which needs a linear model that rests when undosed. {remedy}"
            raise DataError(message, row_at(events.table, added[0]), "SS")


def _moves_undosed(design: Design, population: Population, rows: Ints, span: Any) -> Any:
    """[states, rows]: whether a state would leave its initial value within the span from 0, at random latents."""
    equations = compiled(design.structure, with_tangents=False).system.equations
    rates = stack([equations.evaluate(derivative.expression) for derivative in design.model.derivatives])
    initial = ca.substitute(equations.initial_states, equations.time, 0)
    drift = ca.substitute(rates, equations.states, initial), equations.initial_states - initial
    function = ca.Function("drift", [equations.inputs, equations.row], [*drift, initial])
    latents = np.random.default_rng(0).standard_normal((len(rows), len(population.factor))) @ population.factor.T
    inputs = population.inputs(latents, np.arange(len(rows)) % design.model.cluster_count + 1.0)
    undosed, moves = design.timeline.rows[rows], np.zeros((len(design.model.states), len(rows)), bool)
    for share in (0.0, 0.5, 1.0):
        undosed[:, 0], undosed[:, 2] = share * span, 0
        speed, jump, size = (np.abs(result.full()) for result in function(inputs.T, undosed.T))
        moves |= speed * span + jump > NEGLIGIBLE_DRIFT * size
    return moves
