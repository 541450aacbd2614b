"""Columns as the finite, scaled matrix that a network or a baseline reads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentia.arrays import Floats
from latentia.errors import LimitError
from latentia.features.column import Column, value_matrix
from latentia.tables.notes import listed_rows

MOST_CELLS = 500_000_000
COLUMNS_AT_ONCE = 32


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
        used = _coded(columns)
        return cls(used, [_moments(column, column.values(training, [])) for column in used])

    @classmethod
    def from_json(cls, state: dict[str, Any]) -> Self:
        return cls([Column.from_json(column) for column in state["columns"]], state["moments"])

    def to_json(self) -> dict[str, Any]:
        return {"columns": [column.to_json() for column in self.columns], "moments": self.moments}

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def width(self) -> int:
        return coded_width(self.columns)

    def matrix(self, frame: pd.DataFrame, warnings: list[str] | None = None) -> NDArray[np.float32]:
        """[rows, width]. A level never seen is refused, unless `warnings` is given to note it in."""
        if len(frame) * self.width > MOST_CELLS:
            raise LimitError(
                f"{len(frame):,} rows of {self.width:,} features pass the limit of {MOST_CELLS:,} cells. "
                "Use fewer rows, or leave out the columns that have the most levels."
            )
        features = np.zeros((len(frame), self.width), np.float32)
        for group in self._number_groups:
            group.write(frame, features, warnings)
        for column, moments, start in zip(self.columns, self.moments, self._starts, strict=True):
            if column.has_levels:
                values, end = column.unchecked_values(frame, warnings)[:, None], start + len(moments)
                features[:, start:end] = values == np.arange(len(moments))
                if (is_empty := np.isnan(values[:, 0])).any():
                    features[is_empty, start:end] = moments
                    features[is_empty, end : end + (column.missing_share > 0)] = 1
        return features

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(_width(column) + (column.missing_share > 0) for column in self.columns)][:-1]

    @cached_property
    def _number_groups(self) -> list["_Numbers"]:
        numeric = [own for own in zip(self.columns, self.moments, self._starts, strict=True) if not own[0].has_levels]
        parts = (numeric[first : first + COLUMNS_AT_ONCE] for first in range(0, len(numeric), COLUMNS_AT_ONCE))
        return [_Numbers(*zip(*part, strict=True)) for part in parts]


class _Numbers:
    """Numeric columns, coded together. Their values are [column, row]."""

    def __init__(self, columns: Sequence[Column], moments: Sequence[list[float]], places: Sequence[int]) -> None:
        self.columns, self.places = columns, np.array(places)
        self.mean, self.sd = np.array(moments).T[..., None]
        self.has_flag = np.array([column.missing_share > 0 for column in columns])
        low, high = np.array([[column.low, column.high] for column in columns]).T[..., None]
        self.far_below, self.far_above = low - (high - low), high + (high - low)

    def write(self, frame: pd.DataFrame, features: NDArray[np.float32], warnings: list[str] | None) -> None:
        values = value_matrix(self.columns, frame)
        is_empty = np.isnan(values)
        if warnings is not None:
            is_far, is_new_gap = (
                (values < self.far_below) | (values > self.far_above),
                is_empty > self.has_flag[:, None],
            )
            for at in (is_far | is_new_gap).any(axis=1).nonzero()[0]:
                warnings += _doubts(self.columns[at], frame.index[is_far[at]], frame.index[is_new_gap[at]])
        values -= self.mean
        values /= self.sd
        values[is_empty] = 0
        # Far enough to change no real value, and near enough for float32 to square.
        features[:, self.places] = values.clip(-1e6, 1e6, out=values).T
        features[:, self.places[self.has_flag] + 1] = is_empty[self.has_flag].T


def _doubts(column: Column, far_rows: pd.Index, empty_rows: pd.Index) -> Iterator[str]:
    if len(far_rows):
        ends = column.cells(np.array([column.low, column.high]))
        low, high = (f"{end:g}" if isinstance(end, float) else end for end in ends)
        yield (
            f"Column {column.name} is far outside its training range, {low} to {high}, in "
            f"{listed_rows(far_rows.tolist())}. Results there cannot be trusted. Check the unit."
        )
    if len(empty_rows):
        yield (
            f"Column {column.name} is empty in row {empty_rows[0]}, and never was in "
            "training. Such cells are given the training mean."
        )


def coded_width(columns: list[Column]) -> int:
    return sum(_width(column) + (column.missing_share > 0) for column in _coded(columns))


def _coded(columns: list[Column]) -> list[Column]:
    return [column for column in columns if column.kind not in ("constant", "picture")]


def _width(column: Column) -> int:
    return len(column.levels) if column.has_levels else 1


def _moments(column: Column, values: Floats) -> list[float]:
    filled = values[~np.isnan(values)]
    if column.has_levels:
        return (np.bincount(filled.astype(np.intp), minlength=len(column.levels)) / max(len(filled), 1)).tolist()
    return [float(filled.mean()), float(filled.std()) or 1.0] if len(filled) else [0.0, 1.0]
