"""One column as it was in training: its cells to numbers, and numbers back to cells like them."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentia.errors import DataError, LimitError
from latentia.features.kinds import MOST_LEVELS, Kind, kind_of
from latentia.features.rounding import MOST_DECIMALS, date_step, number_step, significant_digits, to_digits
from latentia.tables.cells import spell
from latentia.tables.columns import numbers, require_column
from latentia.tables.notes import counted, quoted
from latentia.tables.rows import row_at

Floats = NDArray[np.float64]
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
        """An identifier or free text that is asked for is taken as numbers if it holds them, or else as levels."""
        cells = frame[name]
        kind = kind or kind_of(name, cells)
        storage = _storage(cells)
        if kind in ("identifier", "text"):
            kind = "category" if storage == "text" else "number"
        if kind == "picture":
            return cls(name, kind, missing_share=float(cells.isna().mean()))
        if kind in ("category", "constant"):
            return cls(name, kind, storage, float(cells.isna().mean()), _levels(frame, name, storage))
        values = _days(frame, name) if kind == "date" else numbers(frame, name)
        values = values[~np.isnan(values)]
        distinct = np.unique(values)
        if not len(distinct):
            raise DataError("Every cell is empty. Fill some, or leave the column out.", column=name)
        is_sparse = len(distinct) <= min(MOST_SUPPORT, len(values) / 10)
        step = date_step(distinct) if kind == "date" else number_step(values, distinct)
        return cls(
            name,
            kind,
            "float" if storage == "text" else storage,
            (len(cells) - len(values)) / len(cells),
            low=float(distinct[0]),
            high=float(distinct[-1]),
            step=step,
            digits=0 if kind == "date" or is_sparse else significant_digits(distinct, step),
            support=distinct.tolist() if is_sparse else [],
        )

    @classmethod
    def from_json(cls, state: dict[str, Any]) -> Self:
        return cls(**state)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def has_levels(self) -> bool:
        return self.kind in ("category", "constant")

    @property
    def labels(self) -> list[str]:
        """The levels as text, for names such as `death_prob_1`."""
        if self.storage == "date":
            return [str(moment).removesuffix(" 00:00:00") for moment in _moments(np.array(self.levels, float))]
        return [_label(level) for level in self.levels]

    def values(self, frame: pd.DataFrame, warnings: list[str] | None = None) -> Floats:
        """A level that training never saw is refused. Given `warnings`, it is noted there and counts as empty."""
        name = require_column(frame, self.name, "the model was fitted to it")
        if not self.has_levels:
            return _days(frame, name) if self.kind == "date" else numbers(frame, name)
        cells = frame[name]
        codes, written = pd.factorize(_days(frame, name) if self.storage == "date" else cells)
        # Compared as text, since one upload may hold the number 1 where another held the label "1".
        known = {_label(level): at for at, level in enumerate(self.levels)}
        known = {_truth(label): at for label, at in known.items()} | known
        positions = np.array([known.get(label, known.get(_truth(label), -1)) for label in map(_label, written)], int)
        values = np.append(np.where(positions < 0, np.nan, positions), np.nan)[codes]
        if (unseen := np.isnan(values) & (codes >= 0)).any():
            first = int(unseen.argmax())
            row, what = row_at(frame, first), f"{quoted(_label(cells.iloc[first]))} was not seen in training"
            if warnings is None:
                had = ", ".join(self.labels[:20]) + (", ..." if len(self.levels) > 20 else "")
                raise DataError(f"{what}, which had: {had}. Correct it, empty the cell, or fit again.", row, name)
            cells_like_it = counted(int(unseen.sum()), "such cell")
            warnings.append(f"Column {name}: {what} (row {row}; {cells_like_it}), so it is treated as empty.")
        return values

    def cells(self, values: NDArray[Any]) -> pd.Series:
        """Values in the column's units and labels, neither rounded nor held to its range. For predictions."""
        values = np.asarray(values, np.float64)
        if self.has_levels:
            codes = np.where(np.isnan(values), -1, values).astype(np.intp)
            if self.storage == "text":
                return pd.Series(pd.array(self.levels, "str").take(codes, allow_fill=True))
            values = self._stored(np.append(np.array(self.levels, float), np.nan)[codes])
        return pd.Series(_moments(values) if self.storage == "date" else values, copy=False)

    def restore(self, values: NDArray[Any]) -> pd.Series:
        """Values as cells that could have been in the training table, by type, range and rounding. For new rows."""
        if self.has_levels:
            return self.cells(values)
        values = self.rounded(values)
        if self.digits:
            values = np.clip(to_digits(values, self.digits), self.low, self.high)
        return pd.Series(_moments(values) if self.storage == "date" else self._stored(values), copy=False)

    def rounded(self, values: NDArray[Any]) -> Floats:
        """The nearest values that are within the range and on the column's grid."""
        values = np.clip(np.asarray(values, np.float64), self.low, self.high)
        if self.support:
            support = np.array(self.support)
            nearest = support[np.searchsorted((support[1:] + support[:-1]) / 2, values)]
            return np.where(np.isnan(values), np.nan, nearest)
        if not self.step:
            return values
        values = np.rint(values / self.step) * self.step
        # Adding zero turns -0 into 0.
        return np.clip(values if self.kind == "date" else np.round(values, MOST_DECIMALS) + 0.0, self.low, self.high)

    def _stored(self, values: Floats) -> NDArray[Any]:
        return values.astype(np.int64) if self.storage == "int" and not np.isnan(values).any() else values


def _storage(cells: pd.Series) -> Storage:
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
        values = _days(frame, name) if storage == "date" else numbers(frame, name)
        levels = np.unique(values[~np.isnan(values)]).astype(int if storage == "int" else float).tolist()
    if len(levels) > MOST_LEVELS:
        raise LimitError(
            f"Column {name} has {len(levels):,} levels, and the limit is {MOST_LEVELS:,}. Group them, or leave it out."
        )
    return levels


def _days(frame: pd.DataFrame, name: str) -> Floats:
    cells = frame[name]
    if cells.dtype.kind == "M":
        return (cells.to_numpy("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")
    if (row := cells.first_valid_index()) is not None:
        remedy = "Write every cell of the column as YYYY-MM-DD, or leave it empty."
        raise DataError(f"The column held dates in training, and here it does not. {remedy}", int(str(row)), name)
    return np.full(len(cells), np.nan)


def _moments(days: Floats) -> pd.DatetimeIndex:
    # Days in a float are good to about a microsecond, so the last digits are noise.
    return pd.DatetimeIndex((np.rint(days * (MICROSECONDS_A_DAY / 1e3)) * 1e3).astype("datetime64[us]"))
