"""The scales of a table, from which a library model takes its start values."""

import numpy as np
import pandas as pd

from latentia.arrays import Ints
from latentia.families.nlme.library import Entry
from latentia.inference.parameters import Values
from latentia.language.filters import evaluate_on
from latentia.language.parser import parse_expression
from latentia.solver.design import Design


def guess_start(entry: Entry, design: Design) -> Values:
    """A formula that the data leave undefined, or that breaks a bound, keeps the value in the text."""
    seen = design.observations
    found: dict[str, list[float]] = {}
    for index in range(len(design.model.responses)):
        own = _scales(design, np.flatnonzero(seen.is_fitted & (seen.response == index)))
        found |= {name + (f"_{index + 1}" if index else ""): [value] for name, value in own.items()}
    scales = pd.DataFrame(found).replace([np.inf, -np.inf], np.nan)
    guesses = {
        name: evaluate_on(scales, parse_expression(formula))[0] for name, formula in entry.start_formulas.items()
    }
    return {
        p.name: float(guesses[p.name])
        for p in design.model.parameters
        if p.lower < guesses.get(p.name, np.nan) < p.upper
    }


def _scales(design: Design, samples: Ints) -> dict[str, float]:
    """Of the median subject."""
    events, rows = design.events, design.observations.row[samples]
    time, last_dose, has_dose = design.timeline.rows[rows, :3].T
    exposure = design.timeline.rows[rows, 3] if design.model.numeric_covariates else np.nan
    values = design.observations.value[samples]
    frame = pd.DataFrame({"value": values, "since": time - last_dose * has_dose, "time": time, "exposure": exposure})
    by_subject = frame.groupby(events.subject[rows])
    peaks = frame.loc[by_subject["value"].idxmax()].set_axis(by_subject.size().index)
    lasts = frame.loc[by_subject["since"].idxmax()].set_axis(peaks.index)
    doses = pd.Series(events.amount).groupby(events.subject).max().reindex(peaks.index).replace(0, np.nan)
    baselines = by_subject["value"].first()
    gaps = frame["value"] - by_subject["value"].transform("first")
    with np.errstate(all="ignore"):
        falls = (lasts["since"] - peaks["since"]) / np.log(
            peaks["value"] / lasts["value"].clip(lower=peaks["value"] / 1e3)
        )
    span, later = by_subject["time"].max().median(), frame["since"][frame["since"] > 0]
    return {
        "peak": peaks["value"].median(),
        "dose": peaks["value"].median() * (doses / peaks["value"]).median(),
        "peak_time": max(peaks["since"].median(), later.min()),
        "fall_time": falls[falls > 0].median() if (falls > 0).any() else later.max(),
        "span": span,
        "low": frame["value"][frame["value"] > 0].quantile(0.05),
        "baseline": baselines.median(),
        "change": gaps[gaps.abs().groupby(events.subject[rows]).idxmax()].median(),
        "spread": frame["value"].std(),
        "exposure": frame["exposure"][frame["exposure"] > 0].median(),
    }
