"""A table as standardised numbers and the codes of its levels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from latentia.arrays import Floats
from latentia.errors import DataError, InputError, LimitError
from latentia.features.column import Column, value_matrix
from latentia.features.selection import choose_columns, require_rows, require_variation
from latentia.runtime import Runtime
from latentia.threads import in_threads

LEAST_ROWS = 3
MOST_CELLS = 200_000_000
# Its square is still finite.
LARGEST_VALUE = 1e100


@dataclass(frozen=True)
class Rows:
    numbers: Tensor  # [row, numeric column], NaN where empty
    codes: Tensor  # [row, category], -1 where empty

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, chosen: slice | Tensor) -> "Rows":
        return Rows(self.numbers[chosen], self.codes[chosen])

    def sample(self, most: int, rng: np.random.Generator) -> "Rows":
        return self if len(self) <= most else self[torch.from_numpy(rng.choice(len(self), most, replace=False))]


@dataclass(frozen=True)
class Layout:
    """Numbers, counts and dates are the numeric columns. Constants take no part, and come back in new rows."""

    columns: list[Column]
    centre: Floats
    scale: Floats

    @classmethod
    def learn(cls, data: pd.DataFrame, outlines: list[Column], runtime: Runtime) -> tuple[Self, Rows]:
        """The layout, and the table in it. Each column is finished while the processor's cache still holds it."""
        numeric = [column for column in outlines if not column.has_levels]
        values, (centre, scale) = np.empty((len(numeric), len(data))), np.empty((2, len(numeric)))

        def standardise(at: int) -> Column:
            column, own = numeric[at], numeric[at].unchecked_values(data)
            filled = own[~np.isnan(own)] if column.missing_share else own
            centre[at] = filled.mean()
            offsets = np.subtract(own, centre[at], out=values[at])
            filled = filled - centre[at] if column.missing_share else offsets
            scale[at] = np.sqrt(np.einsum("n,n", filled, filled) / len(filled))
            offsets /= scale[at]
            return column.with_rounding(data)

        learned = {column.name: column for column in in_threads(standardise, range(len(numeric)), runtime)}
        layout = cls([learned.get(column.name, column) for column in outlines], centre, scale)
        return layout, Rows(torch.from_numpy(values.T), _codes(value_matrix(layout.categories, data)))

    @classmethod
    def from_json(cls, state: dict[str, Any]) -> Self:
        columns = [Column.from_json(column) for column in state["columns"]]
        return cls(columns, np.array(state["centre"]), np.array(state["scale"]))

    def to_json(self) -> dict[str, Any]:
        columns = [column.to_json() for column in self.columns]
        return {"columns": columns, "centre": self.centre.tolist(), "scale": self.scale.tolist()}

    @cached_property
    def numeric(self) -> list[Column]:
        return [column for column in self.columns if not column.has_levels]

    @cached_property
    def categories(self) -> list[Column]:
        return [column for column in self.columns if column.kind == "category"]

    @cached_property
    def has_gaps(self) -> bool:
        """Whether the training table had empty cells."""
        return any(column.missing_share for column in self.numeric + self.categories)

    @property
    def level_counts(self) -> list[int]:
        return [len(column.levels) for column in self.categories]

    def rows(self, data: pd.DataFrame, warnings: list[str] | None = None) -> Rows:
        """A level never seen is refused, unless `warnings` is given to note it in."""
        return self.standardised(value_matrix(self.numeric, data), value_matrix(self.categories, data, warnings))

    def standardised(self, values: Floats, levels: Floats) -> Rows:
        """From the values [column, row] of the numeric columns and of the categories."""
        numbers = values.T - self.centre
        numbers /= self.scale
        return Rows(torch.from_numpy(numbers.clip(-LARGEST_VALUE, LARGEST_VALUE, out=numbers)), _codes(levels))

    def in_units(self, standardised: Tensor) -> Floats:
        return standardised.numpy() * self.scale + self.centre

    def log_jacobian(self, rows: Rows) -> Floats:
        """What each row's standardised log density lacks of that in the data's own units."""
        return np.einsum("nd,d->n", ~np.isnan(rows.numbers.numpy()), -np.log(self.scale))

    def by_name(self, values: Floats) -> dict[str, Any]:
        return {column.name: value for column, value in zip(self.numeric, values.tolist(), strict=True)}

    def point(self, standardised: Tensor) -> dict[str, Any]:
        """A JSON-ready point in the data's units, with dates as text."""
        point = self.by_name(self.in_units(standardised))
        dates = (column for column in self.numeric if column.kind == "date")
        return point | {column.name: column.restore(np.array([point[column.name]]))[0].isoformat() for column in dates}


def outline_columns(data: pd.DataFrame, names: list[str] | None) -> tuple[list[Column], list[str]]:
    """The columns to model, and warnings."""
    require_rows(data, LEAST_ROWS, "this family")
    if len(data) * len(names or data.columns) > MOST_CELLS:
        raise LimitError(f"This family fits at most {MOST_CELLS:,} cells. Use `columns` or `where` to take fewer.")
    columns, warnings = choose_columns(data, names)
    for picture in (column.name for column in columns if column.kind == "picture"):
        fault = f"Column {picture} holds pictures, which only the vae and gan families generate."
        raise InputError(f"{fault} Use one of them, or name the other columns in `columns`.")
    require_variation(columns)
    for column in columns:
        if not column.has_levels and not 1 / LARGEST_VALUE < column.high - column.low < LARGEST_VALUE:
            fault = f"The values run from {column.low:g} to {column.high:g}, a range that cannot be worked with."
            raise DataError(f"{fault} Change their unit, or leave the column out.", column=column.name)
    return columns, warnings


def blank_rows(data: pd.DataFrame, columns: list[Column]) -> NDArray[np.bool_]:
    """Those that are wholly empty, which say nothing and must not count in BIC."""
    is_blank = np.ones(len(data), bool)
    for column in columns:
        if column.kind != "constant" and is_blank.any():
            is_blank &= np.isnan(column.unchecked_values(data))
    return is_blank


def _codes(levels: Floats) -> Tensor:
    return torch.from_numpy(np.fmax(levels.T, -1).astype(np.int64))
