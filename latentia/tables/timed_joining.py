"""Adding values that have times of their own, such as scans, to event data."""

import numpy as np
import pandas as pd

from latentia.arrays import Flags, Floats, Ints
from latentia.errors import DataError
from latentia.tables.clock import DATE_COLUMNS
from latentia.tables.columns import find_column, numbers, require_column
from latentia.tables.events import Events, read_events
from latentia.tables.joining import Joined, Side, key_at, key_codes, keys_of, listed_keys, side_by_side
from latentia.tables.limits import check_size
from latentia.tables.notes import counted
from latentia.tables.rows import row_at

OTHER_EVENT = 2
# They describe one dose or one sample, so an added row never inherits them.
OWN_COLUMNS = {"AMT", "DV", "MDV", "CMT", "RATE", "II", "ADDL", "SS", "CENS", "BLQ", "BQL"}


def join_at(left: Side, right: Side, at: str, *, keep_unmatched: bool = True, suffix: str | None = None) -> Joined:
    """Each right row becomes an event at its time. Other rows get empty cells, for a model to fill by its own rule.

    A *period* is a run of a subject's rows over which time does not restart. None gains a row before its first,
    since that would move the start of its dynamics.
    """
    notes: list[str] = []
    events = read_events(left.frame)
    position = left.frame.index.get_indexer(events.table.index)  # of each event in the left table
    clock, at = _clock(left.frame), require_column(right.frame, at, "`at` names it, for the right dataset")
    time, taken = _times(left.frame.iloc[position], clock, events, right.frame, at)
    _refuse_pooled_times(right, at)
    opens = (np.diff(events.subject, prepend=-1) > 0) | (np.diff(time, prepend=0) < 0)
    period, firsts = np.cumsum(opens) - 1, np.flatnonzero(opens)

    left_keys, right_keys = keys_of(left, right)
    left_codes, right_codes = key_codes(left_keys, right_keys, notes)
    home = _periods([cells.iloc[position] for cells in left_keys], left_codes[position], period, right_codes)
    if (home < 0).any():
        notes.append(f"Not used from the right dataset, having no match: {listed_keys(right_keys, home < 0)}.")
    used = np.flatnonzero(home >= 0)
    _refuse_unclear_times(right.frame[at].iloc[used], home[used], taken[used])
    used = used[np.lexsort((taken[used], home[used]))]
    home, taken, start = home[used], taken[used], time[firsts[home[used]]]
    values = right.without_keys.drop(columns=at, errors="ignore").iloc[used]
    values = values.groupby([home, np.maximum(taken, start)]).last()
    if early := int((taken < start).sum()):
        notes.append(
            f"Earlier than the subject's first row: {counted(early, 'row')} of the right dataset. "
            "The latest values up to that row are put on it."
        )

    is_later = taken > start
    check_size(rows=len(time) + int(is_later.sum()), columns=left.frame.shape[1] + values.shape[1] + 1)
    period, time = np.append(period, home[is_later]), np.append(time, taken[is_later])
    is_new = np.arange(len(time)) >= len(position)
    order = np.lexsort((~is_new, time, period))
    follows = np.empty(len(order), np.int64)  # the event before each added row
    follows[order] = np.maximum.accumulate(np.where(is_new[order], -1, order))
    table = _with_event_kinds(left.frame.iloc[position], events, notes)
    if is_new.any():
        moments = right.frame[at].iloc[used[is_later]] if table[clock].dtype.kind == "M" else taken[is_later]
        table = _with_new_rows(table, period[~is_new], follows[is_new], {clock: np.asarray(moments)})
        notes.append(
            f"Added {counted(int(is_new.sum()), 'row')} with EVID 2, numbered from {table.index[len(position)]}."
        )

    match = values.index.get_indexer(pd.MultiIndex.from_arrays([period, time]))
    order = order[np.argsort(position[follows[order]], kind="stable")]
    is_served = np.isin(events.subject, events.subject[firsts[home]])
    notes.append(f"Matched {len(np.unique(events.subject[is_served])):,} of {counted(len(events.ids), 'subject')}.")
    if not is_served.all():
        fate = "Kept with empty cells" if keep_unmatched else "Dropped"
        keys = [cells.iloc[position] for cells in left_keys]
        notes.append(f"{fate}, having no match: {listed_keys(keys, ~is_served)}.")
        order = order if keep_unmatched else order[is_served[follows[order]]]
    added = values.reset_index(drop=True).reindex(match[order])
    return side_by_side(table.iloc[order], added, match[order] >= 0, suffix, notes)


