"""One column as it was in training: its cells to numbers, and numbers back to cells like them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionArray

from latentia.arrays import Floats
from latentia.errors import DataError, LimitError
from latentia.features.kinds import MOST_LEVELS, Kind, kind_of
from latentia.features.rounding import (
    MOST_DECIMALS,
    date_step,
    number_step,
    significant_digits,
    telling_values,
    to_digits,
)
from latentia.tables.cells import spell
from latentia.tables.columns import CENSORED_VALUE, numbers, require_column
from latentia.tables.frames import Cells, cells_of
from latentia.tables.notes import counted, quoted
from latentia.tables.rows import row_at

Storage = Literal["int", "float", "text", "date"]

MICROSECONDS_A_DAY = 86_400e6
MOST_SUPPORT = 20


@dataclass(frozen=True)
class Column:
    """A cell's *value* is a float: the number, a date's days since 1970, or a level's position. NaN is an empty cell.

    A constant is a category with one level, or with none if it is empty. A picture has only its name and kind.
    """

    name: str
    kind: Kind
    storage: Storage = "float"
    missing_share: float = 0.0
    levels: list[Any] = field(default_factory=list)
    low: float = 0.0
    high: float = 0.0
    # Every value is a multiple of this, such as 0.1, 5, or 1/24 for times on the hour. 0 if they are not rounded.
    step: float = 0.0
    # Large values have no more significant digits than this. 0 if the step alone holds.
    digits: int = 0
    # All the values of a numeric column that takes only a few, such as doses of 0, 50 and 200.
    support: list[float] = field(default_factory=list)

    @classmethod
    def learn(cls, frame: pd.DataFrame, name: str, kind: Kind | None = None) -> Self:
        return cls.outline(frame, name, kind).with_rounding(frame)

    @classmethod
    def outline(cls, frame: pd.DataFrame, name: str, kind: Kind | None = None) -> Self:
        """All but the rounding, which only new rows need.

        An identifier or free text that is asked for is taken as numbers if it holds them, or else as levels.
        """
        cells = cells_of(frame, name)
        kind = kind or kind_of(name, frame[name])
        storage = _storage(cells)
        if kind in ("identifier", "text"):
            kind = "category" if storage == "text" else "number"
        if kind == "picture":
            return cls(name, kind, missing_share=float(frame[name].isna().mean()))
        if kind in ("category", "constant"):
            return cls(name, kind, storage, float(frame[name].isna().mean()), _levels(frame, name, storage))
        values = _days(frame, name) if kind == "date" else _numbers(frame, name)
        low, empty = float(values.min(initial=np.inf)), 0
        if np.isnan(low):
            low, empty = float(np.fmin.reduce(values)), int(np.count_nonzero(np.isnan(values)))
        if empty == len(values):
            raise DataError("Every cell is empty. Fill some, or leave the column out.", column=name)
        if np.isinf([low, high := float(np.fmax.reduce(values))]).any():
            _read_numbers(frame, name)
        return cls(name, kind, "float" if storage == "text" else storage, empty / len(values), low=low, high=high)

    def with_rounding(self, frame: pd.DataFrame) -> Self:
        """`frame` is the one that was outlined."""
        if self.has_levels or self.kind == "picture":
            return self
        values = self.unchecked_values(frame)
        values = values[~np.isnan(values)] if self.missing_share else values
        distinct = telling_values(values)
        support = distinct.tolist() if len(distinct) <= min(MOST_SUPPORT, len(values) / 10) else []
        if self.kind == "date":
            return replace(self, step=date_step(values), support=support)
        step = number_step(values, distinct, max(-self.low, self.high))
        return replace(self, step=step, digits=0 if support else significant_digits(distinct, step), support=support)

    @classmethod
    def from_json(cls, state: dict[str, Any]) -> Self:
        return cls(**state)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @cached_property
    def has_levels(self) -> bool:
        return self.kind in ("category", "constant")

    @cached_property
    def labels(self) -> list[str]:
        """The levels as text, for names such as `death_prob_1`."""
        if self.storage == "date":
            return [str(moment).removesuffix(" 00:00:00") for moment in _moments(np.array(self.levels, float))]
        return [_label(level) for level in self.levels]

    def values(self, frame: pd.DataFrame, warnings: list[str] | None = None) -> Floats:
        """A level that training never saw is refused. Given `warnings`, it is noted there and counts as empty."""
        return value_matrix([self], frame, warnings)[0]

    def found_in(self, frame: pd.DataFrame) -> str:
        return require_column(frame, self.name, "the model was fitted to it")

    def unchecked_values(self, frame: pd.DataFrame, warnings: list[str] | None = None) -> Floats:
        """As `values`, but they may be infinite, and may be the frame's own memory."""
        name = self.found_in(frame)
        if not self.has_levels:
            return _days(frame, name) if self.kind == "date" else _numbers(frame, name)
        cells: Any = _days(frame, name) if self.storage == "date" else cells_of(frame, name)
        codes, written = pd.factorize(cells)
        known = self._positions
        positions = [known.get(label, known.get(_truth(label))) for label in map(_label, written.tolist())]
        values = np.array([*positions, None], np.float64)[codes]
        if None in positions:
            unseen = np.isnan(values) & (codes >= 0)
            first = int(unseen.argmax())
            row, what = row_at(frame, first), f"{quoted(_label(frame[name].iloc[first]))} was not seen in training"
            if warnings is None:
                had = ", ".join(self.labels[:20]) + (", ..." if len(self.levels) > 20 else "")
                raise DataError(f"{what}, which had: {had}. Correct it, empty the cell, or fit again.", row, name)
            cells_like_it = counted(int(unseen.sum()), "such cell")
            warnings.append(f"Column {name}: {what} (row {row}; {cells_like_it}), so it is treated as empty.")
        return values

    def cells(self, values: NDArray[Any]) -> Cells:
        """Values in the column's units and labels, neither rounded nor held to its range. For predictions."""
        values = np.asarray(values, np.float64)
        if self.has_levels:
            codes = np.fmax(values, -1).astype(np.intp)
            if self.storage == "text":
                return self._texts.take(codes, allow_fill=True)
            values = self._stored(np.array([*self.levels, np.nan])[codes])
        return _moments(values) if self.storage == "date" else values

    def restore(self, values: NDArray[Any]) -> Cells:
        """Values as cells that could have been in the training table, by type, range and rounding. For new rows."""
        if self.kind == "picture":
            return values
        if self.has_levels:
            return self.cells(values)
        values = self.rounded(values)
        if self.digits:
            values = to_digits(values, self.digits).clip(self.low, self.high)
        return _moments(values) if self.storage == "date" else self._stored(values)

    def rounded(self, values: NDArray[Any]) -> Floats:
        """The nearest values that are within the range and on the column's grid."""
        values = np.asarray(values, np.float64).clip(self.low, self.high)
        if self.support:
            support = np.array(self.support)
            nearest = support[((support[1:] + support[:-1]) / 2).searchsorted(values)]
            return np.where(np.isnan(values), np.nan, nearest)
        if not self.step:
            return values
        values = np.rint(values / self.step) * self.step
        # Adding zero turns -0 into 0.
        return (values if self.kind == "date" else values.round(MOST_DECIMALS) + 0.0).clip(self.low, self.high)

    @cached_property
    def _positions(self) -> dict[str, int]:
        """By text, since one upload may hold the number 1 where another held the label "1"."""
        known = {_label(level): at for at, level in enumerate(self.levels)}
        return {_truth(label): at for label, at in known.items()} | known

    @cached_property
    def _texts(self) -> ExtensionArray:
        return pd.array(self.levels, "str")

    def _stored(self, values: Floats) -> NDArray[Any]:
        return values.astype(np.int64) if self.storage == "int" and not np.isnan(values).any() else values


