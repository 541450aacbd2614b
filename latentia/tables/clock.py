"""The time of each event: TIME as it stands, or hours worked out from dates and clock times."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa

from latentia.arrays import Flags, Floats, Ints
from latentia.errors import DataError
from latentia.tables.cells import TEXT
from latentia.tables.columns import find_column
from latentia.tables.dates import CLOCK, clock_hours, is_date, match_date, read_dates
from latentia.tables.event_rows import EventRows

DATE_COLUMNS = ("DATE", "DAT1", "DAT2", "DAT3", "DATETIME")
HOUR = 3_600_000_000  # in microseconds: whole numbers keep equal times equal
DAY = 24 * HOUR
LAST_DAY_NUMBER = 99_999  # past spreadsheets' serial dates, and short of 240131


def calendar_hours(rows: EventRows, is_reset: Flags) -> Floats | None:
    """Hours since each subject's first row, or None where the table gives no dates or clock times to use."""
    time = find_column(rows.table, "TIME")
    dates = [column for name in DATE_COLUMNS if (column := find_column(rows.table, name))]
    if time is not None:
        cells = rows.table[time]
        rows.refuse(pd.isna(cells.array), time, "The time is missing. Give every row its time.")
    if time is None:
        if not dates:
            return None
        moments, source = _moments(rows, _only(dates)), dates[0]
    elif _holds_dates(cells):
        moments, source = _moments(rows, time), time
    elif _holds_clock_times(cells):
        moments, source = _time_of_day(rows, time), time
        if dates:
            moments, source = moments + _days(rows, _only(dates), moments), f"{dates[0]} and {time}"
        else:
            _refuse_unread_days(rows)
    elif dates and _is_hour_of_day(rows, time, dates[0], is_reset):
        moments = np.rint(rows.values(time) * HOUR).astype(np.int64)
        moments, source = moments + _days(rows, _only(dates), moments), f"{dates[0]} and {time}"
    else:
        if dates:
            rows.notes.append(f"{time} is read as elapsed time, and {dates[0]} is not used.")
        return None
    rows.notes.append(f"Time is in hours since each subject's first row, worked out from {source}.")
    return (moments - moments[rows.first_row[rows.subject]]) / HOUR


def _only(dates: list[str]) -> str:
    if len(dates) > 1:
        raise DataError(f"The columns {' and '.join(dates)} could each give the date of a row. Rename all but one.")
    return dates[0]


def _holds_dates(cells: pd.Series) -> bool:
    return cells.dtype.kind == "M" or (cells.dtype.kind == "O" and match_date(str(cells.iloc[0])) is not None)


def _holds_clock_times(cells: pd.Series) -> bool:
    return cells.dtype.kind == "O" and bool(cells.astype("str").str.contains(r"^\d+:\d").any())


def _time_of_day(rows: EventRows, column: str) -> Ints:
    codes, cells = pd.factorize(rows.table[column])
    clocks = [re.fullmatch(CLOCK, "0:00" if cell == "0" else cell) for cell in cells]
    hours = np.array([clock_hours(clock) if clock else np.nan for clock in clocks])[codes]
    rows.refuse(~(hours < 1e9), column, "{value} is not a clock time, as others in the column are. Write it as hh:mm.")
    return np.rint(hours * HOUR).astype(np.int64)


def _moments(rows: EventRows, column: str) -> Ints:
    cells = rows.table[column]
    rows.refuse(cells.isna().to_numpy(), column, "The date is missing. Give every row its date.")
    not_a_date = "{value} is not a date. Write the dates as YYYY-MM-DD."
    if cells.dtype.kind in "if":
        days = rows.values(column)
        if (np.abs(days) <= LAST_DAY_NUMBER).all():
            return np.rint(days * DAY).astype(np.int64)
        cells = pd.to_datetime(cells.map("{:.0f}".format).where(days >= 1e7), format="%Y%m%d", errors="coerce")
        rows.refuse(cells.isna().to_numpy(), column, not_a_date)
    if cells.dtype.kind == "M":
        return cells.to_numpy().astype("M8[us]").astype(np.int64)
    # Still text: the cells that were not dates may since have been filtered out.
    codes, distinct = pd.factorize(cells)
    first_rows = cells.index.to_numpy()[np.unique(codes, return_index=True)[1]]
    text = pa.array(distinct.tolist(), TEXT)
    if (dates := read_dates(text, column, first_rows)) is None:
        rows.refuse(np.array([not is_date(cell) for cell in distinct])[codes], column, not_a_date)
        raise DataError(
            "The dates mix orders of day and month, or time zones. Write them as YYYY-MM-DD.", column=column
        )
    return dates.values.astype(np.int64)[codes]


def _days(rows: EventRows, column: str, time_of_day: Ints) -> Ints:
    moments = _moments(rows, column)
    rows.refuse(
        (moments % DAY != 0) & (moments % DAY != time_of_day),
        column,
        "{value} has a time of day that differs from TIME. Give the date alone, or remove TIME.",
    )
    rows.refuse(time_of_day > DAY, "TIME", f"{{value}} is not a time of day. If it is elapsed time, rename {column}.")
    return moments - moments % DAY


def _changes(rows: EventRows, column: str) -> Flags:
    codes, _ = pd.factorize(rows.table[column])
    return rows.follows_own_subject & (codes != np.roll(codes, 1))


def _refuse_unread_days(rows: EventRows) -> None:
    for column, dtype in zip(rows.table.columns, rows.table.dtypes, strict=True):
        if dtype.kind == "M" or column.upper() == "DAY":
            rows.refuse(
                _changes(rows, column),
                column,
                "The day changes to {value}, but TIME holds clock times and there is no DATE column. "
                "Rename this column to DATE, or give TIME as hours elapsed.",
            )


def _is_hour_of_day(rows: EventRows, time: str, date: str, is_reset: Flags) -> bool:
    """Beside dates, a numeric TIME is the hour of the day to NONMEM, and elapsed time to most other people."""
    hours = rows.values(time)
    is_new_day = _changes(rows, date) & ~is_reset
    if hours.min() < 0 or hours.max() > 24 or not is_new_day.any():
        return False
    if (is_new_day & (hours < np.roll(hours, 1))).any():
        return True
    if hours[rows.first_row[:-1]].any():
        rows.refuse(
            is_new_day,
            time,
            f"{{value}} could be the hour of the day in {date}, or elapsed time. "
            f"Write clock times as hh:mm, or rename {date} so that it is not used.",
        )
    return False
