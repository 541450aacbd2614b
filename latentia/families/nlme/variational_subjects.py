"""Each subject's variational posterior: its bound, its moments, and draws from it."""

from typing import Any

import numpy as np
from scipy.stats import qmc

from latentia.arrays import Flags, Floats, Ints
from latentia.errors import DataError
from latentia.families.nlme.individuals import Individuals
from latentia.families.nlme.likelihoods import subject_warnings
from latentia.families.options import EncodeOptions
from latentia.inference.bound import MOST_STEPS, Bound
from latentia.inference.cubature import coarse_rule, fine_rule
from latentia.inference.marginal import Evaluation, mix
from latentia.inference.parameters import Population
from latentia.inference.posteriors import WHOLE_MASS, Climb, Posteriors, cholesky
from latentia.inference.shards import split
from latentia.solver import readouts
from latentia.solver.batch import Batch
from latentia.tables.rows import row_at
from latentia.threads import in_threads

TOLERANCE = 1e-4
CHEAP_STEPS = 2
MOST_REDRAWS = 200
CUT_DRAWS, CUT_RUNS_AT_ONCE = 512, 256


class Bounded(Bound):
    """Stands in for the `Evaluation` of the modes from which it climbs."""

    def __init__(self, modes: Evaluation, population: Population) -> None:
        self.marginal, self.population = modes.marginal, population
        design, runtime = self.marginal.design, self.marginal.runtime
        size = len(population.factor)
        cheaply = Climb(design, coarse_rule(size, np.random.default_rng(0), turns=1), TOLERANCE, CHEAP_STEPS, runtime)
        start = Bound(cheaply, population, Posteriors.about_modes(modes)).posteriors
        super().__init__(Climb(design, fine_rule(size), TOLERANCE, MOST_STEPS, runtime), population, start)
        self.moments = Posteriors.joined([self.posteriors])
        cut = np.flatnonzero((self.masses < WHOLE_MASS) & (self.weights.ravel() > 0))
        with np.errstate(all="ignore"):
            for first in range(0, len(cut), CUT_RUNS_AT_ONCE):
                self._measure_cut(cut[first : first + CUT_RUNS_AT_ONCE])
            self.losses, self.weights = mix(self.run_losses, design.subject_count)
        self._require(np.flatnonzero(~np.isfinite(self.losses)))

    def of_runs(self, field: str) -> Floats:
        return {"latents": self.moments.mean, "root": self.moments.factor.mT}[field]

    def draw(self, subjects: Ints, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """A cluster, from 0, and latents for each. A draw at which the model fails is made again."""
        shares = self.weights.cumsum(axis=1)[subjects, :-1]
        clusters = (rng.random((len(subjects), 1)) > shares).sum(axis=1)
        runs, size = subjects * self.weights.shape[1] + clusters, len(self.population.factor)
        latents, rows = np.empty((len(runs), size)), np.arange(len(runs))
        for _ in range(MOST_REDRAWS):
            own = self.posteriors[runs[rows]]
            latents[rows] = own.mean + (own.factor @ rng.standard_normal((len(rows), size, 1)))[..., 0]
            if not len(rows := rows[~self._can_solve(subjects[rows], clusters[rows], latents[rows])]):
                break
        self._require(subjects[rows])
        return clusters, latents

    def _measure_cut(self, runs: Ints) -> None:
        """The rule's few draws tell only roughly what is left of a posterior that is cut off."""
        own, size = self.posteriors[runs], len(self.population.factor)
        latents = own.mean[:, None] + qmc.MultivariateNormalQMC(np.zeros(size), rng=0).random(CUT_DRAWS) @ own.factor.mT
        subjects, clusters = np.divmod(np.repeat(runs, CUT_DRAWS), self.weights.shape[1])
        is_kept = self._can_solve(subjects, clusters, latents.reshape(-1, size)).reshape(len(runs), 1, CUT_DRAWS)
        shares = is_kept / is_kept.sum(axis=2, keepdims=True)
        gaps = latents - (mean := shares @ latents)
        self.moments[runs] = Posteriors(mean[:, 0], cholesky((gaps.mT * shares) @ gaps))
        self.run_losses[runs] += np.log(self.masses[runs] / is_kept.mean(axis=(1, 2)))

    def _can_solve(self, subjects: Ints, clusters: Ints, latents: Floats) -> Flags:
        design, runtime = self.marginal.design, self.marginal.runtime

        def solve(rows: Ints) -> Flags:
            batch = Batch(design, subjects[rows], runtime, with_tangents=False)
            solution = self.population.solve(batch, latents[rows], clusters[rows] + 1.0)
            return np.isfinite(solution.total(readouts.likelihood)[:, 0])

        return np.concatenate(in_threads(solve, split(design.subject_costs[subjects], runtime.threads), runtime))

    def _require(self, failed: Ints) -> None:
        if len(failed):
            events = self.marginal.design.events
            raise DataError(
                f"the model fails nearly everywhere in the variational posterior of subject {events.ids[failed[0]]}. "
                "Check how far the latents can move its parameters, or use another method.",
                row_at(events.table, events.first_row[failed[0]]),
            )


def encode_posteriors(individuals: Individuals, options: EncodeOptions) -> tuple[dict[str, Any], list[str]]:
    """The columns, with a row for each subject or for each of its draws, and the warnings."""
    design, population = individuals.design, individuals.population
    individuals.runtime.require_room_for(design.subject_count * (options.draws or 1))
    bounded: Any = Bounded(individuals.evaluation, population)
    columns = Individuals(bounded, population).encoding()
    if options.draws:
        subjects, number = np.divmod(np.arange(design.subject_count * options.draws), options.draws)
        clusters, latents = bounded.draw(subjects, np.random.default_rng(options.drawn_seed))
        # The means come first, and are empty for an occasion that a subject does not have.
        means = zip(columns.items(), latents.T, strict=False)
        columns = {"draw": number + 1} | {name: drawn + 0 * mean[subjects] for (name, mean), drawn in means}
        if cluster := design.model.cluster:
            columns[cluster.name] = clusters + 1
    return columns, subject_warnings(bounded)
