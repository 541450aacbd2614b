"""The variational bound of all subjects, each at its best posterior.

The draws are fixed, so the bound is a smooth function of the parameters, and the optimiser and the standard errors of
the other methods serve it. At the best posteriors their own movement adds nothing to the gradient.
"""

from functools import cached_property
from typing import Any

import numpy as np

from latentia.inference.marginal import average, mix
from latentia.inference.parameters import Population, Position, Space
from latentia.inference.posteriors import Climb, Posteriors
from latentia.inference.shards import in_parallel
from latentia.solver.lanes import Floats, Ints

TOLERANCE, MOST_STEPS = 1e-8, 100
HESSIAN_STEP = 0.03  # of what one subject could tell apart
HESSIAN_SUBJECTS = 3000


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
            scores = draws.scores(position, draws.kept_shares * draws.tilt) if position else found.losses
            return found.posteriors, found.moments, found.losses, scores, found.is_settled, found.is_at_kink

        shards = climb.shards(subjects)
        places = np.split(np.arange(len(start.mean)), np.cumsum([len(runs) for runs in shards])[:-1])
        posteriors, moments, *rest = zip(
            *in_parallel(settle, list(zip(shards, places, strict=True)), climb.runtime), strict=True
        )
        run_losses, run_scores, is_settled, is_at_kink = map(np.concatenate, rest)
        self.posteriors, self.moments = Posteriors.joined(posteriors), Posteriors.joined(moments)
        self.losses, self.weights = mix(run_losses, len(subjects))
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

    def searched(self) -> "BoundEvaluation":
        return self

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


def subject_scales(scores: Floats, units: Floats) -> Floats:
    """Along each coordinate, the step that one subject could tell apart, or its own unit if that is shorter."""
    return 1 / np.maximum(np.sqrt(np.mean(scores**2, axis=0)), 1 / units)


def _sample_by_leverage(scores: Floats) -> tuple[Ints, Floats]:
    """Some subjects, and how many each stands for. Those on whom a parameter rests are all taken."""
    if len(scores) <= HESSIAN_SUBJECTS:
        return np.arange(len(scores)), np.ones(len(scores))
    scaled = scores / np.maximum(np.linalg.norm(scores, axis=0), np.finfo(float).tiny)
    leverage = ((scaled @ np.linalg.pinv(scaled.T @ scaled, hermitian=True)) * scaled).sum(axis=1)
    chance = np.fmin(HESSIAN_SUBJECTS / 2 * (1 / len(scores) + leverage / leverage.sum()), 1.0)
    subjects = np.flatnonzero(np.random.default_rng(0).random(len(scores)) < chance)
    return subjects, 1 / chance[subjects]
