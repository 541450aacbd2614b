"""Which columns a model uses."""

from collections.abc import Collection

import pandas as pd

from latentia.errors import DataError
from latentia.features.column import Column
from latentia.features.kinds import kind_of
from latentia.tables.columns import require_column

LEFT_OUT = {"identifier": "an identifier", "text": "free text"}


def choose_columns(
    frame: pd.DataFrame, names: list[str] | None, *, field: str = "columns", besides: Collection[str] = ()
) -> tuple[list[Column], list[str]]:
    """The columns named in the spec's `field`, or else all but identifiers and free text; and warnings.

    They are outlines, with no rounding. `besides` holds the columns that have another role, such as targets.
    """
    if names is None:
        chosen = [name for name in frame.columns if name not in besides]
    else:
        chosen = list(dict.fromkeys(require_column(frame, name, f"`{field}` names it") for name in names))
    columns, warnings = [], []
    for name in chosen:
        kind = kind_of(name, frame[name])
        if kind in LEFT_OUT and names is None:
            warnings.append(f"Column {name} looks like {LEFT_OUT[kind]}, so it is left out. `{field}` can name it.")
            continue
        columns.append(column := Column.outline(frame, name, kind))
        if kind in LEFT_OUT and column.has_levels:
            warnings.append(f"Column {name} looks like {LEFT_OUT[kind]}. The model stores its cells, as levels.")
        elif kind == "constant":
            what = "has one value throughout" if column.levels else "is empty"
            warnings.append(f"Column {name} {what}, so the model learns nothing from it.")
    return columns, warnings


def require_variation(columns: list[Column]) -> None:
    if all(column.kind == "constant" for column in columns):
        raise DataError(
            "No column is left to model: each is constant, empty, an identifier or free text. "
            "Add rows or columns that vary, or name the columns to use."
        )


def require_rows(frame: pd.DataFrame, least: int, what: str) -> None:
    """`what` completes "... needs at least 10", as in "a mixture of 5 components"."""
    if len(frame) < least:
        raise DataError(
            f"There are too few rows: {len(frame):,}, and {what} needs at least {least:,}. Add rows, or loosen `where`."
        )
