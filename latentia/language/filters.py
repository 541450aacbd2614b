"""Expressions over the columns of a table, as in `where`, `when`, `given` and `lloq`."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd

from latentia.arithmetic import ARRAYS
from latentia.arrays import Flags, Floats
from latentia.errors import DataError, InputError, ModelError
from latentia.language.expressions import Call, Expression, Name, Number, apply, names_in, text_test
from latentia.language.parser import parse_expression
from latentia.tables.columns import find_column, numbers, require_column
from latentia.tables.rows import row_at


def select_rows(frame: pd.DataFrame, expression: str) -> pd.DataFrame:
    is_chosen = matching_rows(frame, expression, "`where`")
    chosen = frame[is_chosen]
    if chosen.empty:
        raise InputError(f"No row meets `{expression}`. Check its values and their letter case.")
    _refuse_lost_events(frame, is_chosen, expression)
    return chosen


def _refuse_lost_events(frame: pd.DataFrame, is_chosen: Flags, expression: str) -> None:
    """A filter on the kind of sample would drop the rows that carry scans, and leave the earlier scan in force."""
    kind, ids = find_column(frame, "EVID"), find_column(frame, "ID")
    read = _columns_read(frame, parse_expression(expression))
    if kind is None or ids is None or kind in read:
        return
    is_blank = frame[read].isna().any(axis=1)
    if (lost := ~is_chosen & is_blank & (frame[kind] == 2) & frame[ids].isin(frame[ids][is_chosen])).any():
        raise DataError(
            f"`{expression[:200]}` drops this event for its empty cell. Start it with `EVID == 2 or` to keep such "
            "rows, or `EVID != 2 and` to drop them.",
            row=row_at(frame, lost.argmax()),
        )


@contextmanager
def _blamed_on(option: str, expression: str) -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        raise InputError(f"In {option}, `{expression[:200]}`: {error.reason}") from None


def parse_option(expression: str, option: str) -> Expression:
    with _blamed_on(option, expression):
        return parse_expression(expression)


def matching_rows(frame: pd.DataFrame, expression: str, option: str) -> Flags:
    parsed = parse_option(expression, option)
    with _blamed_on(option, expression):
        verdict = evaluate_on(frame, parsed)
    # Dropping these in silence would drop the doses from a table filtered by `DV > 0`.
    if (undecided := np.isnan(verdict)).any():
        row = frame[undecided].head(1)
        empty = [n.name for n in names_in(parsed) if row[require_column(frame, n.name, "")].isna().all()] or ["..."]
        raise DataError(
            f"`{expression[:200]}` is neither true nor false here, since a value is missing or out of range. Start it "
            f"with `missing({empty[0]}) or` to keep such rows, or `not missing({empty[0]}) and` to drop them.",
            row=int(row.index[0]),
        )
    return verdict != 0


def evaluate_on(frame: pd.DataFrame, expression: Expression) -> Floats:
    """A number for each row. A missing value equals nothing, and makes any other operation NaN."""
    with np.errstate(all="ignore"):
        return np.broadcast_to(_evaluate(frame, expression), len(frame)).astype(float)


def equals_text(column: pd.Series, text: str) -> Flags:
    if not pd.api.types.is_numeric_dtype(column):
        return np.asarray(column.array == text, bool)
    return (column == pd.to_numeric(text, errors="coerce")).to_numpy(bool)


def _column(frame: pd.DataFrame, name: str) -> str:
    return require_column(frame, name, "A condition reads it.")


def _columns_read(frame: pd.DataFrame, expression: Expression) -> list[str]:
    return list(dict.fromkeys(_column(frame, name.name) for name in names_in(expression)))


def _evaluate(frame: pd.DataFrame, expression: Expression) -> Floats | np.float64:
    if test := text_test(expression):
        name, text, must_equal = test
        return (equals_text(frame[_column(frame, name)], text) == must_equal).astype(float)
    match expression:
        case Number(value):
            return np.float64(value)
        case Name(name):
            return numbers(frame, _column(frame, name))
        case Call("missing", (Name(name),)):
            return frame[_column(frame, name)].isna().to_numpy().astype(float)
        case Call("==" | "!=" as sign, (left, right)):
            return ((_evaluate(frame, left) == _evaluate(frame, right)) == (sign == "==")).astype(float)
        case Call("and" | "or" as logic, (left, right)):
            # The right side sees only the rows that the left leaves open, so `DV != "BLQ" and DV > 1` works.
            first = evaluate_on(frame, left)
            settled = (first == 0) if logic == "and" else (first != 0) & ~np.isnan(first)
            second = np.full(len(frame), np.nan)
            second[~settled] = evaluate_on(frame[_columns_read(frame, right)][~settled], right)
            either_way = apply(ARRAYS, logic, [first, second]), apply(ARRAYS, logic, [second, first])
            return np.fmax(*either_way)
        case Call(operation, arguments) if operation != "missing":
            return apply(ARRAYS, operation, [_evaluate(frame, argument) for argument in arguments])
    raise ModelError('text and `missing` need a column, as in `SEX == "male"` or `missing(WT)`.')
