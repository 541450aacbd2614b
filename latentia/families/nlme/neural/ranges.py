"""The inputs that each network met in its training data, and notice of predictions that leave them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from latentia.arrays import Flags, Floats, Ints
from latentia.families.nlme.individuals import Individuals
from latentia.families.nlme.neural.scaling import by_network, spread_latents
from latentia.families.options import SimulateOptions
from latentia.inference.parameters import Population
from latentia.inference.shards import split
from latentia.language.expressions import spell
from latentia.language.model import Definition
from latentia.runtime import Runtime
from latentia.solver import readouts
from latentia.solver.batch import Batch
from latentia.solver.design import Design
from latentia.solver.grid import FEWEST_IN_SEGMENT, on_grid, stretches
from latentia.solver.solution import Solution

Ranges = dict[str, list[dict[str, Any]]]  # by network: the `name`, `min` and `max` of each input
Visits = Iterator[tuple[Design, int, bool, dict[str, Floats]]]
MARGIN = 0.1  # of a range's width
LEAST_DRAWS = 200
NOTABLE_SHARE = 0.05  # of simulated subjects; a few always lie beyond those that were seen


def fitted_ranges(individuals: Individuals) -> Ranges:
    model = individuals.design.model
    ends: dict[str, list[Floats]] = {name: [] for name in model.layers}
    for _, _, _, seen in _own_visits(individuals):
        for name, inputs in seen.items():
            ends[name] += [np.nanmin(inputs, axis=(0, 1)), np.nanmax(inputs, axis=(0, 1))]
    return {
        name: [
            {"name": label, "min": float(np.nanmin(own)), "max": float(np.nanmax(own))}
            for label, own in zip(input_names(model, name), np.transpose(found), strict=True)
        ]
        for name, found in ends.items()
    }


def input_names(model: Definition, network: str) -> list[str]:
    return [spell(argument) for argument in model.first_call(network).arguments]


def extrapolated(individuals: Individuals, ranges: Ranges) -> tuple[Flags, list[str]]:
    """For each sample, whether a network is out of its range there or, if it feeds the states, has been before."""
    design = individuals.design
    flags, strayed = np.zeros(len(design.observations.row), bool), _Strays(design.model, ranges)
    row_stretch, sample_rows = stretches(design.events), design.observations.row
    since = np.full(row_stretch[-1] + 1, np.inf)
    for part, first, is_grid, seen in _own_visits(individuals):
        is_out = strayed.note(seen)
        if is_grid:
            rows, offset = part.observations.row[is_out], row_stretch[design.events.first_row[first]]
            np.minimum.at(since, offset + stretches(part.events)[rows], part.events.time[rows])
        else:
            flags[design.samples.first[first] :][: len(is_out)] = is_out
    flags |= design.events.time[sample_rows] >= since[row_stretch[sample_rows]]
    if not flags.any():
        return flags, []
    return flags, [strayed.warning(f"{flags.sum():,} of {len(flags):,} predictions, marked `extrapolated`,")]


def simulation_warnings(
    design: Design, population: Population, ranges: Ranges, options: SimulateOptions, runtime: Runtime
) -> list[str]:
    """From subjects drawn on the design, followed to their last row or to the end of the metrics' window."""
    until = options.metrics.window[1] if options.metrics else -np.inf
    strayed, count = _Strays(design.model, ranges), design.subject_count
    repeats = -(-LEAST_DRAWS // count)
    inputs = population.inputs(*spread_latents(design.model, population, count * repeats)).reshape(repeats, count, -1)
    is_out = np.zeros((repeats, count), bool)
    for part, first, _, seen in _visits(design, population, inputs, runtime, until):
        repeat, sample = np.nonzero(strayed.note(seen).reshape(repeats, -1))
        is_out[repeat, first + part.sample_subject[sample]] = True
    share = float(is_out.mean())
    return [strayed.warning(f"About {share:.0%} of the subjects")] if share > NOTABLE_SHARE or strayed.is_data else []


class _Strays:
    """Latents are left out, since their prior says how far they go."""

    def __init__(self, model: Definition, ranges: Ranges) -> None:
        self._model, self._ranges = model, ranges
        self._farthest: dict[tuple[str, int], tuple[float, float]] = {}
        self.is_data = False  # a covariate strayed, which is no matter of chance

    def note(self, seen: dict[str, Floats]) -> Any:
        is_out = False
        for name, inputs in seen.items():
            low, high = (np.array([entry[end] for entry in self._ranges[name]]) for end in ("min", "max"))
            width = np.maximum(high - low, 1e-9 * np.abs(high) + 1e-300)
            excess = np.nan_to_num(np.maximum(low - inputs, inputs - high) / width) - self._margins(name)
            for k in np.flatnonzero((excess > 0).any(axis=(0, 1))).tolist():
                worst = float(excess[..., k].max()), float(inputs[..., k].flat[excess[..., k].argmax()])
                self._farthest[name, k] = max(worst, self._farthest.get((name, k), worst))
                self.is_data |= self._ranges[name][k]["name"] in self._model.numeric_covariates
            is_out = is_out | (excess > 0).any(axis=(0, 2))
        return is_out

    def warning(self, subject: str) -> str:
        cases = [
            "{name} of `{0}` reaches {1:.4g}, and was {min:.4g} to {max:.4g}".format(net, value, **self._ranges[net][k])
            for (net, k), (_, value) in sorted(self._farthest.items(), key=lambda item: -item[1][0])[:3]
        ]
        return (
            f"{subject} take a network beyond its training data, where it can be far wrong: {'; '.join(cases)}. "
            "Do not rely on them without data there."
        )

    def _margins(self, network: str) -> Floats:
        """Of a vector's many elements, some always pass their own range a little."""
        names = [entry["name"] for entry in self._ranges[network]]
        in_vectors = {covariate.name for covariate in self._model.covariates if covariate.vector}
        return np.array(
            [np.inf if n in self._model.latents else 5 * MARGIN if n in in_vectors else MARGIN for n in names]
        )


def _own_visits(individuals: Individuals) -> Visits:
    return _visits(individuals.design, individuals.population, individuals.inputs[None], individuals.runtime)


def _visits(design: Design, population: Population, inputs: Floats, runtime: Runtime, until: float = -np.inf) -> Visits:
    """Parts of the design, each with its first subject, whether it is a grid, and the networks' inputs on it.

    `inputs` is [repeats, subjects, inputs], and each repeat has all of a part's samples. A network that feeds the
    states also works between the samples, as at the peak after a dose.
    """
    model = design.model
    moves = model.feeds_states or until > -np.inf
    groups = split(design.subject_costs * len(inputs) * (FEWEST_IN_SEGMENT if moves else 1), threads=1)

    def read(part: Design, subjects: Ints) -> dict[str, Floats]:
        batch = Batch(part, np.tile(np.arange(len(subjects)), len(inputs)), runtime, with_tangents=False)
        solution = Solution(batch, np.concatenate(inputs[:, subjects]), weights=population.weights)
        return by_network(model, solution.read(readouts.network_inputs))

    for subjects in groups:
        part = design.part(subjects) if len(groups) > 1 else design
        if len(part.observations.row):
            yield part, int(subjects[0]), False, read(part, subjects)
        first = np.flatnonzero(np.diff(stretches(part.events), prepend=-1))
        starts, ends = part.events.time[first], np.maximum(np.maximum.reduceat(part.events.time, first), until)
        if moves and (ends > starts).any():
            grid = on_grid(part, starts, ends, FEWEST_IN_SEGMENT, [0])
            yield grid, int(subjects[0]), True, read(grid, subjects)
