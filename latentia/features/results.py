"""Lays a verb's columns out as a table."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentia.errors import InputError
from latentia.features.column import Column
from latentia.tables.columns import require_column
from latentia.tables.frames import Cells, cells_of, frame_of


def require_data(data: pd.DataFrame | None, keep: list[str]) -> pd.DataFrame:
    """Checks a row-wise verb's input before anything is computed."""
    if data is None:
        raise InputError("This request needs data. Give `dataset` or `rows`.")
    for name in keep:
        require_column(data, name, "`keep` names it")
    return data


def row_table(
    data: pd.DataFrame, own: Mapping[str, Cells], keep: list[str], positions: NDArray[np.intp] | None = None
) -> pd.DataFrame:
    """`row`, the verb's `own` columns, then those to `keep`.

    `positions` gives each result's place in `data`, where they are not one for one. A kept column whose name is
    taken by something else comes back as NAME_input, so that a prediction can stand beside the truth.
    """
    chosen = np.arange(len(data)) if positions is None else positions
    columns: dict[str, Cells] = {"row": data.index.to_numpy()[chosen]}
    for name, cells in own.items():
        columns[_free_name(name, columns)] = cells
    for name in dict.fromkeys(keep):
        cells = cells_of(data, require_column(data, name, "`keep` names it")).take(chosen)
        if name not in columns or not pd.Series(columns[name]).equals(pd.Series(cells)):
            columns[_free_name(name, columns)] = cells
    return frame_of(columns, len(chosen))


def restored_cells(columns: list[Column], values: Mapping[str, NDArray[Any]], rows: int) -> dict[str, Cells]:
    """New rows with the training table's types, ranges and rounding. A constant needs no entry in `values`."""
    constants = {
        column.name: np.full(rows, 0.0 if column.levels else np.nan) for column in columns if column.kind == "constant"
    }
    given = constants | dict(values)
    return {column.name: column.restore(given[column.name]) for column in columns}


def _free_name(name: str, taken: Mapping[str, Any]) -> str:
    while name in taken:
        name += "_input"
    return name
