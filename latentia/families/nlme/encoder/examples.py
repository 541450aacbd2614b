"""Subjects simulated from the model, for the encoder to learn from and to be judged on."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from latentia.arrays import Floats, Ints
from latentia.errors import InputError
from latentia.families.nlme.encoder.checking import Slopes, runs_of
from latentia.families.nlme.encoder.designs import chosen, varied
from latentia.families.nlme.encoder.features import Scales, sample_features
from latentia.families.nlme.encoder.layout import Examples
from latentia.families.nlme.individuals import cluster_shares
from latentia.families.nlme.simulation import draw_samples
from latentia.inference.conditional import cluster_loss
from latentia.inference.marginal import mix
from latentia.inference.modes import find_modes
from latentia.inference.parameters import Population
from latentia.inference.shards import split
from latentia.runtime import Runtime
from latentia.solver import readouts
from latentia.solver.batch import Batch
from latentia.solver.design import Design
from latentia.threads import in_threads

ROUGH_TOLERANCE = 1e-5
UNLIKELY_WEIGHT = 0.1  # of the error in a cluster that the subject is surely not in


class Simulated(NamedTuple):
    design: Design
    latents: Floats


def simulate(
    design: Design, subjects: Ints, population: Population, rng: np.random.Generator, runtime: Runtime, *, spread: float
) -> Simulated:
    """New subjects on varied copies of these ones' designs. Those that the model cannot solve are left out."""
    design = varied(design, subjects, rng)
    batch, seen = Batch(design, np.arange(len(subjects)), runtime, with_tangents=False), design.observations
    latents = spread * rng.standard_normal((len(subjects), len(population.factor))) @ population.factor.T
    shares = cluster_shares(batch, population.typical_inputs(len(subjects)), population.weights)
    clusters = 1.0 + (rng.random((len(subjects), 1)) > shares.cumsum(axis=1)[:, :-1]).sum(axis=1)
    drawn = draw_samples(population.solve(batch, latents, clusters), (), rng)[0]

    lower, upper = _limits(design)
    censored = (drawn < lower).astype(np.int64) - (drawn > upper)
    seen = replace(seen, value=drawn.clip(lower, upper), censored=censored)
    structure = replace(design.structure, censored=bool(censored[seen.is_fitted].any()))
    design = replace(design, observations=seen, structure=structure)

    batch = Batch(design, batch.subjects, runtime, with_tangents=False)
    losses = [population.solve(batch, at, clusters).total(readouts.likelihood)[:, 0] for at in (latents, 0 * latents)]
    if not len(sound := np.flatnonzero(np.isfinite(losses).all(axis=0))):
        raise InputError("No subject simulated on these data has a likelihood. Run `encode` on them to see why.")
    return Simulated(design if len(sound) == len(subjects) else chosen(design, sound), latents[sound])


def examples_of(simulated: Simulated, population: Population, scales: Scales, runtime: Runtime) -> Examples:
    """A search from the true latents finds the modes in a few steps."""
    design, count = replace(simulated.design, tolerance=ROUGH_TOLERANCE), simulated.design.model.cluster_count

    def solve(subjects: Ints) -> tuple[Floats, Floats]:
        batch, clusters = runs_of(design, subjects, runtime)
        modes = find_modes(batch, population, clusters, simulated.latents[batch.subjects]).latents
        slopes = Slopes.at(population.solve(batch, modes, clusters), population, modes)
        prior_loss = cluster_loss(batch, population.inputs(modes, clusters), population.weights)
        weights = mix(slopes.loss + prior_loss, len(subjects))[1]
        whitened = population.factor.T @ slopes.information @ population.factor
        is_sound = np.isfinite(slopes.loss)[:, None, None]
        factors = np.linalg.cholesky(np.where(is_sound, whitened, 0) + 1e-6 * np.eye(modes.shape[1])).mT
        metrics = factors * np.maximum(np.nan_to_num(weights), UNLIKELY_WEIGHT).reshape(-1, 1, 1) ** 0.5
        return np.linalg.solve(population.factor, np.nan_to_num(modes).T).T, metrics

    parts = in_threads(solve, split(design.subject_costs * count, runtime.threads), runtime)
    modes, metrics = (np.concatenate(part).reshape(-1, count, *part[0].shape[1:]) for part in zip(*parts, strict=True))
    features, counts = sample_features(design, scales, np.arange(design.subject_count))
    return Examples(features.T, counts, modes, metrics)


def _limits(design: Design) -> tuple[Floats, Floats]:
    """The model's `lloq`, or else the usual limit of the response's censored rows."""
    seen = design.observations
    lower, upper = np.where(np.isnan(seen.limit), -np.inf, seen.limit), np.full(len(seen.row), np.inf)
    for response in range(len(design.model.responses)):
        for side, limits in ((1, lower), (-1, upper)):
            own = (seen.response == response) & np.isinf(limits)
            if len(given := seen.value[own & seen.is_fitted & (seen.censored == side)]):
                limits[own] = np.median(given)
    return lower, upper
