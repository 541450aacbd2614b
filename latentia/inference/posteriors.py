"""The inner variational problem: the normal posterior that gives each run its highest bound.

A run is a subject in one cluster. Steps follow the natural gradient. They are worked out in coordinates in which the
posterior is standard, where Stein's identity gives the mean Hessian from the gradients at the draws.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from latentia.arrays import Flags, Floats, Ints
from latentia.inference.conditional import chain_scores, cluster_loss, cluster_slopes
from latentia.inference.cubature import Rule
from latentia.inference.marginal import Evaluation
from latentia.inference.parameters import Population, Position
from latentia.inference.shards import split
from latentia.inference.small_matrices import whitening
from latentia.inference.variational import CorrelatedPosterior, evidence_bound, log_weights
from latentia.runtime import Runtime
from latentia.solver import readouts
from latentia.solver.batch import Batch
from latentia.solver.design import Design

MOST_RESHAPING = 2.0  # of the precision in one step, against itself
MOST_TRAVEL = 1.0  # of the mean in one step, in prior standard deviations
MOST_PACE = 1.5
# At a kink the gradient never vanishes. The pace falls in its place, and with it what a step can gain.
KINK_PACE, KINK_GAIN = 0.05, 1e-4
WHOLE_MASS = 0.999  # with less, a draw that begins to fail is a jump in the bound
EDGE_RIDGE = 0.01
SOLVER_NOISE = 1e-5
FRESH_SPREAD = 0.1  # against the prior's
# Shards are cut for this many threads whatever there are, since torch's sums depend on the shape of a tensor.
SHARD_THREADS = 4
SHARD_EFFORT = 0.15  # each shard costs a millisecond of Python, which holds the GIL


class _OfRuns:
    """Arrays with a row for each run."""

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(**{name: array[rows] for name, array in vars(self).items()})

    def __setitem__(self, rows: Any, other: Self) -> None:
        for name, array in vars(self).items():
            array[rows] = getattr(other, name)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in vars(parts[0])})


@dataclass(frozen=True)
class Posteriors(_OfRuns):
    mean: Floats
    factor: Floats  # Cholesky's, of the covariance

    @classmethod
    def about_modes(cls, evaluation: Evaluation) -> Self:
        root = whitening(evaluation.of_runs("information"))
        return cls(evaluation.of_runs("latents"), cholesky(root.mT @ root))

    @classmethod
    def fresh(cls, population: Population, count: int) -> Self:
        return cls(np.zeros((count, len(population.factor))), np.tile(FRESH_SPREAD * population.factor, (count, 1, 1)))

    def mirrored(self, centre: Self) -> Self:
        return type(self)(2 * centre.mean - self.mean, 2 * centre.factor - self.factor)


@dataclass(frozen=True)
class Draws(_OfRuns):
    """Posteriors, and what the model says at their draws. A draw that cannot be solved has no share."""

    mean: Floats
    factor: Floats
    points: Floats  # [runs, draws, latents], standard
    latents: Floats
    shares: Floats  # [runs, draws]
    log_likelihood: Floats  # [runs, draws], with the cluster's prior
    pulled: Floats  # [runs, draws, inputs], of minus that
    slope: Floats  # of the loss, along the mean
    excess: Floats  # the mean Hessian of minus the log joint density, less the posterior's precision

    @property
    def residual(self) -> Floats:
        """The natural gradient. Its square is twice the gain of a full step, if the true posterior is normal."""
        return np.hstack([self.slope, self.excess.reshape(len(self.slope), self.slope.shape[1] ** 2) / np.sqrt(2)])

    def bound(self, population: Population, log_likelihood: Tensor | None = None) -> Tensor:
        """`log_likelihood` [draws, runs] stands in for the draws' own, to carry a gradient."""
        given = torch.from_numpy(self.log_likelihood.T) if log_likelihood is None else log_likelihood
        scaling, shares = np.linalg.inv(population.factor), torch.from_numpy(self.shares.T)
        posterior = CorrelatedPosterior.of(*map(torch.from_numpy, (self.mean @ scaling.T, scaling @ self.factor)))
        latents = torch.from_numpy(self.latents @ scaling.T).movedim(1, 0)
        whole = evidence_bound(lambda _: given, posterior, latents, shares)
        if self.shares.all():
            return whole
        # A posterior that is cut off where the model fails, as at a negative lag, gives a bound as well.
        mass = shares.sum(0).clamp(min=torch.finfo(shares.dtype).tiny)
        cut = (shares / mass * log_weights(lambda _: given, posterior, latents)).sum(0) + mass.log()
        return torch.where(shares.all(0), whole, cut.where(shares.any(0), -torch.inf))

    @property
    def kept_shares(self) -> Floats:
        return self.shares / self.shares.sum(axis=1, keepdims=True)

    def scores(self, position: Position, weights: Floats, *, summed: bool = False) -> Floats:
        """The gradient of minus the log joint density, added up over each run's draws with these weights.

        It is carried, to first order, to where the posterior's next step would take it.
        """
        trust = 1 / np.maximum((self.residual**2).sum(axis=1), 1.0)[:, None]
        tilt = 1 - trust * (self.points @ self.slope[..., None])[..., 0]
        is_cut = ~self.shares.all(axis=1) & self.shares.any(axis=1)
        tilt[is_cut] = self[is_cut]._tilt_at_edge(position.population)
        weights = weights * tilt
        of_inputs, moment = (weights[:, None] @ self.pulled)[:, 0], (self.latents.mT * weights[:, None]) @ self.latents
        # `chain_scores` takes the weights of a row to add up to 1.
        covariance = position.population.covariance
        narrowing = trust[..., None] * self.factor @ self.excess @ self.factor.mT
        moment -= weights.sum(axis=1)[:, None, None] * (covariance + narrowing)
        if summed:
            of_inputs, moment = of_inputs.sum(axis=0, keepdims=True), moment.sum(axis=0, keepdims=True)
        still = np.zeros((len(moment), len(covariance), len(position.coordinates)))
        return chain_scores(position, of_inputs, np.zeros(moment.shape[:2]), moment + covariance, still)

    def _tilt_at_edge(self, population: Population) -> Floats:
        """The edge of a cut-off posterior moves with the parameters, which no gradient at a draw shows.

        Weights under which the latents' gradient averages zero let the draws move too, and the edge with them.
        """
        shares = self.kept_shares[:, None]
        slopes = (population.along_latents(self.pulled) + self.latents @ population.precision) @ self.factor
        gaps = slopes - (mean := shares @ slopes)
        root = whitening((gaps.mT * shares) @ gaps + EDGE_RIDGE * np.eye(len(population.factor)))
        return np.nan_to_num(1 - gaps @ root.mT @ root @ mean.mT, nan=1.0)[..., 0]

    def stepped(self, population: Population, pace: Floats) -> Posteriors:
        pace = np.minimum(pace, MOST_RESHAPING / np.linalg.norm(self.excess, axis=(1, 2)))[:, None, None]
        # The square keeps the precision positive definite.
        change = pace * self.excess
        root = whitening(np.eye(len(population.factor)) + change + change @ change / 2)
        covariance = root.mT @ root
        step = -pace * self.factor @ (covariance @ self.slope[..., None])
        step /= np.maximum(np.sqrt(step.mT @ population.precision @ step) / MOST_TRAVEL, 1.0)
        return Posteriors(self.mean + step[..., 0], self.factor @ cholesky(covariance))


