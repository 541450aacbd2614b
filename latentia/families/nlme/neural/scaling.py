"""Scales for the inputs and outputs of networks, measured from the data, so that units change nothing."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from latentia.arrays import Floats
from latentia.families.nlme.pooled import some_subjects
from latentia.inference.parameters import Population
from latentia.inference.weights import Scale, Weights
from latentia.language.expressions import Name
from latentia.language.model import Definition
from latentia.runtime import Runtime
from latentia.solver import readouts
from latentia.solver.batch import Batch
from latentia.solver.design import Design

SUBJECTS = 500

LATENT_WIDENING = 2.5
OUTPUT_WIDENING = 1.5
TRIMMED = 0.025
# An output is nudged until it moves the predictions by about this share of what is unexplained.
NUDGED_SHARE, FIRST_NUDGE, MOST_NUDGES = 0.01, 1e-9, 9


def by_network(model: Definition, read: Floats) -> dict[str, Floats]:
    """From the readout `network_inputs` to each network's [calls, samples, inputs]."""
    ends = np.cumsum([len(call.arguments) for call in model.network_calls])
    calls = list(zip(model.network_calls, np.split(read, ends[:-1], axis=1), strict=True))
    return {name: np.array([own for call, own in calls if call.operation == name]) for name in model.layers}


def spread_latents(model: Definition, population: Population, count: int) -> tuple[Floats, Floats]:
    """Latents that cover their prior evenly, and clusters."""
    uniform = qmc.Halton(len(population.factor) + 1, rng=0).random(count)
    return ndtri(uniform[:, 1:]) @ population.factor.T, np.floor(uniform[:, 0] * model.cluster_count) + 1


def input_scales(design: Design, population: Population, runtime: Runtime) -> dict[str, Scale]:
    """The mean and standard deviation of each input over the samples, with latents spread as their prior is."""
    model, subjects = design.model, np.arange(SUBJECTS) * design.subject_count // SUBJECTS
    batch = Batch(design, subjects, runtime, with_tangents=False)
    solution = population.solve(batch, *spread_latents(model, population, SUBJECTS))
    scales = {}
    for name, calls in by_network(model, solution.read(readouts.network_inputs)).items():
        seen = np.ma.masked_invalid(np.concatenate(calls))
        # A few subjects whose states run away must not set the scale.
        low, high = np.quantile(seen.filled(np.ma.median(seen, axis=0)), [TRIMMED, 1 - TRIMMED], axis=0)
        seen = np.ma.where(low < high, seen.clip(low, high), seen)
        centre, spread = seen.mean(axis=0).filled(0), seen.std(axis=0).filled(0)
        spread = np.where(spread > 1e-6 * np.abs(centre), spread, np.where(centre == 0, 1, np.abs(centre)))
        scales[name] = Scale(centre, spread * _widening(model, name))
    return scales


def _widening(model: Definition, network: str) -> Floats:
    """Weights of size 1 then give the first layer a signal of about size 1, however many inputs it has.

    A whole embedding weighs as one input, or its elements would drown the others. Latents weigh less: a network that
    bends sharply in them gives subjects several modes.
    """
    vector_of = {covariate.name: covariate.vector for covariate in model.covariates}
    names = [argument.name if isinstance(argument, Name) else "" for argument in model.first_call(network).arguments]
    vectors = [vector_of.get(name) for name in names]
    sizes = np.array([vectors.count(vector) if vector else 1 for vector in vectors])
    return np.sqrt(sizes * np.sum(1 / sizes)) * np.where(np.isin(names, model.latents), LATENT_WIDENING, 1)


class Gauge:
    """An output's natural size is the shift that would move the typical predictions by as much as they miss the data.

    How much they miss is measured once, at the population given, in which the networks are constant.
    """

    def __init__(self, design: Design, population: Population, runtime: Runtime) -> None:
        self._batch = some_subjects(design, runtime)
        seen, places = design.observations, self._batch.sample_places()[1]
        responses = np.where(seen.is_fitted[places], seen.response[places], -1)
        self._groups = [responses == response for response in np.unique(responses[responses >= 0])]
        _, _, value, mean = population.solve_typical(self._batch).read(readouts.moments).T
        self._misses = np.array([_size(np.nan_to_num(value - mean, nan=value)[own]) or 1.0 for own in self._groups])

    def output_scales(self, population: Population, weights: Weights) -> dict[str, Scale]:
        """An output that moves no prediction, such as one for the noise, keeps its scale."""
        base = self._means(population)
        found = iter([self._natural_size(population, base, bias) for bias in weights.output_biases])
        return {
            name: scale._replace(spread=np.array([next(found) or before for before in scale.spread]))
            for name, scale in weights.outputs.items()
        }

    def _means(self, population: Population) -> Floats:
        return population.solve_typical(self._batch).read(readouts.moments)[:, 3]

    def _natural_size(self, population: Population, base: Floats, bias: int) -> float | None:
        nudge = FIRST_NUDGE
        for _ in range(MOST_NUDGES):
            nudged = population.weights.copy()
            nudged[bias] += nudge
            change = np.nan_to_num(self._means(replace(population, weights=nudged)) - base, posinf=0, neginf=0)
            share = max(_size(change[own]) / miss for own, miss in zip(self._groups, self._misses, strict=True))
            if abs(share / NUDGED_SHARE - 1) < 0.01:
                return OUTPUT_WIDENING * nudge / share
            nudge *= NUDGED_SHARE / max(share, 1e-4 * NUDGED_SHARE)
        return None


def _size(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))
