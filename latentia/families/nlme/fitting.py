"""Fits a model to a table, and sums the fit up."""

import math
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from latentia.errors import FitError
from latentia.families.nlme.individuals import Individuals, evaluate, objective_constants
from latentia.inference.objective import Iterate, prior_of
from latentia.inference.optimiser import Optimum, minimise
from latentia.inference.parameters import Space, Values
from latentia.inference.uncertainty import Uncertainty, estimate_uncertainty
from latentia.runtime import Runtime
from latentia.solver.design import Design

HIGH_SHRINKAGE = 0.3
HIGH_CONDITION_NUMBER = 1000


@dataclass(frozen=True)
class Fit:
    values: Values
    summary: dict[str, Any]
    covariance: dict[str, Any]  # `names`, and the `matrix` of their estimates


def optimise(design: Design, start: Values, method: str, runtime: Runtime) -> Optimum:
    space = Space(design.structure, design.model, start)
    position = space.at(space.start)
    first = Iterate(space, prior_of(design.model), position, evaluate(design, position.population, method, runtime))
    if not (np.isfinite(first.loss) and np.isfinite(first.gradient).all()):
        raise FitError("The objective has no finite gradient at the start values. Try others, nearer to the data.")
    constant, steps = objective_constants(design).sum(), count()

    def report(iterate: Iterate) -> None:
        runtime.report(stage="fitting", iteration=next(steps), objective=float(2 * iterate.loss - constant))

    report(first)
    with np.errstate(all="ignore"):
        return minimise(first, report)


def fit(design: Design, start: Values, method: str, runtime: Runtime) -> Fit:
    optimum = optimise(design, start, method, runtime)
    best = optimum.iterate
    uncertainty = estimate_uncertainty(best, sandwich=True)
    individuals = Individuals(best.evaluation, best.position.population)
    log_likelihood, estimated = -float(best.evaluation.losses.sum()), len(best.space.names)
    samples = int(design.observations.is_fitted.sum())
    summary = {
        "method": method,
        "converged": bool(optimum.converged and best.evaluation.is_settled.all()),
        "log_likelihood": log_likelihood,
        "ofv": float(individuals.scores()["ofv"].sum()),
        "aic": 2 * estimated - 2 * log_likelihood,
        "bic": estimated * math.log(samples) - 2 * log_likelihood,
        "subjects": design.subject_count,
        "samples": samples,
        "estimated_parameters": estimated,
        "parameters": describe(best.position.values, dict(zip(best.space.names, uncertainty.errors, strict=True))),
        "covariance_method": uncertainty.method,
        "condition_number": uncertainty.condition_number,
        "shrinkage": {"eta": individuals.latent_shrinkage(), "epsilon": individuals.residual_shrinkage()},
    }
    summary["warnings"] = _warnings(design, optimum, uncertainty, summary)
    return Fit(best.position.values, summary, {"names": best.space.names, "matrix": uncertainty.covariance.tolist()})


def describe(values: Values, errors: dict[str, float]) -> dict[str, Any]:
    def one(name: str, value: float) -> dict[str, Any]:
        error = float(errors[name]) if math.isfinite(errors.get(name, math.nan)) else None
        return {
            "estimate": value,
            "se": error,
            "rse": error / abs(value) if error and value else None,
            "fixed": name not in errors,
        }

    return {name: one(name, value) for name, value in values.items()}


def _warnings(design: Design, optimum: Optimum, uncertainty: Uncertainty, summary: dict[str, Any]) -> list[str]:
    names = np.array(optimum.iterate.space.names)
    unsettled = np.array(design.events.ids)[~optimum.iterate.evaluation.is_settled]
    shrunk = [name for name, share in summary["shrinkage"]["eta"].items() if (share or 0) > HIGH_SHRINKAGE]
    candidates = [
        (not optimum.converged, "The fit did not converge. Try other start values, or a simpler model."),
        (len(unsettled), f"The latents did not converge for subjects {', '.join(unsettled[:10])}."),
        (
            optimum.is_rough,
            "The objective has a kink or a jump at the estimates. No step from them gains anything, "
            "but the standard errors are rough: prefer a bootstrap.",
        ),
        (
            uncertainty.on_bound.any(),
            f"On a bound, and so without a standard error: {', '.join(names[uncertainty.on_bound])}. "
            "In a block of latents, the bound may be a correlation of 1 or -1. Fix or remove them.",
        ),
        (
            uncertainty.unidentifiable.any(),
            f"Not identifiable from these data: {', '.join(names[uncertainty.unidentifiable])}. "
            "Other values fit as well. Fix or remove one of them.",
        ),
        (
            uncertainty.method != "sandwich" and len(names),
            "There are too few subjects for the sandwich estimate, so the standard errors come from the Hessian.",
        ),
        (
            (summary["condition_number"] or 0) > HIGH_CONDITION_NUMBER,
            f"The condition number is above {HIGH_CONDITION_NUMBER}: some estimates are strongly correlated.",
        ),
        (
            shrunk,
            f"Shrinkage is above {HIGH_SHRINKAGE:.0%} for {', '.join(shrunk)}: their individual values say little.",
        ),
    ]
    return [message for applies, message in candidates if applies]
