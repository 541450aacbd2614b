"""Columns as the finite, scaled matrix that a network or a baseline reads."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentia.errors import LimitError
from latentia.features.column import Column
from latentia.tables.notes import listed_rows

MOST_CELLS = 500_000_000


@dataclass(frozen=True)
class InputCoding:
    """Numbers, counts and dates are standardised, and a category has a 0/1 feature for each level.

    A column that had empty cells in training has one more feature, which flags them. Any other empty cell, and a
    level never seen, takes the training mean. Constants and pictures give no features.
    """

    columns: list[Column]
    # For each column: its mean and standard deviation, or the share of each level.
    moments: list[list[float]]

    @classmethod
    def learn(cls, training: pd.DataFrame, columns: list[Column]) -> Self:
        used = [column for column in columns if column.kind not in ("constant", "picture")]
        return cls(used, [_moments(column, column.values(training, [])) for column in used])

    @classmethod
    def from_json(cls, state: dict[str, Any]) -> Self:
        return cls([Column.from_json(column) for column in state["columns"]], state["moments"])

    def to_json(self) -> dict[str, Any]:
        return {"columns": [column.to_json() for column in self.columns], "moments": self.moments}

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def width(self) -> int:
        return sum(_width(column) + (column.missing_share > 0) for column in self.columns)

    def matrix(self, frame: pd.DataFrame, warnings: list[str] | None = None) -> NDArray[np.float32]:
        """[rows, width]. A level never seen is refused, unless `warnings` is given to note it in."""
        if len(frame) * self.width > MOST_CELLS:
            raise LimitError(
                f"{len(frame):,} rows of {self.width:,} features pass the limit of {MOST_CELLS:,} cells. "
                "Use fewer rows, or leave out the columns that have the most levels."
            )
        features = np.zeros((len(frame), self.width), np.float32)
        start = 0
        for column, moments in zip(self.columns, self.moments, strict=True):
            values = column.values(frame, warnings)
            is_empty = np.isnan(values)
            block = features[:, start : start + _width(column)]
            start += _width(column)
            if column.has_levels:
                block[~is_empty, values[~is_empty].astype(np.intp)] = 1
                block[is_empty] = moments
            else:
                # Far enough to change no real value, and near enough for float32 to square.
                block[:, 0] = np.where(is_empty, 0, np.clip((values - moments[0]) / moments[1], -1e6, 1e6))
                if warnings is not None:
                    warnings += _far_outside(column, values, frame.index)
            if column.missing_share > 0:
                features[:, start] = is_empty
                start += 1
            elif warnings is not None and is_empty.any() and not column.has_levels:
                warnings.append(
                    f"Column {column.name} is empty in row {frame.index[is_empty][0]}, and never was in "
                    "training. Such cells are given the training mean."
                )
        return features


def _far_outside(column: Column, values: NDArray[np.float64], rows: pd.Index) -> list[str]:
    reach = column.high - column.low
    if not (is_far := (values < column.low - reach) | (values > column.high + reach)).any():
        return []
    low, high = (
        f"{end:g}" if isinstance(end, float) else end for end in column.cells(np.array([column.low, column.high]))
    )
    return [
        f"Column {column.name} is far outside its training range, {low} to {high}, in "
        f"{listed_rows(rows[is_far].tolist())}. Results there cannot be trusted. Check the unit."
    ]


def _width(column: Column) -> int:
    return len(column.levels) if column.has_levels else 1


def _moments(column: Column, values: NDArray[np.float64]) -> list[float]:
    filled = values[~np.isnan(values)]
    if column.has_levels:
        return (np.bincount(filled.astype(np.intp), minlength=len(column.levels)) / max(len(filled), 1)).tolist()
    return [float(filled.mean()), float(filled.std()) or 1.0] if len(filled) else [0.0, 1.0]
