"""Fits a model to a table, and sums the fit up."""

import hashlib
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from latentia.families.nlme.estimation import REFINING, Estimation
from latentia.families.nlme.flip_flop import Kinetics
from latentia.families.nlme.individuals import Individuals, objective_constants
from latentia.families.nlme.likelihoods import subject_likelihoods
from latentia.inference.marginal import Evaluation
from latentia.inference.optimiser import Optimum
from latentia.inference.parameters import Position, Values
from latentia.inference.uncertainty import Uncertainty, estimate_uncertainty
from latentia.solver.compiled import compiled
from latentia.solver.design import Design

HIGH_SHRINKAGE = 0.3
HIGH_CONDITION_NUMBER = 1000
HIGH_MONTE_CARLO_ERROR = 0.5
FINAL_DRAWS = 4  # times those of the fit, and fresh, since the optimum flatters its own draws


@dataclass(frozen=True)
class Fit:
    values: Values
    summary: dict[str, Any]
    covariance: dict[str, Any] | None  # `names`, the `matrix` of their estimates, and whether any is `unidentifiable`


def fit(estimation: Estimation, start: Values, *, is_guess: bool = False) -> Fit:
    optimum = estimation.best(start, is_guess=is_guess)
    best = optimum.iterate
    uncertainty = estimate_uncertainty(best, is_rough=optimum.is_rough)
    # Near a kink, or among the many modes of a moving dose, the objective depends on the way there. It is then worked
    # out afresh, just as `score` would.
    has_many_modes = compiled(estimation.design.structure, with_tangents=True).system.events_move
    modes = None if optimum.is_rough or has_many_modes or estimation.method in REFINING else best.evaluation
    found = likelihood_summary(estimation, best.position, modes)
    estimated, log_likelihood = len(best.space.names), found["log_likelihood"]
    summary: dict[str, Any] = found | {
        "converged": optimum.converged and found["converged"],
        "aic": 2 * estimated - 2 * log_likelihood,
        "bic": estimated * math.log(found["samples"]) - 2 * log_likelihood,
        "estimated_parameters": estimated,
        "parameters": describe(best.position.values, dict(zip(best.space.names, uncertainty.errors, strict=True))),
        "covariance_method": uncertainty.method,
        "condition_number": uncertainty.condition_number,
        "warnings": _warnings(estimation.design, optimum, uncertainty) + found["warnings"],
    }
    covariance = {"matrix": uncertainty.covariance.tolist(), "unidentifiable": bool(uncertainty.unidentifiable.any())}
    return Fit(best.position.values, summary, {"names": best.space.names} | covariance)


def likelihood_summary(estimation: Estimation, position: Position, modes: Evaluation | None = None) -> dict[str, Any]:
    """The part of a summary that needs no gradient. `converged` and `warnings` speak of the subjects alone."""
    design, method, population = estimation.design, estimation.method, position.population
    modes = modes or estimation.modes_at(population)
    found = subject_likelihoods(modes, population, method, FINAL_DRAWS * estimation.draws, estimation.seed)
    individuals, log_likelihood = Individuals(modes, population), -float(found.losses.sum())
    shrinkage = individuals.latent_shrinkage()
    shrunk = [name for name, share in shrinkage.items() if (share or 0) > HIGH_SHRINKAGE]
    sampling = {} if found.errors is None else {"monte_carlo_error": float(np.linalg.norm(found.errors))}
    candidates = [
        (
            sampling.get("monte_carlo_error", 0) > HIGH_MONTE_CARLO_ERROR,
            f"The Monte Carlo error of the log-likelihood is above {HIGH_MONTE_CARLO_ERROR}. Raise `draws`.",
        ),
        (
            shrunk,
            f"Shrinkage is above {HIGH_SHRINKAGE:.0%} for {', '.join(shrunk)}: their individual values say little.",
        ),
    ]
    return {
        "method": method,
        "converged": found.is_settled,
        "log_likelihood": log_likelihood,
        **sampling,
        "ofv": -2 * log_likelihood - float(objective_constants(design).sum()),
        "subjects": design.subject_count,
        "samples": int(design.observations.is_fitted.sum()),
        "samples_sha256": _fingerprint(design),
        "shrinkage": {"eta": shrinkage, "epsilon": individuals.residual_shrinkage()},
        "warnings": [message for applies, message in candidates if applies] + found.warnings,
    }


def is_smooth(summary: dict[str, Any]) -> bool:
    """Whether a fit by FOCEI or Laplace ended at an optimum with a sound Hessian, inside every bound."""
    free = [found for found in summary["parameters"].values() if not found["fixed"]]
    has_hessian = summary.get("covariance_method") == "sandwich" and summary["method"] not in REFINING
    return has_hessian and summary["converged"] and bool(free) and all(found["se"] for found in free)


def _fingerprint(design: Design) -> str:
    """Of the fitted samples, in any order. Likelihoods can be compared only where these are the same."""
    seen, events = design.observations, design.events
    names = sorted(events.ids)
    rank = np.searchsorted(names, events.ids)[design.sample_subject]
    samples = np.array([rank, events.time[seen.row], seen.value, seen.censored])[:, seen.is_fitted]
    return hashlib.sha256(repr(names).encode() + (samples[:, np.lexsort(samples)] + 0.0).tobytes()).hexdigest()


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


def _warnings(design: Design, optimum: Optimum, uncertainty: Uncertainty) -> list[str]:
    names = np.array(optimum.iterate.space.names)
    flipped = Kinetics(design, optimum.iterate.position.values).rates
    candidates = [
        (not optimum.converged, "The fit did not converge. Try other start values, or a simpler model."),
        (
            optimum.is_rough,
            "The objective has a kink or a jump at the estimates. No step from them gains anything, "
            "but other starts may end a little apart, and the standard errors are rough. Prefer `importance`.",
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
            uncertainty.unsupported.any(),
            f"Resting on one subject, or running off to infinity: {', '.join(names[uncertainty.unsupported])}. "
            "Their standard errors come from the Hessian. Remove them, or give them a prior.",
        ),
        (
            flipped,
            "Flip-flop kinetics: absorption ({:.3g}) is slower than elimination ({:.3g}), so the terminal slope shows "
            "absorption. Swapping them did not fit better, but only intravenous data can settle it.".format(
                *flipped or (0, 0)
            ),
        ),
        (
            uncertainty.method == "hessian" and len(names),
            "There are too few subjects for the sandwich estimate, so the standard errors come from the Hessian.",
        ),
        (
            (uncertainty.condition_number or 0) > HIGH_CONDITION_NUMBER,
            f"The condition number is above {HIGH_CONDITION_NUMBER}: some estimates are strongly correlated.",
        ),
    ]
    return [message for applies, message in candidates if applies]
