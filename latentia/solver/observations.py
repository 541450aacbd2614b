"""Which line of the model each sample belongs to, its value, and whether that is censored."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from latentia.arrays import Flags, Floats, Ints
from latentia.distributions.base import Censorable
from latentia.errors import DataError, ModelError
from latentia.language.expressions import Expression
from latentia.language.filters import evaluate_on
from latentia.language.model import Definition
from latentia.tables.columns import find_column, numbers
from latentia.tables.events import Events
from latentia.tables.frames import rows_of
from latentia.tables.rows import row_at


@dataclass(frozen=True)
class Observations:
    """One entry for each sample row and observed column, in the order of the events."""

    row: Ints  # position in the events
    column: Ints  # position in `Definition.observed_columns`
    response: Ints  # position in `Definition.responses`, or -1 for an ignored row that matches none
    value: Floats  # the limit, where it is censored
    censored: Ints
    limit: Floats  # the model's `lloq`, or NaN
    is_fitted: Flags


def read_observations(model: Definition, events: Events) -> Observations:
    rows = np.flatnonzero(events.is_sample)
    if not len(rows):
        raise DataError("The table has no samples. Add rows with EVID 0, or no AMT, at the times wanted.")
    samples, is_ignored = rows_of(events.table, rows), events.is_ignored[rows]
    if (bound := find_column(samples, "LIMIT")) and "LIMIT" not in map(str.upper, model.input_columns):
        message = "censoring to an interval is not supported. Remove the column to censor on one side alone."
        _refuse((events.censored[rows] != 0) & samples[bound].notna().to_numpy(), samples, bound, message)
    columns = model.observed_columns
    response = np.column_stack([_match(model, column, samples) for column in columns])
    value, limit = np.full((2, *response.shape), np.nan)
    censored = np.zeros(response.shape, np.int64)
    for k, column in enumerate(columns):
        value[:, k], censored[:, k], limit[:, k] = _read_column(
            model, column, samples, response[:, k], events.censored[rows], is_ignored
        )
    is_unmatched = (response < 0).all(axis=1)
    _refuse(
        (is_unmatched | ((response < 0) & ~np.isnan(value)).any(axis=1)) & ~is_ignored,
        samples,
        None,
        "the sample meets the `when` of no `observe` line. Add a line for it, or leave it out with `where`.",
    )
    keep = response >= 0
    keep[is_unmatched, 0] = True
    at, column_at = np.nonzero(keep)
    is_fitted = ~np.isnan(value[keep]) & ~is_ignored[at]
    return Observations(rows[at], column_at, response[keep], value[keep], censored[keep], limit[keep], is_fitted)


def _refuse(faulty: Flags, samples: pd.DataFrame, column: str | None, message: str) -> None:
    if faulty.any():
        raise DataError(message, row_at(samples, faulty.argmax()), column)


def _on_rows(samples: pd.DataFrame, expression: Expression, line: int) -> Floats:
    try:
        return evaluate_on(samples, expression)
    except ModelError as error:
        raise ModelError(error.reason, line) from None


def _match(model: Definition, column: str, samples: pd.DataFrame) -> Ints:
    matched = np.full(len(samples), -1)
    for index, response in enumerate(model.responses):
        if response.column != column:
            continue
        applies = np.ones(len(samples), bool)
        if response.when is not None:
            applies = np.abs(_on_rows(samples, response.when, response.line)) > 0
        if (twice := applies & (matched >= 0)).any():
            lines = f"{model.responses[matched[twice.argmax()]].line} and {response.line}"
            _refuse(twice, samples, column, f"model lines {lines} both observe it. Make each `when` exclude the other.")
        matched[applies] = index
    return matched


def _read_column(
    model: Definition, name: str, samples: pd.DataFrame, matched: Ints, censored: Ints, is_ignored: Flags
) -> tuple[Floats, Ints, Floats]:
    own = [(matched == index, response) for index, response in enumerate(model.responses) if response.column == name]
    limit, has_lloq = np.full(len(samples), np.nan), np.zeros(len(samples), bool)
    for rows, response in own:
        if response.lloq is not None:
            limit[rows], has_lloq[rows] = _on_rows(samples[rows], response.lloq, response.line), True
    flags = find_column(samples, "BLQ") or find_column(samples, "BQL")
    is_flagged = numbers(samples, flags) > 0 if flags else np.zeros(len(samples), bool)

    value = np.full(len(samples), np.nan)
    if column := find_column(samples, name):
        # Where a row is flagged or ignored, files hold anything, such as "<0.5".
        is_strict = ~is_ignored & ~(is_flagged & has_lloq)
        if is_strict.all():
            value = numbers(samples, column)
        else:
            value = pd.to_numeric(samples[column], errors="coerce").to_numpy(float, copy=True)
            value[is_strict] = numbers(samples[is_strict], column)

    is_used = (matched >= 0) & ~is_ignored
    if len(model.observed_columns) > 1:
        # One flag serves several columns, so it speaks only of those that can take it.
        is_flagged &= has_lloq | all(response.lloq is None for response in model.responses)
        _refuse(is_used & (censored != 0), samples, "CENS", "several columns are observed. Use `lloq=` in the model.")
    _refuse(
        is_used & is_flagged & ~has_lloq & (censored == 0),
        samples,
        flags,
        "the row is flagged as under the limit, but the model gives no limit. Add `lloq=` to its `observe` line, "
        "or leave such rows out with `where` or MDV.",
    )
    is_under = (is_flagged & has_lloq) | ((value < limit) & (censored == 0)) | ((censored == 1) & np.isnan(value))
    value, censored = np.where(is_under, limit, value), np.where(is_under, 1, censored)
    message = f"the sample is censored, but has no limit. Put the limit in {name}, or give `lloq=` in the model."
    _refuse(is_used & (censored != 0) & np.isnan(value), samples, flags if is_flagged.any() else "CENS", message)

    for rows, response in own:
        rows, draw = rows & ~is_ignored, response.draw
        if (faulty := rows & ~np.isnan(value) & ~draw.distribution.allows(value, draw.list_length)).any():
            message = f"{value[faulty.argmax()]:g} is impossible for the {draw.name} of model line {response.line}"
            _refuse(
                faulty, samples, column, f"{message}, which needs {draw.distribution.support}. Correct it or set MDV."
            )
        if not isinstance(draw.distribution, Censorable):
            _refuse(rows & (censored != 0), samples, "CENS", f"a {draw.name} response cannot be censored. Set it to 0.")
        if response.when is None and len(model.observed_columns) == 1:
            _refuse_pooling(samples, rows, response.line)
    return value, censored, limit


def _refuse_pooling(samples: pd.DataFrame, rows: Flags, line: int) -> None:
    for name in ("DVID", "CMT"):
        if (column := find_column(samples, name)) is None:
            continue
        cells = samples[column]
        # CMT 0 is NONMEM's "the default compartment".
        known = cells[rows & cells.notna().to_numpy() & ((cells != 0).to_numpy(bool) | (name == "DVID"))]
        if len(levels := known.unique()) > 1:
            raise DataError(
                f"samples with {column} {levels[0]} and {levels[1]} would be pooled by model line {line}. "
                f"Give each its own `observe` line with `when {column} == ...`, or write `when 1` to pool them.",
                row_at(known, (known != levels[0]).argmax()),
                column,
            )
