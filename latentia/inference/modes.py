"""The inner problem: the latents that best explain each subject, all subjects at once.

Fisher scoring, with backtracking and a secant correction. The correction is kept in coordinates in which the
information is the identity, so that it stays positive definite however the information changes.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from latentia.arrays import Floats, Ints
from latentia.inference.parameters import Population
from latentia.inference.small_matrices import dot, factorise, solve_lower, solve_upper
from latentia.solver import readouts
from latentia.solver.batch import Batch
from latentia.solver.lanes import entry, inner

MAX_ITERATIONS = 150
# The squared step, in posterior standard deviations, that is taken on trust to end the search.
TOLERANCE = 1e-7
FIRST_RADIUS = 2.0  # in prior standard deviations
SOLVER_NOISE = 1e-4
# A search from another start is dropped this near, in squared posterior standard deviations, to its leader's.
SAME_BASIN = 1.0


class Modes(NamedTuple):
    latents: Floats
    loss: Floats  # minus the log of the joint density, up to a constant; infinite for a run that failed
    is_settled: Any


class _Search(NamedTuple):
    trial: Floats
    best: Floats
    loss: Floats
    gradient: Floats
    correction: Floats
    radius: Floats
    is_settled: Any
    leaders: Ints
    factors: Floats  # of the information at each run's best
    matrices: Floats
    vectors: Floats


def find_modes(
    batch: Batch,
    population: Population,
    clusters: Floats,
    start: Floats,
    *,
    runs: Ints | None = None,
    correction: Floats | None = None,
    leaders: Ints | None = None,
) -> Modes:
    """`leaders` names for each run an earlier one, or itself. A search that meets its leader's is dropped."""
    count, size = start.shape
    search = _Search(
        trial=start.copy(),
        best=start.copy(),
        loss=np.full(count, np.inf),
        gradient=np.zeros((count, size)),
        correction=np.tile(np.eye(size), (count, 1, 1)) if correction is None else correction.copy(),
        radius=np.full(count, FIRST_RADIUS),
        is_settled=np.zeros(count, bool),
        leaders=batch.everyone if leaders is None else leaders,
        factors=np.zeros((count, size, size)),
        matrices=np.zeros((2, size, size)),
        vectors=np.zeros((4, size)),
    )
    runs = (batch.everyone if runs is None else runs).copy()
    for _ in range(MAX_ITERATIONS):
        if not len(runs):
            break
        sums = population.solve(batch, search.trial, clusters, runs).total(readouts.likelihood)
        runs = runs[: _advance(search, runs, sums, population.precision)]
    return Modes(search.best, search.loss, search.is_settled)


@entry
def _advance(search: _Search, runs: Ints, sums: Floats, precision: Floats) -> int:
    """Judge each run's trial and set its next. Those that go on are moved to the front of `runs`, and counted."""
    kept = 0
    for run in runs:
        if _advance_run(search, run, sums[run], precision) and not _meets_leader(search, run):
            runs[kept] = run
            kept += 1
    return kept


@inner
def _meets_leader(search: _Search, run: int) -> bool:
    leader, squared_gap = search.leaders[run], 0.0
    if leader == run or search.loss[leader] == math.inf:
        return False
    for i in range(search.trial.shape[1]):
        along = 0.0
        for j in range(i, search.trial.shape[1]):
            along += search.factors[leader, j, i] * (search.trial[run, j] - search.best[leader, j])
        squared_gap += along * along
    return squared_gap < SAME_BASIN


@inner
def _advance_run(search: _Search, run: int, sums: Floats, precision: Floats) -> bool:
    trial, best, size = search.trial[run], search.best[run], len(precision)
    factor, gradient, step = search.matrices[0], search.vectors[0], search.vectors[1]
    loss, at = sums[0], 1 + size
    for i in range(size):
        pull = dot(precision[i], trial)
        loss += pull * trial[i] / 2
        gradient[i], step[i] = sums[1 + i] + pull, trial[i] - best[i]
        for j in range(i + 1):
            factor[i, j] = sums[at] + precision[i, j]
            at += 1
    is_sound = math.isfinite(loss + dot(gradient, gradient)) and factorise(factor)
    is_first = search.loss[run] == math.inf
    if is_first and not is_sound:
        return False

    if not is_first:
        slope, rise = dot(search.gradient[run], step), loss - search.loss[run]
        # Short steps are judged by the gradient, since the solver's own error can hide their gain.
        is_short = -slope < SOLVER_NOISE and rise < SOLVER_NOISE and dot(gradient, step) < -0.8 * slope
        if not (is_sound and (rise <= 1e-4 * slope or is_short)):
            share = min(max(-slope / (2 * (rise - slope)), 0.1), 0.5) if is_sound else 0.2
            for i in range(size):
                trial[i] = best[i] + share * step[i]
            search.radius[run] = FIRST_RADIUS
            # A mode at a kink has no zero gradient, but no step gains anything.
            search.is_settled[run] = is_sound and -slope * share < TOLERANCE / 10
            return -slope * share >= TOLERANCE / 10
        _correct(search, run, forgets=-rise > 10)

    search.loss[run] = loss
    for i in range(size):
        best[i], search.gradient[run, i] = trial[i], gradient[i]
        for j in range(i + 1):
            search.factors[run, i, j] = factor[i, j]
    return _propose(search, run, precision)


@inner
def _correct(search: _Search, run: int, forgets: bool) -> None:
    """A damped BFGS update. After a long fall the old curvature says nothing."""
    factor, correction = search.matrices[0], search.correction[run]
    gradient, step, change, expected = search.vectors[0], search.vectors[1], search.vectors[2], search.vectors[3]
    size = len(step)
    for i in range(size):
        change[i] = gradient[i] - search.gradient[run, i]
        step[i] = dot(factor[i:, i], step[i:])
        if forgets:
            for j in range(size):
                correction[i, j] = i == j
    solve_lower(factor, change)
    for i in range(size):
        expected[i] = dot(correction[i], step)
    predicted, found = dot(expected, step), dot(change, step)
    if not predicted > 0:
        return
    share = 1.0 if found >= 0.2 * predicted else 0.8 * predicted / (predicted - found)
    for i in range(size):
        change[i] = share * change[i] + (1 - share) * expected[i]
    found = dot(change, step)
    for i in range(size):
        for j in range(size):
            correction[i, j] += change[i] * change[j] / found - expected[i] * expected[j] / predicted


@inner
def _propose(search: _Search, run: int, precision: Floats) -> bool:
    factor, corrected, gradient, step = search.matrices[0], search.matrices[1], search.vectors[0], search.vectors[1]
    size = len(step)
    solve_lower(factor, gradient)
    for i in range(size):
        step[i] = -gradient[i]
        for j in range(size):
            corrected[i, j] = search.correction[run, i, j]
    if factorise(corrected):
        solve_lower(corrected, step)
        solve_upper(corrected, step)
    is_done = max(dot(step, step), dot(gradient, gradient) / 100) < TOLERANCE
    solve_upper(factor, step)
    squared_length = 0.0
    for i in range(size):
        squared_length += step[i] * dot(precision[i], step)
    # Long steps leap into other basins, where absorption and elimination have swapped.
    share = min(1.0, search.radius[run] / math.sqrt(squared_length))
    if share < 1:
        search.radius[run] *= 1.5
    for i in range(size):
        search.trial[run, i] = search.best[run, i] + share * step[i]
        if is_done:
            search.best[run, i] = search.trial[run, i]
    search.is_settled[run] = is_done
    return not is_done