def value_matrix(columns: Sequence[Column], frame: pd.DataFrame, warnings: list[str] | None = None) -> Floats:
    """The `values` of each column, as a fresh [column, row]."""
    values = np.empty((len(columns), len(frame)))
    for at, column in enumerate(columns):
        values[at] = column.unchecked_values(frame, warnings)
    if (is_infinite := np.isinf(values)).any():
        _read_numbers(frame, columns[int(is_infinite.any(axis=1).argmax())].found_in(frame))
    return values


def _numbers(frame: pd.DataFrame, name: str) -> Floats:
    cells = cells_of(frame, name)
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "fiub":
        return cells.astype(np.float64, copy=False)
    return _read_numbers(frame, name)


def _read_numbers(frame: pd.DataFrame, name: str) -> Floats:
    """Refuses the first cell that is not a finite number."""
    try:
        return numbers(frame, name)
    except DataError as error:
        # The usual remedy, a CENS column, is for population models alone.
        if error.row is None or not CENSORED_VALUE.match(cell := str(frame.loc[[error.row], name].iloc[0])):
            raise
        fault = f"{quoted(cell)} is not a finite number, and this family has no censoring."
        remedy = "Write a number in its place, empty the cell, or leave the row out with `where`."
        raise DataError(f"{fault} {remedy}", error.row, name) from None


def _storage(cells: Cells) -> Storage:
    kinds: dict[str, Storage] = {"i": "int", "u": "int", "b": "int", "f": "float", "M": "date"}
    return kinds.get(cells.dtype.kind, "text")


def _label(level: object) -> str:
    level = level.item() if isinstance(level, np.generic) else level
    return str(level) if isinstance(level, float) and not level.is_integer() else spell(level)


def _truth(label: str) -> str:
    """R writes TRUE and Python True, and JSON's and Parquet's are read as 1."""
    return {"true": "1", "false": "0"}.get(label.lower(), label)


def _levels(frame: pd.DataFrame, name: str, storage: Storage) -> list[Any]:
    if storage == "text":
        levels = sorted({_label(level) for level in frame[name].dropna().unique()})
    else:
        values = _days(frame, name) if storage == "date" else _read_numbers(frame, name)
        levels = np.unique(values[~np.isnan(values)]).astype(int if storage == "int" else float).tolist()
    if len(levels) > MOST_LEVELS:
        raise LimitError(
            f"Column {name} has {len(levels):,} levels, and the limit is {MOST_LEVELS:,}. Group them, or leave it out."
        )
    return levels


def _days(frame: pd.DataFrame, name: str) -> Floats:
    cells = cells_of(frame, name)
    if cells.dtype.kind == "M":
        return (np.asarray(cells, "datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")
    if (row := frame[name].first_valid_index()) is not None:
        remedy = "Write every cell of the column as YYYY-MM-DD, or leave it empty."
        raise DataError(f"The column held dates in training, and here it does not. {remedy}", int(str(row)), name)
    return np.full(len(cells), np.nan)


def _moments(days: Floats) -> ExtensionArray:
    # Days in a float are good to about a microsecond, so the last digits are noise.
    return pd.array((np.rint(days * (MICROSECONDS_A_DAY / 1e3)) * 1e3).astype("datetime64[us]"))
