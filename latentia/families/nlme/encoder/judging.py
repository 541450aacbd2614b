"""How far an encoder's answers are from the exact ones, and so how far it is trusted."""

from dataclasses import replace
from typing import Any

import numpy as np

from latentia.arrays import Floats
from latentia.families.nlme.encoder.stored import Encoder
from latentia.families.nlme.individuals import Individuals

# The longest step that is taken on trust, the solver's tolerance, and the share of subjects that is refined for its
# risk. The quickest come first.
CAUTIONS = (
    (0.8, 1e-4, 0.001),
    (0.6, 1e-4, 0.003),
    (0.5, 1e-5, 0.01),
    (0.3, 1e-6, 0.02),
    (0.3, 1e-6, 0.1),
    (0.2, 1e-6, 0.3),
    (0.1, 1e-6, 0.6),
)
# Errors in posterior standard deviations, and the share of the unrefined subjects that may exceed each.
ALLOWED = {0.15: 0.5, 0.5: 0.01, 1.0: 0.002}
USUAL_MISFIT, IMPROBABLE_SHARE = 3.5, 0.001


def calibrated(encoder: Encoder, exact: Individuals) -> Encoder:
    """With the least caution that leaves these simulated subjects near enough to their exact answers."""
    for step, tolerance, share in CAUTIONS:
        trial = replace(encoder, trust=replace(encoder.trust, longest_step=step, tolerance=tolerance))
        answers = trial.encode(exact.design, exact.population, exact.runtime)
        # The residuals of rare events and of heavy tails are far from normal.
        misfits = np.append(answers.checked.misfit[answers.checked.is_settled], 0)
        misfit = np.fmax(np.quantile(misfits, 1 - IMPROBABLE_SHARE, method="lower"), USUAL_MISFIT)
        risk = np.quantile(answers.risk, 1 - share)
        trust = replace(trial.trust, worst_misfit=float(misfit), worst_risk=float(risk))
        errors = _errors(answers.checked.latents, exact)[~trust.refuses(answers)]
        if len(errors) and all((errors > size).mean() <= allowed for size, allowed in ALLOWED.items()):
            return replace(encoder, trust=trust)
    return replace(encoder, trust=replace(encoder.trust, longest_step=0.0))


def accuracy(encoder: Encoder, exact: Individuals) -> dict[str, Any]:
    answers = encoder.encode(exact.design, exact.population, exact.runtime)
    checked, is_refined = answers.checked, encoder.trust.refuses(answers)
    spread_errors = np.abs(np.linalg.norm(checked.root, axis=1) / _spreads(exact) - 1).max(axis=1)
    return {
        "subjects": exact.design.subject_count,
        "refined_share": float(is_refined.mean()),
        "guess_error": _quantiles(_errors(checked.guess, exact)[answers.is_familiar]),
        "error": _quantiles(_errors(checked.latents, exact)[~is_refined]),
        "sd_error": _quantiles(spread_errors[~is_refined]),
    }


def _spreads(exact: Individuals) -> Floats:
    roots = exact.evaluation.of_runs("root")
    return np.linalg.norm(roots.reshape(*exact.evaluation.weights.shape, *roots.shape[1:]), axis=2)[
        np.arange(len(exact.cluster)), exact.cluster
    ]


def _errors(latents: Floats, exact: Individuals) -> Floats:
    """Of each subject's worst latent, in its posterior standard deviations."""
    return np.abs((latents - exact.latents) / _spreads(exact)).max(axis=1)


def _quantiles(errors: Floats) -> dict[str, float] | None:
    shares = {"median": 0.5, "p90": 0.9, "p99": 0.99, "worst": 1.0}
    return {name: float(np.quantile(errors, share)) for name, share in shares.items()} if len(errors) else None
