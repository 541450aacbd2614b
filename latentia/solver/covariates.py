"""The covariates and occasions of a table, as numbers on every row and between rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from latentia.arrays import Flags, Floats, Ints
from latentia.errors import DataError
from latentia.language.filters import equals_text
from latentia.language.model import Definition
from latentia.tables.columns import find_column, numbers, require_column
from latentia.tables.events import Events
from latentia.tables.rows import row_at


@dataclass(frozen=True)
class Covariates:
    """Columns in the order of `Equations.row`."""

    names: list[str]
    on_row: Floats
    after_row: Floats  # until the next row
    slopes: Floats  # of the interpolated ones
    occasion_counts: Ints  # [subjects, occasion columns]


def read_covariates(model: Definition, events: Events) -> Covariates:
    table = events.table
    names = [*model.numeric_covariates, *(name for name, _ in model.text_tests), *model.occasion_columns]
    column = {name: require_column(table, name, "the model reads it") for name in names}
    raw = [_numbers(table, column[name]) for name in model.numeric_covariates]
    raw += [_text_test(table[column[name]], text) for name, text in model.text_tests]
    raw += [_occasions(table[column[name]], events) for name in model.occasion_columns]

    on_row = np.empty((len(table), len(names)))
    for k, (name, values) in enumerate(zip(names, raw, strict=True)):
        on_row[:, k] = _fill(values, model.carry_rules.get(name), column[name], events)
        if model.carry_rules.get(name) in (None, "locf") and name not in model.occasion_columns:
            _refuse_hindsight(model, name, column[name], np.isnan(values), events)
    following = np.minimum(np.arange(len(table)) + 1, events.first_row[1:][events.subject] - 1)
    looks_ahead = [model.carry_rules.get(name) == "nocb" for name in names]
    linear = on_row[:, [names.index(name) for name in model.interpolated]]
    gap = events.time[following] - events.time
    occasions = on_row[:, len(names) - len(model.occasion_columns) :].astype(np.int64)
    return Covariates(
        names=names,
        on_row=on_row,
        after_row=np.where(looks_ahead, on_row[following], on_row),
        slopes=(linear[following] - linear) / np.where(gap > 0, gap, np.inf)[:, None],
        occasion_counts=np.maximum.reduceat(occasions, events.first_row[:-1]) + 1,
    )


def _numbers(table: pd.DataFrame, column: str) -> Floats:
    cells = table[column]
    if cells.dtype == "str" and cells.notna().any() and pd.to_numeric(cells, errors="coerce").isna().all():
        message = (
            f'the model reads it as a number, but it holds text. Write `{column} == "{cells.dropna().iloc[0][:40]}"`.'
        )
        raise DataError(message, row_at(table, cells.notna().argmax()), column)
    return numbers(table, column)


def _text_test(cells: pd.Series, text: str) -> Floats:
    equal, missing = equals_text(cells, text), cells.isna().to_numpy()
    if pd.api.types.is_numeric_dtype(cells):
        if not missing.all() and np.isnan(pd.to_numeric(text, errors="coerce")):
            message = f'the model compares it with "{text}", but it holds numbers. Compare it with a number.'
            raise DataError(message, row_at(cells, missing.argmin()), str(cells.name))
    elif (nearly := (cells.str.casefold() == text.casefold()).to_numpy(bool) & ~equal).any():
        message = (
            f'"{cells.iloc[nearly.argmax()]}" differs from "{text}" in the model by letter case. Use one spelling.'
        )
        raise DataError(message, row_at(cells, nearly.argmax()), str(cells.name))
    return np.where(missing, np.nan, equal)


def _occasions(cells: pd.Series, events: Events) -> Floats:
    """Numbered from 0 within each subject, in order of first appearance."""
    codes = pd.factorize(cells)[0]
    known = codes >= 0
    pairs = pd.factorize(events.subject[known] * (codes.max() + 1) + codes[known])[0]
    numbered = np.full(len(cells), np.nan)
    numbered[known] = pairs - pairs[np.searchsorted(events.subject[known], events.subject[known])]
    return numbered


def _fill(values: Floats, rule: str | None, column: str, events: Events) -> Floats:
    rows, subject, missing = np.arange(len(values)), events.subject, np.isnan(values)
    if missing.any():
        before = np.maximum.accumulate(np.where(missing, -1, rows))
        after = np.minimum.accumulate(np.where(missing, len(rows), rows)[::-1])[::-1]
        has_before, has_after = before >= events.first_row[subject], after < events.first_row[subject + 1]
        if (empty := ~has_before & ~has_after).any():
            who = events.ids[subject[empty.argmax()]]
            message = f"subject {who} has no value of {column}. Fill it in, or leave the subject out with `where`."
            raise DataError(message, row_at(events.table, empty.argmax()), column)
        before, after = np.where(has_before, before, after), np.where(has_after, after, before)
        span = events.time[after] - events.time[before]
        share = np.clip((events.time - events.time[before]) / np.where(span > 0, span, np.inf), 0, 1)
        between = values[before] + share * (values[after] - values[before])
        values = between if rule == "linear" else values[after if rule == "nocb" else before]
    if rule is None and (changes := values != values[events.first_row[subject]]).any():
        raise DataError(
            f"{column} changes within subject {events.ids[subject[changes.argmax()]]}, and the model does not say how. "
            f"Write `covariate {column} locf` to carry it forward, `nocb` to carry it backward as NONMEM does, "
            "or `linear`.",
            row_at(events.table, changes.argmax()),
            column,
        )
    return values


def _refuse_hindsight(model: Definition, name: str, column: str, missing: Flags, events: Events) -> None:
    """Only a constant, such as a weight that is written on one row, holds before the time of its first value."""
    vector = next(covariate.vector for covariate in model.covariates if covariate.name == name)
    is_carried, starts = name in model.carry_rules, events.first_row[:-1]
    remedy = f"or ask for later values to be carried backward with `nocb` on the `covariate` line of {vector or name}."
    if vector and is_carried and model.start and model.start.at_zero and _drives_states(model, name):
        is_late = (events.time > 0) & ~events.is_reset & (events.steady != 1)
        if len(late := starts[is_late[starts]]):
            message = f"the model starts at 0, before the subject's first value. Add a row at time 0, {remedy}"
            raise DataError(message, row_at(events.table, late[0]), column)
    if not missing[starts].any():
        return
    first = np.minimum.reduceat(np.where(missing, len(missing), np.arange(len(missing))), starts)[events.subject]
    moment = np.cumsum(np.diff(events.time, prepend=0) != 0)
    is_early = (moment < moment[first]) & _rows_that_read(model, name, events)
    if not (is_carried or vector):
        # A value with an event of its own was measured at that time.
        kinds = find_column(events.table, "EVID")
        is_early &= numbers(events.table, kinds)[first] == 2 if kinds else False
    if is_early.any():
        row = is_early.argmax()
        raise DataError(
            f"subject {events.ids[events.subject[row]]} has no {column} until time {events.time[first[row]]:g}, and "
            f"the model needs it at {events.time[row]:g}. Give a value from the start, leave the subject out with "
            f"`where`, {remedy}",
            row_at(events.table, row),
            column,
        )


def _drives_states(model: Definition, name: str) -> bool:
    return name in model.reads(equation.expression for equation in (*model.derivatives, *model.initials))


def _rows_that_read(model: Definition, name: str, events: Events) -> Flags:
    if _drives_states(model, name) or (model.cluster and name in model.reads(model.cluster.draw.expressions)):
        return np.ones(len(events.time), bool)
    if name not in model.reads(expression for rule in model.dose_rules for _, expression in rule.settings):
        return events.is_sample
    is_observed = name in model.reads(part for response in model.responses for part in response.draw.expressions)
    return events.is_dose | (events.is_sample & is_observed)
