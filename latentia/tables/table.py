"""A typed table, made from the raw columns that any format gives."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from latentia.errors import DataError
from latentia.tables.cells import RawTable, column_from_values
from latentia.tables.column_types import type_columns
from latentia.tables.frames import frame_of
from latentia.tables.layout import drop_marked_rows, settle_names
from latentia.tables.picture_intake import take_in_picture_columns

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame  # the index holds row numbers, from 1
    notes: list[str]  # what was dropped or reinterpreted


def typed(raw: RawTable) -> Table:
    settle_names(raw)
    if not raw.columns or not len(rows := drop_marked_rows(raw)):
        raise DataError("The table has no data rows. Send column names and at least one row of values.")
    take_in_picture_columns(raw, rows)
    index = pd.RangeIndex(1, len(rows) + 1) if rows[-1] == len(rows) else pd.Index(rows)
    return Table(frame_of(type_columns(raw, rows), index), raw.notes)


def table_of_columns(columns: Mapping[str, Sequence[Any]], notes: list[str]) -> Table:
    return typed(RawTable(list(columns), [column_from_values(*column) for column in columns.items()], notes))


def split_note(splits: Sequence[str | None]) -> str:
    sizes = ", ".join(f"{count:,} {split}" for split, count in Counter(splits).items())
    return f'Column split marks the parts ({sizes}). To fit to one alone, use `"where": "split == \\"train\\""`.'
