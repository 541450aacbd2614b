"""The true marginal likelihood, by importance sampling about each subject's mode.

The draws are made once and then carried along with the mode's drift, so the estimate is a smooth function of the
parameters, and the same optimiser and standard errors serve it.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import logit, logsumexp, ndtri
from scipy.stats import qmc

from latentia.arrays import Floats, Ints
from latentia.caches import cached_property
from latentia.distributions.normal import LOG_2PI
from latentia.inference.conditional import chain_scores, cluster_loss, cluster_slopes
from latentia.inference.marginal import Evaluation, average, mix
from latentia.inference.parameters import Population, Position
from latentia.inference.shards import split
from latentia.inference.small_matrices import log_determinant, whitening
from latentia.solver import readouts
from latentia.solver.batch import Batch
from latentia.solver.solution import Solution
from latentia.threads import in_threads

GROUPS = 8  # independent sets of quasi-random draws, whose spread gives the Monte Carlo error
PILOT_DRAWS = 256
# Logistic tails, and a share of draws from the prior, keep the weights bounded where the posterior is far from normal.
LOGISTIC_SCALE = 0.62
PRIOR_SHARE = 1 / 8


@dataclass(frozen=True)
class Weighed:
    """Of some runs."""

    latents: Floats  # [runs, draws, latents]
    log_weights: Floats  # [runs, draws], whose exponentials sum to the run's likelihood
    solution: Solution

    @cached_property
    def loss(self) -> Floats:
        return -logsumexp(self.log_weights, axis=1)

    @cached_property
    def shares(self) -> Floats:
        return np.nan_to_num(np.exp(self.log_weights + self.loss[:, None]))


@dataclass(frozen=True)
class Sampler:
    """A proposal for each run, where a run is a subject in one cluster."""

    evaluation: Evaluation
    anchor: Population
    centre: Floats
    root: Floats  # R such that R' R is the covariance
    draws: int
    seed: tuple[int, ...]

    @classmethod
    def about(cls, evaluation: Evaluation, population: Population, draws: int, seed: tuple[int, ...]) -> "Sampler":
        """Fitted to the posterior's own moments, which a pilot measures."""
        centre, root = (evaluation.of_runs(field) for field in ("latents", "root"))
        pilot = cls(evaluation, population, centre, root, PILOT_DRAWS, (*seed, 0))
        centres, roots = pilot.map(lambda runs, weigh: pilot._adapt(runs, weigh(population)))
        return replace(pilot, centre=centres, root=roots, draws=-(-draws // GROUPS**2) * GROUPS**2, seed=(*seed, 1))

    def map(self, work: Any) -> list[Any]:
        """Joins what `work(runs, weigh)` gives on each shard. `weigh` takes a population, and a move of the draws."""
        design, runtime = self.evaluation.marginal.design, self.evaluation.marginal.runtime
        count = design.model.cluster_count

        def on_shard(subjects: Ints) -> Any:
            runs = np.arange(subjects[0] * count, (subjects[-1] + 1) * count)
            batch = Batch(design, np.repeat(runs // count, self.draws), runtime, with_tangents=False)
            clusters = np.repeat(runs % count + 1.0, self.draws)
            drawn, log_proposal = self._draw(runs)

            def weigh(
                population: Population, move: Any = 0.0, replay: Weighed | None = None, records: bool = False
            ) -> Weighed:
                latents = drawn + move
                earlier = replay.solution if replay else None
                solution = population.solve(
                    batch, latents.reshape(len(clusters), -1), clusters, records=records, replay=earlier
                )
                loss = solution.total(readouts.likelihood)[:, 0] + cluster_loss(
                    batch, solution.inputs, solution.weights
                )
                log_weights = _log_prior(population, latents) - loss.reshape(log_proposal.shape) - log_proposal
                # A draw that cannot be solved, such as one with a negative lag, is impossible.
                return Weighed(
                    latents, np.nan_to_num(log_weights - math.log(self.draws), nan=-np.inf, neginf=-np.inf), solution
                )

            return work(runs, weigh)

        shards = split(design.subject_costs * count * self.draws, runtime.threads)
        return [np.concatenate(pieces) for pieces in zip(*in_threads(on_shard, shards, runtime), strict=True)]

    def likelihood(self) -> tuple[Floats, Floats]:
        """Each subject's loss, and its Monte Carlo error."""

        def by_group(runs: Ints, weigh: Any) -> list[Floats]:
            return [logsumexp(weigh(self.anchor).log_weights.reshape(len(runs), GROUPS, -1), axis=2)]

        groups = logsumexp(self.map(by_group)[0].reshape(*self.evaluation.weights.shape, GROUPS), axis=1)
        total = logsumexp(groups, axis=1)
        return -total, np.exp(groups - total[:, None]).std(axis=1, ddof=1) * math.sqrt(GROUPS)

    @cached_property
    def _points(self) -> tuple[Floats, Floats]:
        rng, size, count = np.random.default_rng(self.seed), self.centre.shape[1], self.draws // GROUPS
        points = (
            qmc.Sobol(size, rng=rng).random_base2((count - 1).bit_length())[:count] if size else np.empty((count, 0))
        )
        return points, rng.random((len(self.centre), GROUPS, 1, size))

    def _draw(self, runs: Ints) -> tuple[Floats, Floats]:
        points, offsets = self._points
        uniform = np.clip((points + offsets[runs]) % 1, 1e-12, 1 - 1e-12)
        centre, root, near = self.centre[runs, None], self.root[runs], round(len(points) * (1 - PRIOR_SHARE))
        own = centre[:, None] + LOGISTIC_SCALE * logit(uniform[:, :, :near]) @ root[:, None]
        latents = np.concatenate([own, ndtri(uniform[:, :, near:]) @ self.anchor.factor.T], axis=2)
        latents = latents.reshape(len(runs), self.draws, uniform.shape[-1])
        scaled = np.abs((latents - centre) @ np.linalg.inv(root)) / LOGISTIC_SCALE
        log_own = -(scaled + 2 * np.log1p(np.exp(-scaled)) + math.log(LOGISTIC_SCALE)).sum(axis=2)
        log_own += math.log(1 - PRIOR_SHARE) - np.linalg.slogdet(root)[1][:, None]
        return latents, np.logaddexp(log_own, math.log(PRIOR_SHARE) + _log_prior(self.anchor, latents))

    def _adapt(self, runs: Ints, weighed: Weighed) -> tuple[Floats, Floats]:
        shares, centre, root = weighed.shares, self.centre[runs], self.root[runs]
        # Few effective draws leave the mode's own moments in charge.
        trust = np.nan_to_num(1 / (1 + 3 * (centre.shape[1] + 2) * (shares**2).sum(axis=1)) * shares.sum(axis=1))
        mean = centre + trust[:, None] * ((shares[:, None] @ weighed.latents)[:, 0] - centre)
        gaps = weighed.latents - mean[:, None]
        covariance = (
            trust[:, None, None] * (gaps.mT * shares[:, None]) @ gaps + (1 - trust[:, None, None]) * root.mT @ root
        )
        return mean, np.linalg.inv(whitening(covariance)).mT


def _log_prior(population: Population, latents: Floats) -> Floats:
    squares = ((latents @ population.precision) * latents).sum(axis=-1)
    return -(squares + latents.shape[-1] * LOG_2PI) / 2 - log_determinant(population.factor)


class SampledEvaluation:
    """Stands in for an `Evaluation`, at an `offset` from where the draws were made."""

    has_kinks = False  # the average over draws smooths them

    def __init__(self, sampler: Sampler, position: Position, offset: Floats) -> None:
        self.sampler, self.position, self.offset = sampler, position, offset
        self.is_settled = sampler.evaluation.is_settled

        def work(runs: Ints, weigh: Any) -> tuple[Floats, ...]:
            weighed = weigh(position.population, self._move(runs, offset), records=True)
            return weighed.loss, self._run_scores(runs, weighed, position), (weighed.shares**2).sum(axis=1)

        run_losses, run_scores, squares = sampler.map(work)
        self.losses, weights = mix(run_losses, len(self.is_settled))
        self._scores = average(weights, run_scores)
        self.effective_draws = 1 / average(weights**2, squares)[:, 0]

    def scores(self, position: Position) -> Floats:
        return self._scores

    def moved(self, position: Position, shift: Floats) -> "SampledEvaluation":
        return SampledEvaluation(self.sampler, position, self.offset + shift)

    def searched(self) -> "SampledEvaluation":
        return self

    def nearby_gradients(self, positions: list[Position], shifts: Floats) -> Floats:
        def work(runs: Ints, weigh: Any) -> list[Floats]:
            here, results = weigh(self.position.population, self._move(runs, self.offset), records=True), []
            for position, shift in zip(positions, shifts, strict=True):
                weighed = weigh(position.population, self._move(runs, self.offset + shift), here)
                results.append(np.column_stack([weighed.loss, self._run_scores(runs, weighed, position)]))
            return results

        count = len(self.losses)
        return np.array(
            [average(mix(found[:, 0], count)[1], found[:, 1:]).sum(axis=0) for found in self.sampler.map(work)]
        )

    def _move(self, runs: Ints, offset: Floats) -> Floats:
        return (self.sampler.evaluation.drift[runs] @ offset)[:, None]

    def _run_scores(self, runs: Ints, weighed: Weighed, position: Position) -> Floats:
        solution, shares, population = weighed.solution, weighed.shares, position.population
        pulled = solution.pull_back(readouts.likelihood, np.ones((1, shares.size, 1)))[0]
        pulled = (pulled + cluster_slopes(solution.batch, solution.inputs, solution.weights)).reshape(*shares.shape, -1)
        of_inputs = (shares[:, None] @ np.where(shares[..., None] > 0, pulled, 0))[:, 0]
        weighted = weighed.latents.mT * shares[:, None]
        prior_pull = (weighted.sum(axis=2)[:, None] @ population.precision)[:, 0]
        return chain_scores(
            position, of_inputs, prior_pull, weighted @ weighed.latents, self.sampler.evaluation.drift[runs]
        )