@dataclass(frozen=True)
class Settled:
    draws: Draws
    losses: Floats  # minus each run's bound
    posteriors: Posteriors  # a last step on from the draws
    is_settled: Flags
    is_at_kink: Flags


@dataclass(frozen=True)
class Climb:
    design: Design
    rule: Rule
    tolerance: float  # on the square of the natural gradient
    most_steps: int
    runtime: Runtime

    def shards(self, subjects: Ints) -> list[Ints]:
        """The runs of these subjects."""
        count = self.design.model.cluster_count
        groups = split(self.design.subject_costs[subjects] * count * len(self.rule.shares), SHARD_THREADS, SHARD_EFFORT)
        return [(subjects[group, None] * count + np.arange(count)).ravel() for group in groups]

    def settle(self, population: Population, runs: Ints, start: Posteriors) -> Settled:
        best, losses = self._try(population, runs, start)
        if len(lost := np.flatnonzero(losses == np.inf)):
            best[lost], losses[lost] = self._try(population, runs[lost], Posteriors.fresh(population, len(lost)))
        pace, residual = np.ones(len(runs)), best.residual
        for number in range(self.most_steps + 1):
            gain = (residual**2).sum(axis=1)
            is_open = (gain > self.tolerance) & ((pace > KINK_PACE) | (pace * gain > KINK_GAIN))
            if number == self.most_steps or not len(rows := np.flatnonzero(is_open)):
                break
            trial, found = self._try(population, runs[rows], best[rows].stepped(population, pace[rows]))
            is_kept, before, after = found < losses[rows] + SOLVER_NOISE, residual[rows], trial.residual
            # A secant gives the pace at which the last step would have ended at the optimum along it.
            secant = 1 / np.maximum(1 - (before * after).sum(axis=1) / gain[rows], 0.5)
            pace[rows] = np.where(is_kept, np.minimum(pace[rows] * secant, MOST_PACE), pace[rows] / 4)
            kept = rows[is_kept]
            best[kept], losses[kept], residual[kept] = trial[is_kept], found[is_kept], after[is_kept]
        last = best.stepped(population, np.minimum(pace, 1))
        is_level = gain <= self.tolerance
        is_at_kink = ~is_level | (best.shares.sum(axis=1) < WHOLE_MASS)
        return Settled(best, losses - is_level * gain / 2, last, ~is_open, is_at_kink)

    def _try(self, population: Population, runs: Ints, posteriors: Posteriors) -> tuple[Draws, Floats]:
        self.runtime.raise_if_cancelled()
        count, points, factor = self.design.model.cluster_count, self.rule.points(runs), posteriors.factor
        latents = posteriors.mean[:, None] + points @ factor.mT
        shape, each = points.shape[:2], np.repeat(runs, points.shape[1])
        batch = Batch(self.design, each // count, self.runtime, with_tangents=False)
        solution = population.solve(batch, latents.reshape(len(each), -1), each % count + 1.0, records=True)
        given = batch, solution.inputs, solution.weights
        loss = (solution.total(readouts.likelihood)[:, 0] + cluster_loss(*given)).reshape(shape)
        pulled = solution.pull_back(readouts.likelihood, np.ones((1, len(each), 1)))[0]
        pulled = (pulled + cluster_slopes(*given)).reshape(*shape, -1)
        has_failed = ~np.isfinite(loss + pulled.sum(axis=2))
        loss[has_failed], pulled[has_failed] = 0, 0
        shares = np.where(has_failed, 0, self.rule.shares)

        # The gradient of log q - log p vanishes at every draw where q is right, whichever draws have failed.
        misfit = ((population.along_latents(pulled) + latents @ population.precision) @ factor - points).mT
        misfit = np.nan_to_num(misfit * shares[:, None], copy=False)
        moment = misfit @ points
        # The lower triangle alone is the exact gradient for these draws, since the factor stays triangular.
        excess = np.tril(moment) + np.tril(moment, -1).mT
        draws = Draws(posteriors.mean, factor, points, latents, shares, -loss, pulled, misfit.sum(axis=2), excess)
        return draws, np.nan_to_num(-draws.bound(population).numpy(), nan=np.inf, posinf=np.inf)


def cholesky(matrices: Floats) -> Floats:
    """NaN for one that is not positive definite."""
    return np.tril(matrices @ whitening(matrices).mT)
