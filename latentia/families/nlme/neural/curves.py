"""What a network has learned: each output against one input, with the others held still."""

from typing import Any

import numpy as np
import pandas as pd

from latentia.arithmetic import ARRAYS
from latentia.arrays import Floats
from latentia.checks import diagnostic_charts as charts
from latentia.errors import InputError
from latentia.families.base import Result
from latentia.families.nlme.individuals import Individuals
from latentia.families.nlme.neural.ranges import Ranges
from latentia.families.nlme.neural.scaling import by_network
from latentia.families.options import NetworkCurvesOptions
from latentia.inference.weights import matrix
from latentia.language.activations import ACTIVATIONS
from latentia.language.expressions import suggestion
from latentia.language.model import Definition
from latentia.solver import readouts

POINTS = 50
SHOWN_SUBJECTS, MOST_PANELS = 30, 12


def network_curves(individuals: Individuals, ranges: Ranges, options: NetworkCurvesOptions) -> Result:
    """A subject's curve holds the other inputs, its latents among them, at that subject's medians."""
    design, model = individuals.design, individuals.design.model
    seen, curves = by_network(model, individuals.read(readouts.network_inputs)), []
    for name, k in _chosen_inputs(model, ranges, options):
        medians = pd.DataFrame(seen[name][0]).groupby(design.sample_subject).median()
        shown = medians.iloc[np.unique(np.linspace(0, len(medians) - 1, SHOWN_SUBJECTS).astype(int))]
        ids: list[Any] = [None, *np.array(design.events.ids)[shown.index]]
        x = np.linspace(ranges[name][k]["min"], ranges[name][k]["max"], POINTS)
        inputs = np.repeat(np.vstack([medians.median(), shown]), POINTS, axis=0)
        inputs[:, k] = np.tile(x, len(ids))
        labels = {"network": name, "input": ranges[name][k]["name"]}
        for output, y in enumerate(_run(model, individuals.population.weights, name, inputs).T, 1):
            own = {"output": output, "ID": np.repeat(ids, POINTS), "x": inputs[:, k], "y": y}
            curves.append(pd.DataFrame(labels | own))
    table = pd.concat(curves[:MOST_PANELS], ignore_index=True)
    cut = f"Only {MOST_PANELS} of {len(curves)} curves are given. Choose with `network` and `input`."
    return Result(table, {"warnings": [cut]} if len(curves) > MOST_PANELS else {}, charts.network_curves(table))


def _chosen_inputs(model: Definition, ranges: Ranges, options: NetworkCurvesOptions) -> list[tuple[str, int]]:
    """By default latents and the elements of vectors are left out, unless there is nothing else."""
    if options.network is not None and options.network not in ranges:
        hint = suggestion(options.network, ranges)
        raise InputError(f"The model has no network `{options.network[:80]}`.{hint} It has {', '.join(ranges)}.")
    networks = [name for name in ranges if options.network in (None, name)]
    labels = {(name, k): entry["name"] for name in networks for k, entry in enumerate(ranges[name])}
    if options.input is None:
        minor = {*model.latents, *(covariate.name for covariate in model.covariates if covariate.vector)}
        return [place for place, label in labels.items() if label not in minor] or list(labels)[: MOST_PANELS + 1]
    asked = options.input.replace(" ", "")
    if not (chosen := [place for place, label in labels.items() if label.replace(" ", "") == asked]):
        raise InputError(f"No network has an input `{asked[:80]}`. Use one of {', '.join(list(labels.values())[:20])}.")
    return chosen


def _run(model: Definition, weights: Floats, name: str, signal: Floats) -> Floats:
    for depth, layer in enumerate(model.layers[name]):
        signal = ACTIVATIONS[model.network(name).activation](ARRAYS, signal) if depth else signal
        signal = signal @ matrix(weights, layer)[:, :-1].T + matrix(weights, layer)[:, -1]
    return signal
