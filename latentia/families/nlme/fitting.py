"""Fits a model to a table, and sums the fit up."""

import hashlib
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from latentia.families.nlme.dosing_checks import undosed_warning
from latentia.families.nlme.estimation import Estimation
from latentia.families.nlme.flip_flop import Kinetics
from latentia.families.nlme.individuals import Individuals, laplace_warning, objective_constants, unsettled_warning
from latentia.inference.importance import Sampler
from latentia.inference.marginal import Evaluation
from latentia.inference.optimiser import Optimum
from latentia.inference.parameters import Values
from latentia.inference.uncertainty import Uncertainty, estimate_uncertainty
from latentia.solver.design import Design

HIGH_SHRINKAGE = 0.3
HIGH_CONDITION_NUMBER = 1000
HIGH_MONTE_CARLO_ERROR = 0.5
FINAL_DRAWS = 4  # times those of the fit, and fresh, since the optimum flatters its own draws


@dataclass(frozen=True)
class Fit:
    values: Values
    summary: dict[str, Any]
    covariance: dict[str, Any]  # `names`, the `matrix` of their estimates, and whether any is `unidentifiable`


def fit(estimation: Estimation, start: Values, *, is_guess: bool = False) -> Fit:
    design, optimum = estimation.design, estimation.best(start, is_guess=is_guess)
    best, sampling = optimum.iterate, {}
    uncertainty = estimate_uncertainty(best, is_rough=optimum.is_rough)
    if estimation.method == "importance":
        evaluation = estimation.iterate_at(best.space, best.coordinates).evaluation
        draws = FINAL_DRAWS * estimation.draws
        losses, errors = Sampler.about(evaluation, best.position.population, draws, (estimation.seed,)).likelihood()
        sampling = {"monte_carlo_error": float(np.linalg.norm(errors))}
    else:
        # Near a kink the objective depends on the way there, so it is worked out afresh, just as `score` would.
        evaluation = (estimation.iterate_at(best.space, best.coordinates) if optimum.is_rough else best).evaluation
        losses = evaluation.plain_losses
    individuals = Individuals(evaluation, best.position.population)
    log_likelihood, estimated = -float(losses.sum()), len(best.space.names)
    samples = int(design.observations.is_fitted.sum())
    summary: dict[str, Any] = {
        "method": estimation.method,
        "converged": bool(optimum.converged and evaluation.is_settled.all()),
        "log_likelihood": log_likelihood,
        **sampling,
        "ofv": -2 * log_likelihood - float(objective_constants(design).sum()),
        "aic": 2 * estimated - 2 * log_likelihood,
        "bic": estimated * math.log(samples) - 2 * log_likelihood,
        "subjects": design.subject_count,
        "samples": samples,
        "samples_sha256": _fingerprint(design),
        "estimated_parameters": estimated,
        "parameters": describe(best.position.values, dict(zip(best.space.names, uncertainty.errors, strict=True))),
        "covariance_method": uncertainty.method,
        "condition_number": uncertainty.condition_number,
        "shrinkage": {"eta": individuals.latent_shrinkage(), "epsilon": individuals.residual_shrinkage()},
    }
    summary["warnings"] = _warnings(evaluation, optimum, uncertainty, summary)
    covariance = {"matrix": uncertainty.covariance.tolist(), "unidentifiable": bool(uncertainty.unidentifiable.any())}
    return Fit(best.position.values, summary, {"names": best.space.names} | covariance)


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


def _warnings(evaluation: Evaluation, optimum: Optimum, uncertainty: Uncertainty, summary: dict[str, Any]) -> list[str]:
    design = evaluation.marginal.design
    names = np.array(optimum.iterate.space.names)
    shrunk = [name for name, share in summary["shrinkage"]["eta"].items() if (share or 0) > HIGH_SHRINKAGE]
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
            summary.get("monte_carlo_error", 0) > HIGH_MONTE_CARLO_ERROR,
            f"The Monte Carlo error of the log-likelihood is above {HIGH_MONTE_CARLO_ERROR}. Raise `draws`.",
        ),
        (
            uncertainty.method == "hessian" and len(names),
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
    too_flat = laplace_warning(evaluation) if summary["method"] == "laplace" else None
    of_subjects = filter(None, (unsettled_warning(evaluation), undosed_warning(design), too_flat))
    return [*(message for applies, message in candidates if applies), *of_subjects]
