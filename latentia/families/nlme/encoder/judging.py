"""How far an encoder's answers are from the exact ones, and so how far it is trusted."""

from dataclasses import replace
from typing import Any

import numpy as np

from latentia.families.nlme.encoder.checking import Checked
from latentia.families.nlme.encoder.stored import Encoder
from latentia.families.nlme.individuals import Individuals
from latentia.solver.lanes import Floats

STEPS = (1.5, 1.0, 0.7, 0.5, 0.3, 0.1)  # that may be taken on trust, the quickest first
# Errors in posterior standard deviations, and the share of the unrefined subjects that may exceed each.
ALLOWED = {0.15: 0.5, 0.5: 0.01, 1.0: 0.002}
USUAL_MISFIT, IMPROBABLE_SHARE = 3.5, 0.001


def calibrated(encoder: Encoder, exact: Individuals) -> Encoder:
    """With the longest step that leaves these simulated subjects near enough to their exact answers."""
    for step in STEPS:
        trial = replace(encoder, trust=replace(encoder.trust, longest_step=step))
        checked = trial.encode(exact.design, exact.population, exact.runtime)
        # The residuals of rare events and of heavy tails are far from normal.
        usual = np.quantile(np.append(checked.misfit[checked.is_settled], 0), 1 - IMPROBABLE_SHARE, method="lower")
        trial = replace(trial, trust=replace(trial.trust, worst_misfit=float(np.fmax(usual, USUAL_MISFIT))))
        errors = _errors(checked.latents, exact)[~_is_refined(trial, checked)]
        if len(errors) and all((errors > size).mean() <= share for size, share in ALLOWED.items()):
            return trial
    return replace(encoder, trust=replace(encoder.trust, longest_step=0.0))


def accuracy(encoder: Encoder, exact: Individuals) -> dict[str, Any]:
    checked = encoder.encode(exact.design, exact.population, exact.runtime)
    is_refined = _is_refined(encoder, checked) | (not encoder.trust.longest_step)
    spread_errors = np.abs(np.linalg.norm(checked.root, axis=1) / _spreads(exact) - 1).max(axis=1)
    return {
        "subjects": exact.design.subject_count,
        "refined_share": float(is_refined.mean()),
        "guess_error": _quantiles(_errors(checked.guess, exact)[checked.is_familiar]),
        "error": _quantiles(_errors(checked.latents, exact)[~is_refined]),
        "sd_error": _quantiles(spread_errors[~is_refined]),
    }


def _is_refined(encoder: Encoder, checked: Checked) -> Any:
    return np.any(list(encoder.doubts(checked).values()), axis=0)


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
