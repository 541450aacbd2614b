"""Columns before they are typed: Arrow arrays of text, or the numbers and dates that a format holds natively."""

import datetime as dt
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from latentia.arrays import Flags
from latentia.errors import DataError
from latentia.tables.notes import quoted

TEXT = pa.large_string()
NO_TEXT = pa.scalar(None, TEXT)
MISSING = (".", "NA")
MISSING_CELLS = pa.array(["", *MISSING], TEXT)
# These could be real labels, so they count as missing only among numbers or dates.
OTHER_MISSING = r"(?i)^(#?n/?a|n\.a\.|-?nan|nat|null|<na>)$"
LARGEST_EXACT = 2**53


@dataclass
class RawTable:
    names: list[str]
    columns: list[pa.Array]
    notes: list[str] = field(default_factory=list)
    has_semicolons: bool = False  # such files often have decimal commas


def flags(condition: pa.Array) -> Flags:
    return (condition.fill_null(False) if condition.null_count else condition).to_numpy(zero_copy_only=False)


def matches(text: pa.Array, pattern: str) -> Flags:
    return flags(pc.match_substring_regex(text, pattern))


def tidy(text: pa.Array) -> pa.Array:
    """Text without surrounding spaces, and null where it is missing."""
    text = pc.utf8_trim_whitespace(text)
    is_missing = pc.is_in(text, MISSING_CELLS)
    return pc.if_else(is_missing, NO_TEXT, text) if is_missing.true_count else text


def column_from_values(name: str, values: Sequence[Any]) -> pa.Array:
    """A column from the Python values of a sheet or of records, which may mix numbers, text and dates."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {str}:
        return pa.array(values, TEXT)
    if kinds <= {int, float} and not any(abs(value) > LARGEST_EXACT for value in values if type(value) is int):
        return pa.array(values, pa.float64())
    for row, value in enumerate(values, 1):
        if isinstance(value, list | dict):
            raise DataError(f"{quoted(value)} is a list or an object. Give one number or text a cell.", row, name)
    return pa.array([spell(value) for value in values], TEXT)


def spell(value: object) -> str:
    """A native value as text that reads back as that value."""
    match value:
        case None:
            return ""
        case bool():
            return str(int(value))
        case float() if math.isnan(value):
            return ""
        case float() if value.is_integer() and abs(value) <= LARGEST_EXACT:
            return str(int(value))
        case float():
            # A fourth decimal keeps 1.234 from being taken for 1234 beside cells typed with decimal commas.
            return re.sub(r"^(-?[1-9]\d{0,2}\.\d{3})$", r"\g<1>0", str(value))
        case dt.timedelta():
            minutes, seconds = divmod(abs(value).total_seconds(), 60)
            sign = "-" if value < dt.timedelta(0) else ""
            return f"{sign}{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
    return str(value)
