"""Each subject's likelihood by any method, given the modes of the latents."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from latentia.arrays import Floats
from latentia.families.nlme.dosing_checks import undosed_warning
from latentia.families.nlme.individuals import laplace_warning, unsettled_warning
from latentia.inference.importance import Sampler
from latentia.inference.marginal import Evaluation
from latentia.inference.parameters import Population


@dataclass(frozen=True)
class Likelihoods:
    losses: Floats
    is_settled: bool
    warnings: list[str]
    errors: Floats | None = None  # from sampling


def subject_likelihoods(modes: Evaluation, population: Population, method: str, draws: int, seed: int) -> Likelihoods:
    """`draws` and `seed` serve importance sampling."""
    if method == "variational":
        from latentia.families.nlme.variational_subjects import Bounded

        bounded = Bounded(modes, population)
        return Likelihoods(bounded.losses, bool(bounded.is_settled.all()), subject_warnings(bounded))
    is_settled, warnings = bool(np.all(modes.is_settled)), subject_warnings(modes)
    if method == "importance":
        losses, errors = Sampler.about(modes, population, draws, (seed,)).likelihood()
        return Likelihoods(losses, is_settled, warnings, errors)
    if method == "laplace" and (too_flat := laplace_warning(modes)):
        warnings.append(too_flat)
    return Likelihoods(modes.plain_losses, is_settled, warnings)


def subject_warnings(evaluation: Any) -> list[str]:
    return list(filter(None, (unsettled_warning(evaluation), undosed_warning(evaluation.marginal.design))))
