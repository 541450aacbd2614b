"""A table in NONMEM's layout, checked and turned into arrays."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from latentia.arrays import Flags, Floats, Ints
from latentia.errors import DataError, InputError
from latentia.tables.clock import DATE_COLUMNS, calendar_hours
from latentia.tables.columns import find_column, require_column
from latentia.tables.dosing import read_dosing
from latentia.tables.event_rows import EventRows
from latentia.tables.notes import counted
from latentia.tables.rows import row_at


@dataclass(frozen=True)
class Events:
    """One entry per row. Rows are grouped by subject, in order of first appearance, and otherwise keep file order."""

    table: pd.DataFrame  # the rows in that order; the index holds their row numbers
    ids: list[str]
    first_row: Ints  # subject s has the entries first_row[s]:first_row[s + 1]
    subject: Ints
    time: Floats
    is_dose: Flags  # EVID 1 or 4
    is_reset: Flags  # EVID 3 or 4
    is_sample: Flags  # EVID 0: predicted and simulated, whether or not it has a value
    is_ignored: Flags  # MDV 1: its value is never fitted
    amount: Floats  # this and the rest are 0 where they do not apply
    rate: Floats  # -1: the model gives the rate; -2: the model gives the duration
    interval: Floats
    additional: Ints
    steady: Ints
    censored: Ints  # 1: the true value is below the recorded one; -1: above


def read_events(frame: pd.DataFrame) -> Events:
    """Applies the rules of event data that hold whatever the model is."""
    return _read(frame, notes=[])


def describe_events(frame: pd.DataFrame) -> list[str]:
    """What an upload holds as event data, or which rule it breaks. Empty for any other table."""
    names = {name.upper() for name in frame.columns}
    if "ID" not in names or not (names & {"TIME", "AMT", "EVID"} or ("DV" in names and names & set(DATE_COLUMNS))):
        return []
    notes: list[str] = []
    try:
        events = _read(frame, notes)
    except InputError as error:
        return [f"As it stands, the table cannot be used as event data. {error}"]
    doses = counted(int(events.is_dose.sum() + events.additional.sum()), "dose")
    if events.additional.any():
        doses += f" ({events.additional.sum():,} from ADDL)"
    samples = counted(int(events.is_sample.sum()), "sample")
    if ignored := int((events.is_sample & events.is_ignored).sum()):
        samples += f" ({ignored:,} with MDV 1, not fitted)"
    return [f"Event data: {counted(len(events.ids), 'subject')}, {doses} and {samples}.", *notes]


def _read(frame: pd.DataFrame, notes: list[str]) -> Events:
    rows, ids, is_apart = _group_by_subject(frame, notes)
    dosing = read_dosing(rows)
    is_dose = (dosing.evid == 1) | (dosing.evid == 4)
    is_reset = dosing.evid >= 3
    is_sample = dosing.evid == 0
    is_ignored = rows.codes("MDV", 0, 1, "1 for a value that is not to be fitted, or 0") == 1
    if rows.has("MDV"):
        rows.refuse(
            ~is_sample & (rows.values("MDV", missing=1) == 0) & _has_value(rows),
            "MDV",
            "MDV is {value} beside a DV, but the row is a dose or another event. "
            "Put the sample on a row of its own, or set MDV to 1.",
        )
    rows.note(~is_sample & ~is_ignored & _has_value(rows), "DV is not used where the row is not a sample")
    censored = rows.codes("CENS", -1, 1, "1 if the true value is below the recorded one, -1 if above, or 0")

    table = rows.table
    if (time := calendar_hours(rows, is_reset)) is not None:
        table = table.assign(**{find_column(table, "TIME") or "TIME": time})
    else:
        if is_dose.any():
            require_column(table, "TIME", "doses need a time")
        time = rows.values("TIME")
    _refuse_falling_time(rows, time, is_reset, is_apart)
    rows.note(is_apart, "Joined to the earlier rows of the same ID, with other subjects between them")
    return Events(
        table=table,
        ids=ids,
        first_row=rows.first_row,
        subject=rows.subject,
        time=time,
        is_dose=is_dose,
        is_reset=is_reset,
        is_sample=is_sample,
        is_ignored=is_ignored,
        amount=dosing.amount,
        rate=dosing.rate,
        interval=dosing.interval,
        additional=dosing.additional,
        steady=dosing.steady,
        censored=np.where(is_sample, censored, 0),
    )


def _group_by_subject(frame: pd.DataFrame, notes: list[str]) -> tuple[EventRows, list[str], Flags]:
    """Also marks each row that has another subject's rows between it and its own subject's last."""
    column = require_column(frame, "ID", "event data names the subject of each row")
    if frame.empty:
        raise DataError("No rows are left to use. Check the data and the `where` filter.")
    subject, ids = frame[column].array.factorize()
    if (subject < 0).any():
        raise DataError(
            "The ID is missing. Repeat it on each of the subject's rows.", row_at(frame, subject.argmin()), column
        )
    is_apart = np.zeros(len(frame), dtype=bool)
    if (np.diff(subject) < 0).any():
        order = np.argsort(subject, kind="stable")
        frame, subject = frame.iloc[order], subject[order]
        is_apart[1:] = (np.diff(subject) == 0) & (np.diff(order) > 1)
    first_row = np.searchsorted(subject, np.arange(len(ids) + 1))
    return EventRows(frame, first_row, subject.astype(np.int64), notes), [str(name) for name in ids.tolist()], is_apart


def _has_value(rows: EventRows) -> Flags:
    """Where DV holds more than the 0 that files put on dose rows as a filler."""
    if (column := find_column(rows.table, "DV")) is None:
        return np.zeros(len(rows.subject), dtype=bool)
    cells = rows.table[column]
    values = cells if cells.dtype.kind in "if" else pd.to_numeric(cells, errors="coerce")
    return np.abs(values.to_numpy(dtype=np.float64)) > 0


def _refuse_falling_time(rows: EventRows, time: Floats, is_reset: Flags, is_apart: Flags) -> None:
    falls = rows.follows_own_subject & (np.diff(time, prepend=time[0]) < 0)
    # A reset excuses a fall only within a run of rows: after other subjects, it may be a new person's first dose.
    falls &= ~is_reset | is_apart
    if not falls.any():
        return
    at = rows.first(falls)
    name = next(name for name in ("TIME", *DATE_COLUMNS) if rows.has(name))
    fall = f"from {rows.shown(at - 1, name)} in row {rows.table.index[at - 1]} to {rows.shown(at, name)}"
    if is_apart[at]:
        rows.refuse(
            falls,
            "ID",
            f"ID {{value}} comes back after other subjects, and its TIME falls {fall}. "
            "Give each person an ID of their own. If this is one person, put the rows together and in order.",
        )
    rows.refuse(
        falls,
        name,
        f"TIME falls {fall}, for subject {rows.shown(at, 'ID')}. Put the subject's rows in order of time "
        "(clock times past midnight need a DATE column), or mark a restart with EVID 3 or 4.",
    )
