"""A table as standardised numbers and the codes of its levels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from latentia.errors import DataError, InputError, LimitError
from latentia.features.column import Column, Floats
from latentia.features.selection import choose_columns, require_rows, require_variation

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

    def filled(self) -> "Rows":
        """Without the rows that are wholly empty, which say nothing and must not count in BIC."""
        is_empty = self.numbers.isnan().all(1) & (self.codes < 0).all(1)
        return self[~is_empty] if is_empty.any() else self

    def sample(self, most: int, rng: np.random.Generator) -> "Rows":
        return self if len(self) <= most else self[torch.from_numpy(rng.choice(len(self), most, replace=False))]


@dataclass(frozen=True)
class Layout:
    """Numbers, counts and dates are the numeric columns. Constants take no part, and come back in new rows."""

    columns: list[Column]
    centre: Floats
    scale: Floats

    @classmethod
    def learn(cls, data: pd.DataFrame, names: list[str] | None) -> tuple[Self, Rows, list[str]]:
        """The layout, the table in it, and warnings."""
        require_rows(data, LEAST_ROWS, "this family")
        if len(data) * len(names or data.columns) > MOST_CELLS:
            raise LimitError(f"This family fits at most {MOST_CELLS:,} cells. Use `columns` or `where` to take fewer.")
        columns, warnings = choose_columns(data, names)
        for picture in (column.name for column in columns if column.kind == "picture"):
            fault = f"Column {picture} holds pictures, which only the vae and gan families generate."
            raise InputError(f"{fault} Use one of them, or name the other columns in `columns`.")
        require_variation(columns)
        numeric = [column for column in columns if not column.has_levels]
        values = _values(numeric, data)
        centre, scale = np.array([_moments(*pair) for pair in zip(numeric, values, strict=True)]).reshape(-1, 2).T
        layout = cls(columns, centre.copy(), scale.copy())
        return layout, layout._rows(values, _values(layout.categories, data)), warnings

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

    @property
    def level_counts(self) -> list[int]:
        return [len(column.levels) for column in self.categories]

    def rows(self, data: pd.DataFrame, warnings: list[str] | None = None) -> Rows:
        """A level never seen is refused, unless `warnings` is given to note it in."""
        return self._rows(_values(self.numeric, data), _values(self.categories, data, warnings))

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

    def _rows(self, values: Floats, levels: Floats) -> Rows:
        values -= self.centre[:, None]
        values /= self.scale[:, None]
        numbers = torch.from_numpy(values).clamp_(-LARGEST_VALUE, LARGEST_VALUE).T
        return Rows(numbers, torch.from_numpy(np.nan_to_num(levels, nan=-1).astype(np.int64)).T)


def _values(columns: list[Column], data: pd.DataFrame, warnings: list[str] | None = None) -> Floats:
    values = np.empty((len(columns), len(data)))
    for position, column in enumerate(columns):
        values[position] = column.values(data, warnings)
    return values


def _moments(column: Column, values: Floats) -> tuple[float, float]:
    if not 1 / LARGEST_VALUE < column.high - column.low < LARGEST_VALUE:
        fault = f"The values run from {column.low:g} to {column.high:g}, a range that cannot be worked with."
        raise DataError(f"{fault} Change their unit, or leave the column out.", column=column.name)
    filled = values[~np.isnan(values)] if column.missing_share else values
    return filled.mean(), filled.std()
