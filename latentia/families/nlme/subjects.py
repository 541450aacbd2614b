"""The verbs that speak of the subjects in a table: `score`, `encode` and `predict`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from latentia.errors import InputError
from latentia.families.base import Result
from latentia.families.nlme import results
from latentia.families.nlme.estimation import approximation_for
from latentia.families.nlme.forecast import prediction_limits
from latentia.families.nlme.individuals import (
    Individuals,
    evaluate,
    objective_constants,
)
from latentia.families.nlme.likelihoods import subject_likelihoods, subject_warnings
from latentia.families.nlme.neural.ranges import Ranges, extrapolated
from latentia.families.nlme.screening import split_outputs
from latentia.families.options import EncodeOptions, PredictOptions, ScoreOptions
from latentia.inference.parameters import Population
from latentia.language.filters import matching_rows
from latentia.runtime import Runtime
from latentia.solver.design import Design
from latentia.solver.readouts import Variables

DEFAULT_DRAWS = 2048


def score(design: Design, population: Population, method: str, options: ScoreOptions, runtime: Runtime) -> Result:
    if options.draws and method != "importance":
        raise InputError('`draws` applies to importance sampling. Add `"method": "importance"`.')
    kept = results.copied_by_subject(design, options.keep)
    modes = evaluate(design, population, approximation_for(method, design), runtime)
    found = subject_likelihoods(modes, population, method, options.draws or DEFAULT_DRAWS, options.drawn_seed)
    losses, sampling = found.losses, {} if found.errors is None else {"monte_carlo_error": found.errors}
    own = {"ID": design.events.ids, "log_likelihood": 0.0 - losses, "ofv": 2 * losses - objective_constants(design)}
    return Result(results.table_of(own | sampling, kept), {"method": method} | _facts(design, found.warnings))


def encode(individuals: Individuals, options: EncodeOptions) -> Result:
    design, method = individuals.design, "variational" if options.method == "variational" else "exact"
    ids: dict[str, Any] = {"ID": design.events.ids}
    kept = results.copied_by_subject(design, options.keep)
    if method == "variational":
        from latentia.families.nlme.variational_subjects import encode_posteriors

        columns, warnings = encode_posteriors(individuals, options)
    else:
        columns, warnings = individuals.encoding(), subject_warnings(individuals.evaluation)
    if options.draws:
        each = np.repeat(np.arange(design.subject_count), options.draws)
        ids, kept = {"ID": np.array(design.events.ids)[each]}, {name: cells.take(each) for name, cells in kept.items()}
    embedding = [name for name in design.model.latents if name in columns]
    facts = {"method": method, "embedding": embedding} | _facts(design, warnings)
    return Result(results.table_of(ids | columns, kept), facts)


def predict(
    design: Design, infer: Callable[[Design], Individuals], ranges: Ranges, options: PredictOptions, runtime: Runtime
) -> Result:
    runtime.require_room_for(len(design.observations.row))
    variables, columns = split_outputs(design.model, options.outputs)
    if options.given is not None:
        samples = design.events.table.iloc[design.observations.row[design.observations.is_fitted]]
        is_given = design.observations.is_fitted.copy()
        is_given[is_given] = matching_rows(samples, options.given, "`given`")
        design = design.fitting_only(is_given)
    individuals, extra = infer(design), {}
    if variables:
        read = individuals.read(Variables(variables))
        extra = dict(zip(variables, read.T, strict=False))
    if options.interval:
        extra |= prediction_limits(individuals, variables, options.interval, options.drawn_seed)
    beyond: list[str] = []
    if ranges:
        extra["extrapolated"], beyond = extrapolated(individuals, ranges)
    facts = _facts(design, beyond + subject_warnings(individuals.evaluation))
    return Result(results.predicted(individuals, extra, columns + options.keep), facts)


def _facts(design: Design, warnings: list[str]) -> dict[str, Any]:
    return {"samples_used": int(design.observations.is_fitted.sum())} | ({"warnings": warnings} if warnings else {})
