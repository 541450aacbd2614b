"""Refits a model to subjects drawn with replacement."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from latentia.arrays import Ints
from latentia.errors import DataError, FitError, InputError
from latentia.families.nlme.estimation import Estimation
from latentia.families.nlme.results import copied_by_subject
from latentia.inference.objective import Iterate
from latentia.inference.parameters import Space, Values
from latentia.inference.resampling import refit_nearby
from latentia.solver.design import Design, bind
from latentia.tables.columns import require_column
from latentia.tables.rows import row_at

ENOUGH_CONVERGED = 0.9
ENOUGH_SAMPLES = 200


def strata_of(design: Design, stratify: list[str]) -> list[Ints]:
    """The subjects of each stratum."""
    events = design.events
    for name in stratify:
        cells = events.table[require_column(events.table, name, "the bootstrap is stratified by it")]
        if (changes := cells.groupby(events.subject).nunique().to_numpy() > 1).any():
            message = f"it changes within subject {events.ids[changes.argmax()]}. Stratify by a column that does not."
            raise DataError(message, row_at(cells, events.first_row[changes.argmax()]), name)
    labels = pd.DataFrame(copied_by_subject(design, stratify), index=range(design.subject_count)).assign(**{"": 0})
    strata = list(labels.groupby(list(labels), dropna=False).indices.values())
    if max(map(len, strata)) < 2:
        raise DataError("Each stratum has one subject, so every sample would be the same. Use fewer strata.")
    return [np.asarray(stratum) for stratum in strata]


def refit_resamples(
    estimation: Estimation,
    numbers: range,
    stratify: list[str],
    smooth_optimum: Values | None,
    fit_whole: Callable[[Estimation], Any],
) -> list[dict[str, Any]]:
    """A resample is fitted from `smooth_optimum` where that plainly works, and otherwise as any table would be."""
    design, strata = estimation.design, strata_of(estimation.design, stratify)

    @cache
    def anchor() -> Iterate:
        assert smooth_optimum
        space = Space(design.structure, design.model, smooth_optimum)
        return estimation.iterate_at(space, space.start)

    def refit(number: int) -> dict[str, Any]:
        rng = np.random.default_rng([estimation.seed, number])
        subjects = np.concatenate([rng.choice(stratum, len(stratum)) for stratum in strata])
        try:
            if smooth_optimum and (position := refit_nearby(anchor(), subjects)):
                return {"converged": True, "values": position.values}
            best = fit_whole(estimation.on(bind(design.model, table_of(design, subjects))))
        except (InputError, FitError):
            return {"converged": False, "values": {}}
        return {"converged": best.converged, "values": best.position.values}

    with np.errstate(all="ignore"):
        return list(map(refit, numbers))


def table_of(design: Design, subjects: Ints) -> pd.DataFrame:
    events = design.rows_of(subjects)[0]
    return events.table.assign(**{require_column(events.table, "ID", "it names the subjects"): events.subject})


def report(estimates: Values, names: list[str], refits: list[dict[str, Any]]) -> dict[str, Any]:
    kept = pd.DataFrame([refit["values"] for refit in refits if refit["converged"]], columns=names)
    if len(kept) < 2:
        raise FitError(f"{len(kept)} of {len(refits)} refits converged. Simplify the model, or ask for more samples.")
    warnings = []
    if len(kept) < ENOUGH_CONVERGED * len(refits):
        warnings.append(f"Only {len(kept)} of {len(refits)} refits converged, so the intervals may be too narrow.")
    if len(kept) < ENOUGH_SAMPLES:
        warnings.append(f"With under {ENOUGH_SAMPLES} samples, the ends of the intervals are rough.")

    def summarise(name: str) -> dict[str, float]:
        lower, median, upper = kept[name].quantile([0.025, 0.5, 0.975])
        return {
            "estimate": estimates[name],
            "median": median,
            "se": float(kept[name].std()),
            "lower": lower,
            "upper": upper,
        }

    parameters = {name: summarise(name) for name in names}
    return {
        "samples": len(refits),
        "converged": len(kept),
        "parameters": parameters,
        "warnings": warnings,
        "refits": refits,
    }
