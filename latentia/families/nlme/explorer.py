"""Where a dose explorer starts: what to plot, where doses go, and the doses and covariates of the training data."""

from typing import Any

import numpy as np
import pandas as pd

from latentia.checks.associations import is_grouping
from latentia.families.nlme.results import copied_by_subject
from latentia.language.expressions import Name, names_in
from latentia.language.model import CLOCKS, Definition
from latentia.solver.design import Design, bind

# Places for the sliders to start where the data show none.
DOSE, INTERVAL = 100.0, 24.0


def starting_point(model: Definition, training: pd.DataFrame | None) -> dict[str, Any]:
    design = None if training is None else bind(model, training)
    dosing = {"states": model.states, "dose": DOSE, "interval": INTERVAL, "duration": None}
    if design and (design.events.amount > 0).any():
        dosing = _usual_dosing(design)
    return {"variables": _variables(model), **dosing, "covariates": _covariates(model, design)}


def _variables(model: Definition) -> list[str]:
    """Those that change with time, led by what the responses measure."""
    names = [*(variable.name for variable in model.variables), *model.states]
    moving = [name for name in names if model.reads([Name(name)]) & {*model.states, *CLOCKS}] or names
    measured = [name.name for line in model.responses for name in names_in(line.draw.expressions[0])]
    return list(dict.fromkeys([*(name for name in measured if name in moving), *moving]))


def _usual_dosing(design: Design) -> dict[str, Any]:
    events, states = design.events, design.model.states
    is_given = events.amount > 0
    order = np.argsort(-np.bincount(design.dosed[is_given], minlength=len(states)), kind="stable")
    is_usual = is_given & (design.dosed == order[0])
    amounts, rates = events.amount[is_usual], events.rate[is_usual]
    gaps = pd.Series(events.time[is_usual]).groupby(events.subject[is_usual]).diff().to_numpy()
    # After single doses, the time for which subjects were followed: it is right in any unit.
    firsts = events.first_row[:-1]
    spans = np.maximum.reduceat(events.time, firsts) - np.minimum.reduceat(events.time, firsts)
    intervals = (times[times > 0] for times in (events.interval[is_usual], gaps, spans))
    interval = next((np.median(times) for times in intervals if len(times)), INTERVAL)
    is_infused = rates > 0
    return {
        "states": [states[at] for at in order],
        "dose": _rounded(np.median(amounts), 3),
        "interval": _rounded(interval, 3 if interval >= 100 else 2),
        "duration": _rounded(np.median(amounts[is_infused] / rates[is_infused]), 3)
        if is_infused.mean() > 0.5
        else None,
    }


def _rounded(value: Any, digits: int) -> float:
    return float(f"{value:.{digits}g}")


def _covariates(model: Definition, design: Design | None) -> list[dict[str, Any]]:
    """Without the elements of vectors, which mean nothing one at a time."""
    read = {*model.numeric_covariates, *dict(model.text_tests)}
    names = [covariate.name for covariate in model.covariates if covariate.name in read and not covariate.vector]
    if design:
        return [_described(name, pd.Series(cells)) for name, cells in copied_by_subject(design, names).items()]
    tested = {name: [text for own, text in model.text_tests if own == name] for name in names}
    unknown = dict.fromkeys(("min", "max", "median"))
    return [{"name": name} | ({"levels": texts} if texts else unknown) for name, texts in tested.items()]


def _described(name: str, cells: pd.Series) -> dict[str, Any]:
    if is_grouping(cells):
        return {"name": name, "levels": cells.value_counts().index.tolist()}
    return {"name": name, "min": cells.min(), "max": cells.max(), "median": cells.median()}
