"""Columns into and out of a DataFrame as bare arrays. A Series for each would cost more than most models of one row."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionArray
from pandas.api.internals import create_dataframe_from_blocks  # type: ignore[import-not-found]

from latentia.arrays import Ints

Cells = NDArray[Any] | ExtensionArray


def cells_of(frame: pd.DataFrame, name: str) -> Cells:
    """The frame's own memory, read-only, since other requests may share it."""
    return _cells_at(frame, frame.columns.get_loc(name))


def all_cells(frame: pd.DataFrame) -> list[Cells]:
    return [_cells_at(frame, position) for position in range(len(frame.columns))]


def _cells_at(frame: pd.DataFrame, position: Any) -> Cells:
    # pandas has no public way to a column that does not build a Series.
    cells = frame._get_column_array(position)  # type: ignore[operator]
    if isinstance(cells, np.ndarray):
        cells.flags.writeable = False
    return cells


def frame_of(columns: Mapping[str, Cells], rows: int | pd.Index) -> pd.DataFrame:
    """Nothing is copied or converted."""
    index = rows if isinstance(rows, pd.Index) else pd.RangeIndex(rows)
    blocks = [
        (cells.reshape(1, len(index)) if isinstance(cells.dtype, np.dtype) else cells, place)
        for cells, place in zip(columns.values(), np.arange(len(columns))[:, None], strict=True)
    ]
    return create_dataframe_from_blocks(blocks, index, _header(tuple(columns)))


def rows_of(frame: pd.DataFrame, positions: Ints) -> pd.DataFrame:
    """As `frame.iloc[positions]`."""
    taken = {name: cells.take(positions) for name, cells in zip(frame.columns.tolist(), all_cells(frame), strict=True)}
    return frame_of(taken, frame.index.take(positions))


@lru_cache(maxsize=256)
def _header(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names, dtype="str")
