"""The rows of an event table in subject order, and the means to refuse one of them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from latentia.arrays import Flags, Floats, Ints
from latentia.errors import DataError
from latentia.tables.columns import find_column, numbers
from latentia.tables.notes import listed_rows, quoted
from latentia.tables.rows import row_at


@dataclass(frozen=True)
class EventRows:
    table: pd.DataFrame
    first_row: Ints
    subject: Ints
    notes: list[str]

    @property
    def follows_own_subject(self) -> Flags:
        return np.diff(self.subject, prepend=-1) == 0

    def has(self, name: str) -> bool:
        return find_column(self.table, name) is not None

    def values(self, name: str, missing: float = 0.0) -> Floats:
        """A column's numbers, with `missing` for its empty cells, or for all if it is absent."""
        if (column := find_column(self.table, name)) is None:
            return np.full(len(self.subject), missing)
        values = numbers(self.table, column)
        values[np.isnan(values)] = missing
        return values

    def codes(self, name: str, lowest: int, highest: int, meaning: str) -> Ints:
        if not self.has(name):
            return np.zeros(len(self.subject), np.int64)
        values = self.values(name)
        is_allowed = (values >= lowest) & (values <= highest) & (values == np.rint(values))
        self.refuse(~is_allowed, name, f"{name} is {{value}}. Use {meaning}.")
        return values.astype(np.int64)

    def first(self, chosen: Flags) -> int:
        """The position of the chosen row that comes first in the file."""
        positions = np.flatnonzero(chosen)
        return int(positions[self.table.index.to_numpy()[positions].argmin()])

    def shown(self, position: int, name: str) -> str:
        column = find_column(self.table, name)
        value = None if column is None else self.table[column].iloc[position]
        if pd.isna(value):
            return "missing"
        return f"{value:.12g}" if isinstance(value, float | np.integer) else quoted(value)

    def refuse(self, faulty: Flags, name: str, message: str) -> None:
        """Raises for the first faulty row, if there is one. {value} in the message stands for its cell."""
        if faulty.any():
            position = self.first(faulty)
            raise DataError(
                message.replace("{value}", self.shown(position, name)),
                row_at(self.table, position),
                find_column(self.table, name) or name,
            )

    def note(self, chosen: Flags, message: str) -> None:
        if chosen.any():
            self.notes.append(f"{message}: {listed_rows(np.sort(self.table.index.to_numpy()[chosen]))}.")
