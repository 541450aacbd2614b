"""Limits on a subject's predictions, from the posterior of its latents."""

from typing import Any

import numpy as np

from latentia.arrays import Floats, Ints
from latentia.families.nlme.individuals import Individuals
from latentia.families.nlme.screening import require_solved
from latentia.families.nlme.simulation import NOISE_STREAM, RESAMPLING_STREAM, draw_samples
from latentia.inference.importance import Sampler
from latentia.inference.shards import split
from latentia.solver import readouts
from latentia.solver.batch import Batch
from latentia.solver.solution import Solution
from latentia.solver.timeline import counting
from latentia.threads import in_threads

PROPOSALS, KEPT = 4096, 1000


def prediction_limits(
    individuals: Individuals, variables: tuple[str, ...], interval: float, seed: int
) -> dict[str, Floats]:
    """For `IPRED`, for a new measurement `DV`, and for each variable."""
    design, runtime = individuals.design, individuals.runtime
    inputs = _posterior_inputs(individuals, seed)

    def limits(subjects: Ints) -> Floats:
        runtime.raise_if_cancelled()
        batch = Batch(design, np.tile(subjects, KEPT), runtime, with_tangents=False)
        own = inputs[subjects].transpose(1, 0, 2).reshape(len(batch.subjects), -1).copy()
        solution = Solution(batch, own, weights=individuals.population.weights)
        require_solved(solution)
        drawn, outputs = draw_samples(solution, variables, np.random.default_rng([seed, NOISE_STREAM, subjects[0]]))
        columns = np.column_stack([solution.read(readouts.moments)[:, 0], drawn, outputs])
        levels = [(1 - interval) / 2, (1 + interval) / 2]
        return np.quantile(columns.reshape(KEPT, -1, columns.shape[1]), levels, axis=0, method="inverted_cdf")

    found = np.concatenate(in_threads(limits, split(design.subject_costs * KEPT, threads=1), runtime), axis=1)
    names = ("IPRED", "DV", *variables)
    return {
        f"{name}_{end}": found[side, :, k]
        for k, name in enumerate(names)
        for side, end in enumerate(("lower", "upper"))
    }


def _posterior_inputs(individuals: Individuals, seed: int) -> Floats:
    """[subjects, draws, inputs], by resampling importance draws, over all clusters at once."""
    population, clusters = individuals.population, individuals.design.model.cluster_count
    offset = np.random.default_rng([seed, RESAMPLING_STREAM]).random()

    def resample(runs: Ints, weigh: Any) -> list[Floats]:
        weighed, subjects = weigh(population), len(runs) // clusters
        log_weights = weighed.log_weights.reshape(subjects, -1)
        totals = np.exp(log_weights - log_weights.max(axis=1, keepdims=True)).cumsum(axis=1)
        copies = np.diff(np.floor(KEPT * (totals / totals[:, -1:]) + offset), axis=1, prepend=0).astype(np.int64)
        return [weighed.solution.inputs[counting(copies.ravel())[0]].reshape(subjects, KEPT, -1)]

    return Sampler.about(individuals.evaluation, population, PROPOSALS, (seed,)).map(resample)[0]
