"""The outer problem. Quasi-Newton steps find an optimum; the exact Hessian and other starts must then confirm it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from latentia.arrays import Floats
from latentia.inference.objective import Iterate
from latentia.inference.parameters import Position

# Gains are in units of the objective, twice the loss.
DESCENT_GAIN = 2e-5
CONVERGED_GAIN = 5e-4
ROUGH_GAIN = 0.01
MAX_ROUNDS = 30
MAX_STEP = 1.5  # in the space's units
FAR_GAIN = 20.0
NEAR_GAIN = 0.1


@dataclass(frozen=True)
class Optimum:
    iterate: Iterate
    converged: bool
    is_rough: bool = False

    @property
    def position(self) -> Position:
        return self.iterate.position


def minimise(current: Iterate, on_step: Callable[[Iterate], None], hessian: Floats | None = None) -> Optimum:
    """`hessian` is that of a like problem, if one has been solved."""
    if not len(current.coordinates):
        return Optimum(current, converged=True)
    curvature = None if hessian is None else made_definite(hessian)
    for _ in range(MAX_ROUNDS):
        before = current.loss
        current, has_ended = descend(current, curvature, on_step)
        if has_ended and (searched := current.searched()) is not current and searched.loss < np.inf:
            current, curvature = searched, None
            continue
        curvature = made_definite(current.hessian)
        is_flat = -current.gradient @ newton_step(current.gradient, curvature, current.units) < CONVERGED_GAIN
        if not has_ended or not (is_flat or before - current.loss < ROUGH_GAIN / 2):
            continue
        is_rough = not is_flat or current.evaluation.has_kinks or _is_indefinite(current.hessian)
        directions = _downhill_bends(current) + (_probes(current) if is_rough else [])
        better = min((current.moved(shift) for shift in directions), key=lambda trial: trial.loss, default=current)
        if not (current.loss - better.loss > ROUGH_GAIN / 2 and np.isfinite(better.gradient).all()):
            return Optimum(current, converged=True, is_rough=is_rough)
        current, curvature = better, None
    return Optimum(current, converged=False)


def approach(current: Iterate, on_step: Callable[[Iterate], None]) -> Iterate:
    """Near an optimum, which is not confirmed."""
    return descend(current, None, on_step, NEAR_GAIN)[0]


def descend(
    current: Iterate, curvature: Floats | None, on_step: Callable[[Iterate], None], least_gain: float = DESCENT_GAIN
) -> tuple[Iterate, bool]:
    """Also says whether it ended for want of progress, rather than of patience."""
    is_far = curvature is None
    curvature = _outer_product(current) if curvature is None else curvature
    for _ in range(25 + 2 * len(current.coordinates)):
        step = newton_step(current.gradient, curvature, current.units)
        if -current.gradient @ step < least_gain or (trial := line_search(current, step)) is None:
            return current, True
        step, change = trial.coordinates - current.coordinates, trial.gradient - current.gradient
        is_far = is_far and 2 * (current.loss - trial.loss) > FAR_GAIN
        curvature = secant_update(_outer_product(trial) if is_far else curvature, step, change)
        on_step(current := trial)
    return current, False


def _outer_product(iterate: Iterate) -> Floats:
    """The subjects' scores estimate the Hessian; with few subjects only their diagonal can be trusted."""
    subjects, size = iterate.scores.shape
    centred = iterate.scores - iterate.scores.mean(axis=0) * 0.9
    product = centred.T @ centred
    trust = subjects / (subjects + size)
    floor = (np.abs(iterate.gradient) + 1e-8) / iterate.units
    return trust * product + np.diag((1 - trust) * np.diag(product) + floor / MAX_STEP)


def _spectrum(hessian: Floats) -> tuple[Floats, Floats, Floats]:
    """The scale that gives it a unit diagonal, and its eigenvalues and eigenvectors on that scale."""
    scale = np.sqrt(np.abs(np.diag(hessian))) + 1e-12
    values, vectors = np.linalg.eigh(hessian / np.outer(scale, scale))
    return scale, values, vectors


def made_definite(hessian: Floats) -> Floats:
    scale, values, vectors = _spectrum(hessian)
    return (vectors * np.maximum(np.abs(values), 1e-6)) @ vectors.T * np.outer(scale, scale)


def newton_step(gradient: Floats, curvature: Floats, units: Floats) -> Floats:
    """Damped, where need be, so that one flat direction does not shorten the step along the others."""
    damping = 0.0
    while True:
        damped = curvature + np.diag(damping / units**2)
        scale = np.sqrt(np.diag(damped))
        step = -np.linalg.solve(damped / np.outer(scale, scale) + 1e-13 * np.eye(len(scale)), gradient / scale) / scale
        if not np.abs(step / units).max() > MAX_STEP:
            return step
        damping = max(3 * damping, 1e-6 * np.abs(gradient * units).max())


def line_search(current: Iterate, step: Floats) -> Iterate | None:
    while (slope := current.gradient @ step) < -DESCENT_GAIN / 2:
        trial = current.moved(step)
        rise = trial.loss - current.loss
        if rise <= 1e-4 * slope and np.isfinite(trial.gradient).all():
            return trial
        step = step * (np.clip(-slope / (2 * (rise - slope)), 0.1, 0.5) if 0 <= rise < np.inf else 0.3)
    return None


def secant_update(curvature: Floats, step: Floats, change: Floats) -> Floats:
    """BFGS, with Powell's damping."""
    expected = curvature @ step
    predicted, found = step @ expected, step @ change
    if found < 0.2 * predicted:
        change = expected + 0.8 * predicted / (predicted - found) * (change - expected)
    updated = curvature + np.outer(change, change) / (step @ change) - np.outer(expected, expected) / predicted
    return updated if (np.diag(updated) > 0).all() else curvature


def _downhill_bends(current: Iterate) -> list[Floats]:
    """A zero gradient may be a saddle, or the plateau on which a variance has collapsed too early."""
    scale, values, vectors = _spectrum(current.hessian)
    shifts = []
    for direction in vectors.T[values < -1e-3] / scale:
        unit = direction / np.abs(direction / current.units).max()
        shifts += [length * unit * (-1 if current.gradient @ unit > 0 else 1) for length in (0.1, 0.5, 2, 4, 8)]
    return shifts


def _is_indefinite(hessian: Floats) -> bool:
    """Strongly, though no step downhill was found: the differences straddled a kink."""
    scale = np.sqrt(np.maximum(np.abs(np.diag(hessian)), 1.0))
    return bool(np.linalg.eigvalsh(hessian / np.outer(scale, scale))[0] < -0.1)


def _probes(current: Iterate) -> list[Floats]:
    """At a kink the gradient never vanishes, so try steps of a fraction of a standard error along each coordinate."""
    # One subject at the kink may have an enormous score, which must not shorten the steps.
    sizes = np.minimum(np.abs(current.scores), np.quantile(np.abs(current.scores), 0.9, axis=0))
    errors = np.minimum(1 / np.linalg.norm(sizes, axis=0), current.units)
    return [length * shift for shift in np.diag(errors) for length in (-0.5, -0.1, 0.1, 0.5)]
