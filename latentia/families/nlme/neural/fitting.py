"""Fits the networks of a model jointly with its other parameters, and sums the fit up.

The scale of a state is known only once the networks have learned something, so short stages come first, and the scales
are measured again after each.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from latentia.families.nlme.estimation import Estimation
from latentia.families.nlme.fitting import Fit, describe, likelihood_summary
from latentia.families.nlme.holdout import Judge
from latentia.families.nlme.individuals import Individuals
from latentia.families.nlme.neural.ranges import fitted_ranges
from latentia.families.nlme.neural.scaling import input_scales
from latentia.families.nlme.neural.stages import Stage, run_stage
from latentia.families.nlme.neural.start import first_guess
from latentia.inference.curves import thinned
from latentia.inference.parameters import Population, Position, Space, Values
from latentia.inference.weights import Weights

WARM_UP_STAGES, WARM_UP_STEPS, FINAL_STEPS = 2, 70, 360
WARM_UP_SUBJECTS = 256
MOST_FINAL_STAGES = 6
LEVEL_GAIN = 0.05  # of a whole stage, for each sample: the noise falls by a twentieth


@dataclass(frozen=True)
class Trained:
    position: Position
    stages: list[Stage]
    converged: bool


def fit(estimation: Estimation, start: Values, judge: Judge | None) -> tuple[Fit, Weights]:
    trained = train(estimation, start, judge)
    position, model = trained.position, estimation.design.model
    modes = estimation.modes_at(position.population)
    found = likelihood_summary(estimation, position, modes)
    ranges = fitted_ranges(Individuals(modes, position.population))
    curve = [point for stage in trained.stages for point in stage.curve]
    curve = [point | {"epoch": epoch} for epoch, point in enumerate(curve, 1)]
    names = Space(estimation.design.structure, model, start).names
    still_falling = "The loss was still falling when training ended. Raise `epochs`, or use a simpler network."
    summary: dict[str, Any] = found | {
        "converged": trained.converged,
        # A weight under a prior is no whole degree of freedom.
        **dict.fromkeys(("aic", "bic", "covariance_method", "condition_number")),
        "estimated_parameters": len(position.coordinates),
        "parameters": describe(position.values, dict.fromkeys(names, math.nan)),
        "networks": {
            network.name: {"widths": list(network.widths), "activation": network.activation}
            | {"inputs": ranges[network.name]}
            for network in model.networks
        },
        "epochs": len(curve),
        "learning_curve": thinned(curve),
        "warnings": [still_falling] * (not trained.converged) + found["warnings"],
    }
    return Fit(position.values, summary, None), position.weights


def train(estimation: Estimation, start: Values, judge: Judge | None) -> Trained:
    design, runtime, stages = estimation.design, estimation.runtime, []
    # The user's `epochs` are those of the final stage.
    few = estimation.on_sample(WARM_UP_SUBJECTS, estimation.spec.model_copy(update={"epochs": None}))
    with np.errstate(all="ignore"):
        values, weights, gauge = first_guess(estimation, few, start)
        for _ in range(WARM_UP_STAGES):
            space = Space(few.design.structure, design.model, values, weights)
            stages.append(run_stage(few, space, WARM_UP_STEPS, judge, is_final=False))
            values, weights = stages[-1].position.values, stages[-1].position.weights
            population = Population.at(design.structure, values, weights)
            inputs, outputs = input_scales(design, population, runtime), gauge.output_scales(population, weights)
            weights = weights.rescaled(inputs, outputs)
    trained = finish(estimation, values, weights, judge)
    return replace(trained, stages=stages + trained.stages)


def finish(estimation: Estimation, values: Values, weights: Weights, judge: Judge | None = None) -> Trained:
    """Final stages, until one gains little."""
    design, stages = estimation.design, []
    level_gain = LEVEL_GAIN * design.observations.is_fitted.sum() / design.subject_count
    for _ in range(1 if estimation.spec.epochs else MOST_FINAL_STAGES):
        with np.errstate(all="ignore"):
            space = Space(design.structure, design.model, values, weights)
            stages.append(stage := run_stage(estimation, space, FINAL_STEPS, judge, is_final=True))
        values, weights = stage.position.values, stage.position.weights
        # The first steps only undo the jolt of a new optimiser.
        early = [point["loss"] for point in stage.curve[len(stage.curve) // 5 : len(stage.curve) // 3 + 1]]
        if converged := bool(stage.is_level or np.median(early) - stage.loss < level_gain):
            break
    return Trained(stage.position, stages, converged)
