"""`encode` with `method: "amortized"`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from latentia.arrays import Floats
from latentia.families.base import Artifact, Result
from latentia.families.nlme import results, subjects
from latentia.families.nlme.dosing_checks import undosed_warning
from latentia.families.nlme.encoder.checking import Checked
from latentia.families.nlme.encoder.designs import chosen
from latentia.families.nlme.encoder.stored import Encoder
from latentia.families.nlme.individuals import Individuals, unsettled_warning
from latentia.families.options import EncodeOptions
from latentia.inference.parameters import Population
from latentia.runtime import Runtime
from latentia.solver.design import Design

IndividualsOf = Callable[[Design], Individuals]

MANY_REFINED = 0.2
NO_ENCODER = 'The model has no encoder. Train one with POST /v1/models/{id}/encoder, or fit with `"encoder": true`.'
OTHER_VALUES = "The encoder was trained at other `values`. Make a model at these, and train an encoder for it."
UNTRUSTED = "The encoder missed too many modes of held-out subjects to be used, as when a lag gives them several."


def encode(
    encoder: Artifact | None,
    design: Design,
    population: Population,
    individuals_of: IndividualsOf,
    options: EncodeOptions,
    runtime: Runtime,
) -> Result:
    if encoder is None:
        return _exactly(individuals_of(design), options, NO_ENCODER)
    trained = Encoder.from_artifact(encoder)
    if options.values or not trained.trust.longest_step:
        return _exactly(individuals_of(design), options, OTHER_VALUES if options.values else UNTRUSTED)

    kept = results.copied_by_subject(design, options.keep)
    answers = trained.encode(design, population, runtime)
    columns, doubts = Guessed(design, answers.checked).encoding(), trained.trust.doubts(answers)
    is_refined, warnings = trained.trust.refuses(answers), [undosed_warning(design)]
    if is_refined.any():
        exact = individuals_of(chosen(design, np.flatnonzero(is_refined)))
        warnings.append(unsettled_warning(exact.evaluation))
        for name, values in exact.encoding().items():
            columns[name][is_refined] = values
    if is_refined.sum() > max(MANY_REFINED * design.subject_count, 10):
        warnings.append(f"{is_refined.mean():.0%} of the subjects needed the exact search. Train an encoder on them.")
    facts: dict[str, Any] = {
        "method": "amortized",
        "embedding": [name for name in design.model.latents if name in columns],
        "samples_used": int(design.observations.is_fitted.sum()),
        "refined": int(is_refined.sum()),
        "refined_as": {reason: int(flags.sum()) for reason, flags in doubts.items()},
    }
    if any(warnings):
        facts["warnings"] = [warning for warning in warnings if warning]
    return Result(results.table_of({"ID": design.events.ids} | columns, {"refined": is_refined}, kept), facts)


def _exactly(individuals: Individuals, options: EncodeOptions, reason: str) -> Result:
    result, count = subjects.encode(individuals, options), individuals.design.subject_count
    warnings = [*result.facts.get("warnings", []), f"Every subject was encoded exactly. {reason}"]
    table = results.table_of(dict(result.table), {"refined": np.ones(count, bool)})
    return replace(result, table=table, facts=result.facts | {"refined": count, "warnings": warnings})


class Guessed(Individuals):
    """Enough of `Individuals` to give the same columns."""

    def __init__(self, design: Design, checked: Checked) -> None:
        self.design, self.latents, self.cluster = design, checked.latents, checked.weights.argmax(axis=1)
        self.evaluation: Any = checked

    def _in_cluster(self, field: str) -> Floats:
        return getattr(self.evaluation, field)
