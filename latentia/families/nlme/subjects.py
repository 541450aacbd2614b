"""The verbs that speak of the subjects in a table: `score`, `encode` and `predict`."""

from collections.abc import Callable
from typing import Any

from latentia.errors import InputError
from latentia.families.base import Result
from latentia.families.nlme import results
from latentia.families.nlme.dosing_checks import undosed_warning
from latentia.families.nlme.estimation import approximation_for
from latentia.families.nlme.forecast import prediction_limits
from latentia.families.nlme.individuals import (
    Individuals,
    evaluate,
    laplace_warning,
    objective_constants,
    read_samples,
    unsettled_warning,
)
from latentia.families.nlme.screening import split_outputs
from latentia.families.options import EncodeOptions, PredictOptions, ScoreOptions
from latentia.inference.importance import Sampler
from latentia.inference.marginal import Evaluation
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
    evaluation = evaluate(design, population, approximation_for(method, design), runtime)
    losses, sampling = evaluation.plain_losses, {}
    facts = {"method": method} | _facts(evaluation)
    if method == "laplace" and (warning := laplace_warning(evaluation)):
        facts["warnings"] = [*facts.get("warnings", []), warning]
    if method == "importance":
        sampler = Sampler.about(evaluation, population, options.draws or DEFAULT_DRAWS, (options.drawn_seed,))
        losses, sampling["monte_carlo_error"] = sampler.likelihood()
    own = {"ID": design.events.ids, "log_likelihood": 0.0 - losses, "ofv": 2 * losses - objective_constants(design)}
    return Result(results.table_of(own | sampling, kept), facts)


def encode(individuals: Individuals, options: EncodeOptions) -> Result:
    design, columns = individuals.design, individuals.encoding()
    table = results.table_of({"ID": design.events.ids} | columns, results.copied_by_subject(design, options.keep))
    embedding = [name for name in design.model.latents if name in columns]
    return Result(table, {"method": "exact", "embedding": embedding} | _facts(individuals.evaluation))


def predict(
    design: Design, infer: Callable[[Design], Individuals], options: PredictOptions, runtime: Runtime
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
        read = read_samples(design, individuals.inputs, Variables(variables), runtime, with_tangents=True)
        extra = dict(zip(variables, read.T, strict=False))
    if options.interval:
        extra |= prediction_limits(individuals, variables, options.interval, options.drawn_seed)
    return Result(results.predicted(individuals, extra, columns + options.keep), _facts(individuals.evaluation))


def _facts(evaluation: Evaluation) -> dict[str, Any]:
    design = evaluation.marginal.design
    warnings = [warning for warning in (unsettled_warning(evaluation), undosed_warning(design)) if warning]
    return {"samples_used": int(design.observations.is_fitted.sum())} | ({"warnings": warnings} if warnings else {})
