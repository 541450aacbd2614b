"""Finding a column by name, and reading it as numbers."""

import difflib
import re
import weakref

import numpy as np
import pandas as pd
import pyarrow as pa

from latentia.arrays import Floats
from latentia.errors import DataError
from latentia.tables.cells import OTHER_MISSING, matches
from latentia.tables.frames import cells_of
from latentia.tables.notes import quoted
from latentia.tables.numerals import PLAIN_NUMBER
from latentia.tables.pictures import is_picture_column
from latentia.tables.rows import row_at

CENSORED_VALUE = re.compile(r"[<>≤≥]|(BLQ|BQL|BLOQ|BLLOQ|LLOQ|LOQ|BLD|BDL|LOD|ND|ALQ|ULOQ)\b", re.IGNORECASE)
# By id, since an index is immutable but cannot be hashed.
_SPELLINGS: dict[int, dict[str, list[str]]] = {}


def find_column(frame: pd.DataFrame, name: str) -> str | None:
    """The column with this exact name, or else the one that has it in another letter case."""
    found = _spellings(frame.columns).get(name.casefold(), [])
    if name in found:
        return name
    if len(found) > 1:
        raise DataError(f"The columns {' and '.join(found)} could each be {name}. Rename all but one of them.")
    return found[0] if found else None


def _spellings(names: pd.Index) -> dict[str, list[str]]:
    """Kept while the index lives, so that finding every column of a wide table takes linear time."""
    if (known := _SPELLINGS.get(id(names))) is None:
        known = {}
        for name in names.tolist():
            known.setdefault(name.casefold(), []).append(name)
        _SPELLINGS[id(names)] = known
        weakref.finalize(names, _SPELLINGS.pop, id(names), None)
    return known


def require_column(frame: pd.DataFrame, name: str, why: str) -> str:
    """`why` says what the column is needed for, as in "the model observes it"."""
    if (found := find_column(frame, name)) is not None:
        return found
    spellings = {column.casefold(): column for column in frame.columns}
    near = difflib.get_close_matches(name.casefold(), spellings, n=3)
    near += [column for column in spellings if name.casefold() in re.split(r"[\W_]+", column) and column not in near]
    if near:
        hint = f"Did you mean {' or '.join(spellings[column] for column in near[:3])}?"
    else:
        hint = f"The columns are {', '.join(frame.columns[:30])}{', ...' if frame.shape[1] > 30 else '.'}"
    raise DataError(f"The table has no column {name}: {why.rstrip('.')}. Add it, or rename a column. {hint}")


def numbers(frame: pd.DataFrame, column: str) -> Floats:
    """A fresh array of the column's values, with NaN where one is missing."""
    if (stored := cells_of(frame, column)).dtype.kind in "fiub":
        values = np.array(stored, np.float64)
        faulty = np.isinf(values)
    elif is_picture_column(cells := frame[column]):
        raise DataError("This column holds pictures, and numbers are needed. Name another column.", column=column)
    else:
        text = pa.array(cells.astype("str"), pa.large_string())
        is_number = matches(text, PLAIN_NUMBER)
        values = np.full(len(cells), np.nan)
        values[is_number] = text.filter(is_number).cast(pa.float64()).to_numpy()
        faulty = ~np.isfinite(values) & cells.notna().to_numpy() & ~matches(text, OTHER_MISSING)
    if faulty.any():
        first = int(faulty.argmax())
        value = str(stored[first])
        raise DataError(f"{quoted(value)} is not a finite number. {_remedy(value)}", row_at(frame, first), column)
    return values


def _remedy(value: str) -> str:
    if CENSORED_VALUE.match(value):
        return (
            "For a value beyond a limit of quantification, write the limit itself in this cell and add a CENS column: "
            "1 if the true value is below it, -1 if above, 0 on other rows. Or leave the row out with `where`."
        )
    if re.fullmatch(r"[-+]?[\d.]*,[\d.,]*", value):
        return "Write every number in the column with a decimal point and no thousands separator."
    return "Correct it, empty the cell, or leave the row out with `where`."
