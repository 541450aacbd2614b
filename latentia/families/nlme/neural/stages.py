"""One stage of training, by the variational bound or by an approximation about the modes."""

import math
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from latentia.errors import FitError
from latentia.families.nlme.estimation import Estimation
from latentia.families.nlme.holdout import Judge
from latentia.inference.descent import descend
from latentia.inference.parameters import Position, Space

# The noise of the draws is far above this error of the solver's.
TRAINING_TOLERANCE = 3e-3
WARM_UP_RATE, FINAL_RATE = 0.03, 0.02
TRIES = 3
USUAL_PATIENCE = 0.4  # of a stage
STEPS_BETWEEN_VALIDATIONS = 5
LEVEL_STEPS, LEVEL_GAIN = 20, 0.1


@dataclass(frozen=True)
class Stage:
    position: Position
    curve: list[dict[str, float]]  # `loss` of the mean subject, with the prior, and any `validation_loss`
    is_level: bool  # it ended because there was nothing more to gain
    loss: float


def run_stage(estimation: Estimation, space: Space, steps: int, judge: Judge | None, *, is_final: bool) -> Stage:
    """It ends where the judge's loss was lowest."""
    if estimation.method == "variational":
        return _by_bound(estimation, space, steps, judge, is_final)
    return _by_modes(estimation, space, steps, judge)


def _by_bound(estimation: Estimation, space: Space, steps: int, judge: Judge | None, is_final: bool) -> Stage:
    from latentia.families.nlme.variational import schedule_for, train_variational

    design = replace(estimation.design, tolerance=TRAINING_TOLERANCE)
    usual = {"learning_rate": FINAL_RATE if is_final else WARM_UP_RATE, "anneal": is_final, "betas": (0.9, 0.99)}
    schedule = schedule_for(design, estimation.spec, usual, steps)
    schedule = replace(schedule, patience=schedule.patience or max(round(USUAL_PATIENCE * schedule.epochs), 10))
    for retries_left in reversed(range(1 if estimation.spec.learning_rate else TRIES)):
        try:
            coordinates, history = train_variational(
                design, space, schedule, estimation.seed, estimation.runtime, judge
            )
            break
        except FitError:
            # One step can make a neural ODE unstable.
            if not retries_left:
                raise
            schedule = replace(schedule, learning_rate=schedule.learning_rate / 3)
    last = history.curve[-math.ceil(len(history.curve) / 10) :]
    is_level = history.best_epoch < (1 - USUAL_PATIENCE / 2) * schedule.epochs
    return Stage(space.at(coordinates), history.curve, is_level, float(np.mean([point["loss"] for point in last])))


def _by_modes(estimation: Estimation, space: Space, steps: int, judge: Judge | None) -> Stage:
    """Each step sees all subjects, and so is an epoch."""
    spec, subjects = estimation.spec, estimation.design.subject_count
    steps = spec.epochs or steps
    patience = spec.patience or round(USUAL_PATIENCE * steps)
    current = estimation.iterate_at(space, space.start)
    if not np.isfinite(current.gradient).all():
        raise FitError("The objective has no finite gradient at the start values. Try others, or `variational`.")
    best, best_epoch, best_loss, curve = current.position, 0, judge(current.position) if judge else 0.0, []
    for epoch, current in enumerate(islice(descend(current), steps), 1):  # noqa: B020
        point = {"epoch": epoch, "loss": current.loss / subjects}
        if judge and (not epoch % STEPS_BETWEEN_VALIDATIONS or epoch == steps):
            point["validation_loss"] = judge(current.position)
        if not judge or point.get("validation_loss", math.inf) < best_loss:
            best, best_epoch, best_loss = current.position, epoch, point.get("validation_loss", 0.0)
        curve.append(point)
        estimation.runtime.report(stage="training", epochs=steps, **point)
        is_flat = epoch > LEVEL_STEPS and (curve[-LEVEL_STEPS]["loss"] - point["loss"]) * subjects < LEVEL_GAIN
        if is_flat or epoch - best_epoch > patience + STEPS_BETWEEN_VALIDATIONS:
            break
    return Stage(best, curve, len(curve) < steps, current.loss / subjects)
