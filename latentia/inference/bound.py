"""The variational bound of all subjects, each at its best posterior.

The draws are fixed, so the bound is a smooth function of the parameters, and the standard errors of the other methods
serve it. At the best posteriors their own movement adds nothing to the gradient.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from latentia.arrays import Floats, Ints
from latentia.caches import cached_property
from latentia.inference.marginal import average, mix
from latentia.inference.objective import Iterate
from latentia.inference.optimiser import Optimum, made_definite, newton_step, secant_update
from latentia.inference.parameters import Population, Position, Space
from latentia.inference.posteriors import Climb, Posteriors
from latentia.threads import in_threads

TOLERANCE, MOST_STEPS = 1e-8, 100
HESSIAN_STEP = 0.03  # of what one subject could tell apart
HESSIAN_SUBJECTS = 2000
# Gains are in units of the objective, twice the loss.
LEVEL_GAIN, ROUGH_GAIN = 1e-3, 0.05
ROUGH_NOISE = 0.5  # of the loss, as draws cross a kink or begin to fail
MOST_NEWTON_STEPS, MOST_HALVINGS = 60, 8


class Bound:
    """Given a `position`, it has the gradient of each loss too."""

    def __init__(
        self,
        climb: Climb,
        population: Population,
        start: Posteriors,
        position: Position | None = None,
        subjects: Ints | None = None,
    ) -> None:
        """`start` holds the runs of `subjects`, which are in order and by default all."""
        subjects = np.arange(climb.design.subject_count) if subjects is None else subjects

        def settle(shard: tuple[Ints, Ints]) -> tuple[Any, ...]:
            found = climb.settle(population, shard[0], start[shard[1]])
            draws = found.draws
            scores = draws.scores(position, draws.kept_shares) if position else found.losses
            return found.posteriors, found.losses, draws.shares.sum(axis=1), scores, found.is_settled, found.is_at_kink

        shards = climb.shards(subjects)
        places = np.split(np.arange(len(start.mean)), np.cumsum([len(runs) for runs in shards])[:-1])
        parts = in_threads(settle, list(zip(shards, places, strict=True)), climb.runtime)
        posteriors, *rest = zip(*parts, strict=True)
        self.posteriors = Posteriors.joined(posteriors)
        self.run_losses, self.masses, run_scores, is_settled, is_at_kink = map(np.concatenate, rest)
        self.losses, self.weights = mix(self.run_losses, len(subjects))
        self.subject_scores = average(self.weights, run_scores)
        self.is_settled = (is_settled.reshape(self.weights.shape) | (self.weights < 1e-6)).all(axis=1)
        self.has_kinks = bool((is_at_kink & (self.weights.ravel() > 0.01)).any())


class BoundEvaluation(Bound):
    """Stands in for an `Evaluation`."""

    def __init__(self, climb: Climb, space: Space, position: Position, start: Posteriors) -> None:
        super().__init__(climb, position.population, start, position)
        self.climb, self.space, self.position = climb, space, position

    def scores(self, position: Position) -> Floats:
        return self.subject_scores

    def moved(self, position: Position, shift: Floats) -> "BoundEvaluation":
        return BoundEvaluation(self.climb, self.space, position, self.posteriors)

    def nearby_gradients(self, positions: list[Position], shifts: Floats) -> Floats:
        return self.subject_scores.sum(axis=0) + shifts @ self._hessian

    @cached_property
    def _hessian(self) -> Floats:
        """By central differences, over steps long enough to drown what is left unsettled of the posteriors."""
        subjects, counts = _sample_by_leverage(self.subject_scores)
        clusters, coordinates = self.weights.shape[1], self.position.coordinates
        here = self.posteriors[(subjects[:, None] * clusters + np.arange(clusters)).ravel()]

        def bound_at(shift: Floats, start: Posteriors) -> Bound:
            position = self.space.at(coordinates + shift)
            return Bound(self.climb, position.population, start, position, subjects)

        rows = []
        for shift in np.diag(HESSIAN_STEP * subject_scales(self.subject_scores, self.space.units(coordinates))):
            ahead = bound_at(shift, here)
            behind = bound_at(-shift, ahead.posteriors.mirrored(here))
            change = counts[:, None] * (ahead.subject_scores - behind.subject_scores)
            rows.append(change.sum(axis=0) / (2 * shift.sum()))
        return np.array(rows).reshape(len(coordinates), len(coordinates))


def level_off(current: Iterate, hessian: Floats, on_step: Callable[[Iterate], None]) -> Optimum:
    """Quasi-Newton steps from near the optimum, until the bound's own Hessian promises no more. `hessian` is a guess.

    The gradient alone decides. Where a model has kinks the loss of fixed draws is rough, though the true bound is not.
    """
    if not len(current.coordinates):
        return Optimum(current, converged=True)
    best, curvature, is_exact, is_rough = current, made_definite(hessian), False, False
    for _ in range(MOST_NEWTON_STEPS):
        is_rough = is_rough or current.evaluation.has_kinks
        step = newton_step(current.gradient, curvature, current.units)
        if -current.gradient @ step < (ROUGH_GAIN if is_rough else LEVEL_GAIN):
            if is_exact:
                return Optimum(current, bool(current.evaluation.is_settled.all()), is_rough)
            curvature, is_exact = made_definite(current.outer_product if is_rough else current.hessian), True
            continue
        ceiling = current.loss + (ROUGH_NOISE if is_rough else LEVEL_GAIN)
        trials = (current.moved(step / 2**halvings) for halvings in range(MOST_HALVINGS))
        if not (trial := next((t for t in trials if t.loss < ceiling and np.isfinite(t.gradient).all()), None)):
            break
        curvature = secant_update(curvature, trial.coordinates - current.coordinates, trial.gradient - current.gradient)
        current, is_exact = trial, False
        best = min(best, current, key=lambda iterate: iterate.loss)
        on_step(current)
    return Optimum(best, converged=False, is_rough=is_rough)


def subject_scales(scores: Floats, units: Floats) -> Floats:
    """Along each coordinate, the step that one subject could tell apart, or its own unit if that is shorter."""
    return 1 / np.maximum(np.sqrt(np.mean(scores**2, axis=0)), 1 / units)


def _sample_by_leverage(scores: Floats) -> tuple[Ints, Floats]:
    """Some subjects, and how many each stands for. Those on whom a parameter rests are all taken."""
    if len(scores) <= HESSIAN_SUBJECTS:
        return np.arange(len(scores)), np.ones(len(scores))
    scaled = scores / np.maximum(np.linalg.norm(scores, axis=0), np.finfo(float).tiny)
    leverage = ((scaled @ np.linalg.pinv(scaled.T @ scaled, hermitian=True)) * scaled).sum(axis=1)
    rarity = ((scores != 0) / np.maximum(np.count_nonzero(scores, axis=0), 1)).max(axis=1) + 1 / len(scores)
    chance = np.fmin(HESSIAN_SUBJECTS / 2 * (rarity / rarity.sum() + leverage / leverage.sum()), 1.0)
    subjects = np.flatnonzero(np.random.default_rng(0).random(len(scores)) < chance)
    return subjects, 1 / chance[subjects]
