"""The dose rows of a table, checked against the model."""

import numpy as np
import pandas as pd

from latentia.arrays import Ints
from latentia.errors import DataError, ModelError
from latentia.language.model import Definition
from latentia.solver.system import MODELLED_DURATION, MODELLED_RATE
from latentia.tables.columns import find_column
from latentia.tables.events import Events
from latentia.tables.rows import row_at


def dosed_states(model: Definition, events: Events) -> Ints:
    """The state that each row doses, or -1. A model without states takes no doses, though they still set `tad`."""
    dosed = np.where(events.is_dose & bool(model.states), 0, -1)
    rows = np.flatnonzero(dosed == 0)
    if column := find_column(events.table, "CMT"):
        codes, labels = pd.factorize(events.table[column].iloc[rows])
        numbered = np.array([*(_state_number(model, label) for label in labels), 0])
        dosed[rows] = numbered[codes]
        if (unknown := dosed[rows] < 0).any():
            states = ", ".join(f"{number} = {name}" for number, name in enumerate(model.states, 1))
            message = f"the dose goes to {labels[codes[unknown.argmax()]]}, which is not a state. Use one of {states}."
            raise DataError(message, row_at(events.table, rows[unknown.argmax()]), column)
    _check_modelled_infusions(model, events, dosed)
    _refuse_unread_durations(model, events, dosed)
    return dosed


def _state_number(model: Definition, label: object) -> int:
    folded = [name.casefold() for name in model.states]
    if label in model.states:
        return model.states.index(str(label))
    if folded.count(str(label).casefold()) == 1:
        return folded.index(str(label).casefold())
    number = pd.to_numeric(str(label), errors="coerce")
    return max(int(number) - 1, 0) if number in range(len(folded) + 1) else -1


def _check_modelled_infusions(model: Definition, events: Events, dosed: Ints) -> None:
    column = find_column(events.table, "RATE")
    for key, code in (("rate", MODELLED_RATE), ("duration", MODELLED_DURATION)):
        rules = {model.states.index(rule.name): rule for rule in model.dose_rules if key in dict(rule.settings)}
        is_ruled = np.isin(dosed, list(rules))
        if (lacking := (events.rate == code) & (dosed >= 0) & ~is_ruled).any():
            state = model.states[dosed[lacking.argmax()]]
            message = f"{code} asks the model for the {key}, and it has none. Add `dose {state}: {key}=...`."
            raise DataError(message, row_at(events.table, lacking.argmax()), column)
        if column is None and is_ruled.any():
            message = f"`{key}` applies to doses with RATE {code}, and the table has no RATE column. Add one."
            raise ModelError(message, rules[dosed[is_ruled.argmax()]].line)


def _refuse_unread_durations(model: Definition, events: Events, dosed: Ints) -> None:
    """Other programs read these columns as the length of an infusion. NONMEM gives a bolus."""
    if find_column(events.table, "RATE"):
        return
    for name in sorted({"DUR", "TINF"} - {covariate.name.upper() for covariate in model.covariates}):
        column = find_column(events.table, name)
        if column and (timed := (dosed >= 0) & (pd.to_numeric(events.table[column], errors="coerce") > 0)).any():
            message = "only RATE makes a dose an infusion. Add a RATE column: AMT over the duration, or 0 for a bolus."
            raise DataError(message, row_at(events.table, timed.argmax()), column)
