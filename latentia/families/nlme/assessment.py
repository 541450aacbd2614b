"""How well a population model predicts subjects that it has not seen."""

from typing import Any

import numpy as np

from latentia.arrays import Floats
from latentia.families.nlme.individuals import Individuals, objective_constants
from latentia.families.nlme.likelihoods import subject_likelihoods
from latentia.families.nlme.simulation import Simulation
from latentia.families.nlme.subjects import DEFAULT_DRAWS

REPLICATES = 400
INTERVAL = (0.05, 0.95)


def assessment(individuals: Individuals, method: str, seed: int) -> dict[str, Any]:
    design, population, seen = individuals.design, individuals.population, individuals.design.observations
    found = subject_likelihoods(individuals.evaluation, population, method, DEFAULT_DRAWS, seed)
    covered = _covered(Simulation(design, [population], REPLICATES, seed, individuals.runtime))
    errors = {"PRED": individuals.typical_moments[:, 0] - seen.value, "IPRED": individuals.moments[:, 0] - seen.value}
    responses, warnings = {}, list(found.warnings)
    for index, label in enumerate(design.model.response_labels):
        own = seen.is_fitted & (seen.response == index)
        if (measured := own & (seen.censored == 0)).any():
            responses[label] = {"samples": int(measured.sum()), "coverage_90": float(covered[own].mean())} | {
                name: {"bias": float(error[measured].mean()), "rmse": float(np.sqrt(np.mean(error[measured] ** 2)))}
                for name, error in errors.items()
            }
    if seen.censored[seen.is_fitted].any():
        warnings.append("`bias` and `rmse` leave out the censored samples, so that even the true model shows a bias.")
    return {
        "method": method,
        "samples_used": int(seen.is_fitted.sum()),
        **({"warnings": warnings} if warnings else {}),
        "log_likelihood": float(0.0 - found.losses.sum()),
        "ofv": float((2 * found.losses - objective_constants(design)).sum()),
        "subjects": design.subject_count,
        "responses": responses,
    }


def _covered(simulation: Simulation) -> Floats:
    """For each sample, the share of its possible ranks among the draws that lie inside the interval.

    A censored or tied value has many ranks, and so the true model's mean is 0.9 for every kind of response.
    """
    seen = simulation.design.observations
    below, above, defined = np.zeros((3, len(seen.row)))
    for block in simulation.blocks():
        below += (block.values < seen.value).sum(axis=0)
        above += (block.values > seen.value).sum(axis=0)
        defined += (~np.isnan(block.values)).sum(axis=0)
    lowest = np.where(seen.censored == 1, 0, below) / (defined + 1)
    highest = 1 - np.where(seen.censored == -1, 0, above) / (defined + 1)
    return np.where(defined > 0, (highest.clip(*INTERVAL) - lowest.clip(*INTERVAL)) / (highest - lowest), 0)
