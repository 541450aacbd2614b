"""Dates in their usual spellings. The order of day and month is never guessed."""

import datetime as dt
import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from latentia.arrays import Ints
from latentia.errors import DataError
from latentia.tables.notes import quoted

MONTH_NAMES = "january february march april may june july august september october november december"
MONTHS = {name[:length]: number for number, name in enumerate(MONTH_NAMES.split(), 1) for length in (3, 4, 9)}
NONMEM_ORDERS = {"DAT1": "dmy", "DAT2": "ymd", "DAT3": "ydm"}
ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first", "ydm": "year, day, month"}

CLOCK = r"(?P<hour>\d{1,9}):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))? ?(?P<half>[AaPp][Mm])?"
TIME_OF_DAY = rf"(?:(?:T|:|,? +){CLOCK} ?(?P<zone>Z|UTC|[-+]\d\d(?::?\d\d)?)?)?"
DATE_SPELLINGS = [
    re.compile(date + TIME_OF_DAY)
    for date in (
        r"(?P<a>\d{4})(?P<mark>[-/.])(?P<b>\d\d?)(?P=mark)(?P<c>\d\d?)",
        r"(?P<a>\d\d?)(?P<mark>[-/.])(?P<b>\d\d?)(?P=mark)(?P<c>\d{4})",
        r"(?P<a>\d\d?)(?P<mark>[-/])(?P<b>\d\d?)(?P=mark)(?P<c>\d\d?)",
        r"(?P<a>\d\d)(?P<mark>\.)(?P<b>\d\d)\.(?P<c>\d\d)",
        r"(?P<day>\d\d?)\.?[- /]?(?P<month>[A-Za-z]{3,9})[.,]?[- /]?(?P<year>\d{4}|\d\d)",
        r"(?P<month>[A-Za-z]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})",
        r"(?P<year>\d{4})[- /](?P<month>[A-Za-z]{3,9})[- /](?P<day>\d\d?)",
    )
]


class Dates(NamedTuple):
    values: NDArray[np.datetime64]
    how: str  # the reading that was taken, for a note; empty for ISO dates


def match_date(cell: str) -> re.Match[str] | None:
    return next((found for spelling in DATE_SPELLINGS if (found := spelling.fullmatch(cell))), None)


def is_date(cell: str) -> bool:
    return (date := match_date(cell)) is not None and bool(_possible_readings([date], None))


def clock_hours(clock: re.Match[str]) -> float:
    hour = int(clock["hour"])
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"].lower() == "pm" else 0)
    return hour + int(clock["minute"]) / 60 + float((clock["second"] or "0").replace(",", ".")) / 3600


def read_dates(cells: pa.Array, column: str, rows: Ints) -> Dates | None:
    """Distinct cells as dates, or None unless all of them are. `rows` says where each first appears."""
    if match_date(cells[0].as_py()) is None:
        return None
    fixed_order = NONMEM_ORDERS.get(column.upper())
    if fixed_order != "ydm":
        with suppress(pa.ArrowInvalid):
            return Dates(cells.cast(pa.timestamp("us")).to_numpy(), "")
    found = [date for cell in cells.to_pylist() if (date := match_date(cell))]
    if len(found) < len(cells) or len({date["zone"] is None for date in found}) > 1:
        return None
    readings = _possible_readings(found, fixed_order)
    if not readings:
        return None
    (order, values), *others = readings.items()
    for other_order, other in others:
        if (other != values).any():
            first = int((other != values).argmax())
            raise DataError(
                f"{quoted(cells[first])} could be {values[first].astype('M8[D]')} ({ORDER_NAMES[order]}) or "
                f"{other[first].astype('M8[D]')} ({ORDER_NAMES[other_order]}). Write the dates as YYYY-MM-DD.",
                int(rows[first]),
                column,
            )
    how = f"{quoted(cells[0])} is {values[0].item().isoformat(' ').removesuffix(' 00:00:00')}"
    return Dates(values, how + (" UTC" if found[0]["zone"] else ""))


def _possible_readings(found: list[re.Match[str]], fixed_order: str | None) -> dict[str, NDArray[np.datetime64]]:
    readings = {}
    for order in [fixed_order] if fixed_order else ["dmy", "mdy", "ymd"]:
        with suppress(ValueError, KeyError, OverflowError):
            readings[order] = np.array([_moment(date, order) for date in found], dtype="M8[us]")
    if "dmy" in readings and all(date.groupdict().get("mark") == "." for date in found):
        readings.pop("mdy", None)  # no country writes the month first with points
    # Nearly any 31/01/24 is also a year-first date. That reading is a rival only if its dates lie closer together.
    spans = {order: np.ptp(values) for order, values in readings.items()}
    if "ymd" in spans and any(span <= spans["ymd"] for order, span in spans.items() if order != "ymd"):
        del readings["ymd"]
    return readings


def _moment(date: re.Match[str], order: str) -> dt.datetime:
    if "month" in date.re.groupindex:
        year, month, day = date["year"], MONTHS[date["month"].lower()], date["day"]
    else:
        parts = dict(
            zip("ymd" if len(date["a"]) == 4 and order != "ydm" else order, date.group("a", "b", "c"), strict=True)
        )
        year, month, day = parts["y"], int(parts["m"]), parts["d"]
    if len(year) == 1:
        raise ValueError(year)
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000
    hours = clock_hours(date) if date["hour"] else 0
    if hours > 24:
        raise ValueError(hours)
    if date["zone"] and date["zone"][0] in "+-":
        offset = date["zone"][1:].replace(":", "")
        hours -= (int(offset[:2]) + int(offset[2:] or 0) / 60) * (1 if date["zone"][0] == "+" else -1)
    return dt.datetime(century + int(year), month, int(day)) + dt.timedelta(hours=hours)
