"""The covariates and occasions of a table, as numbers on every row and between rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from latentia.errors import DataError
from latentia.language.filters import equals_text
from latentia.language.model import Definition
from latentia.solver.lanes import Floats, Ints
from latentia.tables.columns import numbers, require_column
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
    raw = [numbers(table, column[name]) for name in model.numeric_covariates]
    raw += [_text_test(table[column[name]], text) for name, text in model.text_tests]
    raw += [_occasions(table[column[name]], events) for name in model.occasion_columns]

    on_row = np.empty((len(table), len(names)))
    for k, (name, values) in enumerate(zip(names, raw, strict=True)):
        on_row[:, k] = _fill(values, model.carry_rules.get(name), column[name], events)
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
