"""A table as features: a normal score for each numeric column, then a 0/1 feature for each level of each *choice*.

A category is a choice, with one more level if it is ever empty. So is whether a numeric cell is empty. The number
behind an empty cell is drawn like any other and then hidden, so that the networks only ever see whole rows.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentia.arrays import Floats
from latentia.families.synthesis.cases import Cases
from latentia.families.synthesis.copula import Copula, Mask, Matrix
from latentia.families.synthesis.intervals import Interval, find_intervals
from latentia.families.synthesis.margins import Margin
from latentia.features.column import Column, value_matrix
from latentia.runtime import Runtime

LEAST_EXPECTED = 3  # chance leaves such a pair unseen one time in twenty


@dataclass(frozen=True)
class Choice:
    column: Column
    features: slice

    @property
    def size(self) -> int:
        return self.features.stop - self.features.start

    def levels(self, values: Floats) -> Floats:
        """NaN for an empty cell where training had none. Otherwise the last level means empty."""
        levels = values if self.column.has_levels else 0 * values
        return np.nan_to_num(levels, nan=self.size - 1) if self.column.missing_share else levels


def choices_of(columns: list[Column]) -> list[Choice]:
    choices, start = [], sum(not column.has_levels for column in columns)
    for column in columns:
        size = (len(column.levels) if column.has_levels else 1) + (column.missing_share > 0)
        if size > 1:
            choices.append(Choice(column, slice(start, start := start + size)))
    return choices


def table_width(columns: list[Column]) -> int:
    return sum(not column.has_levels for column in columns) + sum(choice.size for choice in choices_of(columns))


@dataclass(frozen=True)
class TableCoding:
    """Rows pass through it as *codes* [row, code]: the value of each numeric column, then the level of each choice."""

    columns: list[Column]
    margins: list[Margin]
    copula: Copula  # of the conditions, then the features
    # [condition or feature, level]: how many rows chance would have given a pair that no row has, or else 0
    exclusions: Matrix
    intervals: list[Interval]  # the code of a date that ends one is its length

    @classmethod
    def learn(
        cls, columns: list[Column], frame: pd.DataFrame, conditions: Matrix, rng: np.random.Generator, runtime: Runtime
    ) -> Self:
        intervals = find_intervals(columns, frame)
        numbers = _with_lengths({column.name: column.values(frame) for column in columns}, intervals)
        margins = [Margin.learn(column, numbers[column.name]) for column in _numeric(columns, intervals)]
        coding = cls(columns, margins, Copula(np.empty(0), np.empty((0, 0))), np.empty(0), intervals)
        rows = np.hstack([conditions, coding.features(coding._within_range(coding.codes(frame)))])
        is_score = np.isin(np.arange(rows.shape[1]) - conditions.shape[1], np.arange(len(margins)))
        return replace(coding, copula=Copula.learn(rows, is_score, rng, runtime), exclusions=coding._exclusions(rows))

    def _within_range(self, codes: Floats) -> Floats:
        numbers = [margin.within_range(codes[:, at]) for at, margin in enumerate(self.margins)]
        return np.column_stack([*numbers, codes[:, len(numbers) :]])

    def _exclusions(self, rows: Matrix) -> Matrix:
        """Such as a cause of death for the living. Each level is set against conditions and earlier choices."""
        given, numbers = rows.shape[1] - self.width, len(self.margins)
        is_set = ((rows == 1) & ((rows == 0) | (rows == 1)).all(0)).astype(np.float32)
        levels = is_set[:, given + numbers :]
        expected = np.outer(is_set.sum(0), levels.mean(0))
        is_earlier = np.append(np.full(given, -1), self.owners)[:, None] < self.owners[numbers:]
        return expected * (is_earlier & (is_set.T @ levels == 0) & (expected >= LEAST_EXPECTED))

    @classmethod
    def from_arrays(cls, columns: list[Column], intervals: list[Interval], arrays: Mapping[str, NDArray[Any]]) -> Self:
        margins = [
            Margin(column, arrays[f"knots.{at}"], arrays[f"piles.{at}"], float(arrays["steps"][at]))
            for at, column in enumerate(_numeric(columns, intervals))
        ]
        copula = Copula(arrays["copula.mean"], arrays["copula.covariance"])
        return cls(columns, margins, copula, arrays["exclusions"], intervals)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        arrays = {f"copula.{name}": getattr(self.copula, name) for name in ("mean", "covariance")}
        for at, margin in enumerate(self.margins):
            arrays |= {f"knots.{at}": margin.knots, f"piles.{at}": margin.piles}
        return arrays | {"exclusions": self.exclusions, "steps": np.array([margin.step for margin in self.margins])}

    @cached_property
    def choices(self) -> list[Choice]:
        return choices_of(self.columns)

    @cached_property
    def width(self) -> int:
        return table_width(self.columns)

    @cached_property
    def owners(self) -> NDArray[np.intp]:
        """The code that each feature belongs to."""
        sizes = [1] * len(self.margins) + [choice.size for choice in self.choices]
        return np.repeat(np.arange(len(sizes)), sizes)

    @cached_property
    def _levels(self) -> NDArray[np.intp]:
        """The level that each feature stands for."""
        return np.arange(self.width) - self.owners.searchsorted(self.owners)

    def codes(self, frame: pd.DataFrame, warnings: list[str] | None = None) -> Floats:
        """NaN where a code is not known."""
        values = dict(
            zip((column.name for column in self.columns), value_matrix(self.columns, frame, warnings), strict=True)
        )
        coded = _with_lengths(values, self.intervals)
        numbers = [coded[margin.column.name] for margin in self.margins]
        levels = [choice.levels(values[choice.column.name]) for choice in self.choices]
        return np.column_stack(numbers + levels)

    def features(self, codes: Floats) -> NDArray[np.float32]:
        return self._with_levels([margin.centres(codes[:, at]) for at, margin in enumerate(self.margins)], codes)

    def _with_levels(self, scores: list[Floats], codes: Floats) -> NDArray[np.float32]:
        features = (codes[:, self.owners] == self._levels).astype(np.float32, order="C")
        for at, own in enumerate(scores):
            features[:, at] = own
        features[np.isnan(codes)[:, self.owners]] = np.nan
        return features

    def codes_from(self, features: Matrix) -> Floats:
        """The value at each score, and the level with the largest feature."""
        values = [margin.values(features[:, at]) for at, margin in enumerate(self.margins)]
        return np.column_stack(values + [features[:, choice.features].argmax(1) for choice in self.choices]) + 0.0

    def filled(self, features: Matrix, conditions: Matrix, hidden: Mask, noise: Floats) -> tuple[Floats, Floats]:
        """`Copula.filled`, for features alone."""
        count = conditions.shape[1]
        rows = np.hstack([conditions, features])
        hidden, noise = (
            np.concatenate([np.zeros((*own.shape[:-1], count), own.dtype), own], -1) for own in (hidden, noise)
        )
        draws, log_volume = self.copula.filled(rows, hidden, noise)
        return draws[..., count:], log_volume

    def read(
        self,
        frame: pd.DataFrame,
        conditions: Matrix,
        warnings: list[str] | None = None,
        rng: np.random.Generator | None = None,
    ) -> Cases:
        """Unknown codes take the copula's best guess.

        A fit gives `rng`. They are then drawn, and numbers are held to the range, or one wild cell would rule the loss.
        """
        codes = self.codes(frame, warnings)
        if rng:
            codes = self._within_range(codes)
        if len(gapped := np.flatnonzero(np.isnan(codes).any(1))):
            hidden = np.isnan(codes[gapped])
            shape = 1, len(gapped), self.width
            noise = rng.standard_normal(shape) if rng else np.zeros(shape)
            guesses = self.filled(self.features(codes[gapped]), conditions[gapped], hidden[:, self.owners], noise)[0][0]
            codes[gapped] = np.where(hidden, self.codes_from(guesses), codes[gapped])
        return self.cases(codes, conditions)

    def cases(self, codes: Floats, conditions: Matrix, scores: Floats | None = None) -> Cases:
        """Of whole rows. Where `scores` is not NaN, the likelihood is to be the density of that score."""
        cells = [margin.cells(codes[:, at]) for at, margin in enumerate(self.margins)]
        parts = np.array([[own.lower, own.width, own.log_unit] for own in cells]).reshape(len(cells), 3, len(codes)).T
        if scores is not None:
            drawn = scores[:, : len(cells)]
            known: tuple[Any, ...] = drawn, 1e-8, np.log(1e-8)
            for part, value in zip(parts.swapaxes(0, 1), known, strict=True):
                np.copyto(part, value, where=~np.isnan(drawn))
        features = self._with_levels([own.centre for own in cells], codes)
        return Cases.of(conditions, features, parts[:, :2].swapaxes(1, 2), parts[:, 2].sum(axis=1))

    def is_blank(self, frame: pd.DataFrame) -> Mask:
        """Rows that say nothing of their latents."""
        return np.isfinite(self.codes(frame, [])).sum(1) == 0

    def values(self, features: Matrix) -> dict[str, NDArray[Any]]:
        """Of each column."""
        codes = self.codes_from(features)
        values = {margin.column.name: codes[:, at] for at, margin in enumerate(self.margins)}
        for interval in self.intervals:
            values[interval.days.name] = values[interval.days.name] + values[interval.start]
        for at, choice in enumerate(self.choices, len(self.margins)):
            is_empty = (codes[:, at] == choice.size - 1) & (choice.column.missing_share > 0)
            values[choice.column.name] = np.where(is_empty, np.nan, values.get(choice.column.name, codes[:, at]))
        return values


def _numeric(columns: list[Column], intervals: list[Interval]) -> list[Column]:
    lengths = {interval.days.name: interval.days for interval in intervals}
    return [lengths.get(column.name, column) for column in columns if not column.has_levels]


def _with_lengths(values: dict[str, Floats], intervals: list[Interval]) -> dict[str, Floats]:
    return values | {each.days.name: values[each.days.name] - values[each.start] for each in intervals}