def _clock(frame: pd.DataFrame) -> str:
    return (
        find_column(frame, "TIME") or find_column(frame, "DATETIME") or require_column(frame, "TIME", "`at` needs it")
    )


def _times(left: pd.DataFrame, clock: str, events: Events, right: pd.DataFrame, at: str) -> tuple[Floats, Floats]:
    """Those of both sides, on one scale."""
    is_dated, is_right_dated = left[clock].dtype.kind == "M", right[at].dtype.kind == "M"
    if is_dated and is_right_dated:
        origin, second = left[clock].min(), pd.Timedelta(seconds=1)
        return ((left[clock] - origin) / second).to_numpy(float), ((right[at] - origin) / second).to_numpy(float)
    if is_dated or is_right_dated or not np.array_equal(pd.to_numeric(left[clock], errors="coerce"), events.time):
        raise DataError(
            f"`at` cannot compare {clock} on the left with {at} on the right. "
            "Give both as elapsed time, or both as a date and time in one column.",
            column=at,
        )
    return events.time, numbers(right, at)


def _refuse_pooled_times(right: Side, at: str) -> None:
    latest = right.times.get(at.upper())
    if latest is not None and (is_pooled := latest.to_numpy() > right.frame[at].to_numpy()).any():
        message = "This embedding of the right dataset pools later rows too. Encode with a model that has no `pool_by`."
        raise DataError(message, row_at(right.frame, is_pooled.argmax()), at)


def _periods(keys: list[pd.Series], codes: Ints, period: Ints, wanted: Ints) -> Ints:
    """The period that has each wanted key, or -1."""
    is_wanted: Flags = (codes >= 0) & np.isin(codes, wanted)
    pairs = pd.DataFrame({"code": codes, "period": period})[is_wanted].drop_duplicates()
    if (is_repeat := pairs["code"].duplicated()).any():
        second = pairs.index[int(is_repeat.argmax())]
        raise DataError(
            f"Time restarts here, or another subject begins, under the same key {key_at(keys, second)}. A time could "
            "then mean either. Add a column that tells them apart, such as the period, to both datasets and to `on`.",
            row_at(keys[0], second),
            str(keys[0].name),
        )
    return pairs.set_index("code")["period"].reindex(wanted, fill_value=-1).to_numpy()


def _refuse_unclear_times(cells: pd.Series, period: Ints, taken: Floats) -> None:
    is_repeat = pd.MultiIndex.from_arrays([period, taken]).duplicated()
    for faulty, message in (
        (np.isnan(taken), "The right dataset has no time here. Give every row its time."),
        (is_repeat, "The right dataset has this subject and time twice. Keep one, or join each kind on its own."),
    ):
        if faulty.any():
            raise DataError(message, row_at(cells, faulty.argmax()), str(cells.name))


def _with_event_kinds(table: pd.DataFrame, events: Events, notes: list[str]) -> pd.DataFrame:
    if find_column(table, "EVID"):
        return table
    notes.append("Added the column EVID: 1 for a dose and 0 for a sample.")
    return table.assign(EVID=events.is_dose.astype(np.int64))


def _with_new_rows(table: pd.DataFrame, period: Ints, follows: Ints, cells: dict[str, np.ndarray]) -> pd.DataFrame:
    """They inherit what never changes within a period, so that a `where` on an arm or a split keeps them."""
    changes = table.groupby(period).nunique(dropna=False).max() > 1
    inherited = [
        name
        for name in table.columns
        if name.upper() in DATE_COLUMNS or not (changes[name] or name.upper() in OWN_COLUMNS)
    ]
    kind = require_column(table, "EVID", "it marks the added rows")
    code = OTHER_EVENT if table[kind].dtype.kind in "if" else str(OTHER_EVENT)
    new = table[inherited].iloc[follows].assign(**cells | {kind: code})
    return pd.concat([table, new.set_axis(table.index.max() + 1 + np.arange(len(new)))])
