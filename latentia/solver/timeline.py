"""Lays a table's rows out as tracks of items, with additional doses written out. Done once for each table."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from latentia.arrays import Floats, Ints
from latentia.caches import cached_property
from latentia.language.model import Definition
from latentia.solver import schedule as kinds
from latentia.solver.covariates import Covariates
from latentia.tables.events import Events

# Times closer than this share of a track's span are ties: 3 * 0.7 is not 2.1.
TIE = 1e-12
INFUSION_CYCLE = 24.0  # any length finds the steady state of a constant infusion


class Ragged(NamedTuple):
    """Rows grouped by subject: subject s has rows[first[s] : first[s + 1]]."""

    rows: Any
    first: Ints


@dataclass(frozen=True)
class Timeline:
    items: Any
    tracks: Ragged
    cycles: Ragged  # a track of one dosing interval for each steady-state dose
    contexts: Ragged
    doses: Ragged
    rows: Floats  # each row of the events, as `Equations.row`

    @cached_property
    def items_before(self) -> Ints:
        """[2, items + 1]: how many are contexts, and how many trains of earlier doses."""
        is_kind = [self.items["kind"] == kind for kind in (kinds.CONTEXT, kinds.EARLIER_DOSES)]
        return np.hstack([[[0], [0]], np.cumsum(is_kind, axis=1)])


class _Entries(NamedTuple):
    """The moments at which anything happens, in order: rows, additional doses, and starts at 0."""

    track: Ints
    row: Ints
    time: Floats
    key: Floats
    is_row: Any
    is_dose: Any


def ragged(rows: Any, subject: Ints, subjects: int) -> tuple[Ragged, Ints]:
    """The rows grouped by subject, and where each has gone within its subject."""
    order = np.argsort(subject, kind="stable")
    first = np.searchsorted(subject[order], np.arange(subjects + 1))
    place = np.empty(len(order), np.int64)
    place[order] = np.arange(len(order))
    return Ragged(np.ascontiguousarray(rows[order]), first), place - first[subject]


def counting(lengths: Ints) -> tuple[Ints, Ints]:
    """For lengths [2, 3], the owners [0, 0, 1, 1, 1] and the places [0, 1, 0, 1, 2]."""
    owner = np.repeat(np.arange(len(lengths)), lengths)
    return owner, np.arange(len(owner)) - (np.cumsum(lengths) - lengths)[owner]


def build_timeline(
    model: Definition, events: Events, covariates: Covariates, dosed: Ints, slots: Ints, sampled: Ints
) -> Timeline:
    """`dosed` and `slots` give each row's state and where its dose enters; `sampled` gives the row of each sample."""
    subjects, subject = len(events.ids), events.subject
    opens = events.is_reset | (events.steady == 1)
    from_zero = np.zeros(len(subject), bool)
    from_zero[events.first_row[:-1]] = bool(model.start and model.start.at_zero)
    from_zero &= ~opens & (events.time > 0)
    opens[events.first_row[:-1]] = True
    openings = np.flatnonzero(opens)
    ends = np.maximum.reduceat(events.time, openings)
    ties = TIE * np.maximum(np.abs(events.time[openings]), np.abs(ends))
    entries = _entries(events, np.cumsum(opens) - 1, ends, ties, from_zero)
    is_first = np.diff(entries.track, prepend=-1) > 0
    of_row = np.flatnonzero(entries.is_row)

    def latest(flags: Any) -> Ints:
        return np.maximum.accumulate(np.where(flags | is_first, np.arange(len(flags)), 0))

    last_dose, last_row = latest(entries.is_dose), entries.row[latest(entries.is_row)]
    clocks = np.column_stack([entries.time, entries.time[last_dose], entries.is_dose[last_dose]])
    rows = np.column_stack([clocks[of_row], covariates.on_row])

    # A context opens wherever something changes that the dynamics read.
    slopes = covariates.slopes[last_row] * ~(is_first & ~entries.is_row)[:, None]
    levels = np.where(
        (is_first & ~entries.is_row)[:, None], covariates.on_row[last_row], covariates.after_row[last_row]
    )
    after = np.column_stack([events.time[last_row], clocks[:, 1:], levels, slopes])
    read = model.reads(derivative.expression for derivative in model.derivatives)
    read |= {block.per for block in model.blocks if block.per and read & set(block.names)}
    matters = [False, *["tad" in read] * 2, *(name in read for name in covariates.names + model.interpolated)]
    changes = np.flatnonzero(is_first | np.diff(after[:, matters], axis=0, prepend=0).any(axis=1))
    starts = np.flatnonzero(is_first & bool(model.initials))
    at_start = np.column_stack([clocks[starts], covariates.on_row[entries.row[starts]], 0 * slopes[starts]])

    steady = np.flatnonzero((events.steady > 0) & (dosed >= 0))
    is_endless = (events.amount == 0) & (events.steady > 0) & (events.rate != 0)
    period = np.where(events.interval[steady] > 0, events.interval[steady], INFUSION_CYCLE)
    in_cycle = np.column_stack([rows[steady], 0 * covariates.slopes[steady]])
    in_cycle[:, 1] -= period

    owners = np.concatenate([entries.row[changes], entries.row[starts], steady])
    contexts, numbers = ragged(np.vstack([after[changes], at_start, in_cycle]), subject[owners], subjects)
    of_change, of_start, of_cycle = np.split(numbers, np.cumsum([len(changes), len(starts)]))
    given = np.flatnonzero(dosed >= 0)
    dose_number = np.zeros(len(subject), np.int64)
    dose_rows = np.column_stack([rows[given], events.amount[given], events.rate[given], dosed[given]])
    doses, dose_number[given] = ragged(dose_rows, subject[given], subjects)
    steady_number = ragged(steady, subject[steady], subjects)[1]

    items = _Items(entries.track, entries.time, entries.key)
    until = np.append(np.where(is_first[changes[1:]], np.inf, entries.time[changes[1:]]), np.inf)
    items.add(changes, kinds.CONTEXT, of_change, span=until)
    items.add(starts, kinds.INITIAL, of_start)
    items.add(of_row[steady], kinds.STEADY, steady_number)
    repeats = ~is_endless[steady]
    train = steady[repeats]
    items.add(of_row[train], kinds.EARLIER_DOSES, dose_number[train], slots[train], period[repeats])
    dosing = np.flatnonzero(entries.is_dose & ((dosed >= 0) & ~is_endless)[entries.row])
    items.add(dosing, kinds.DOSE, dose_number[entries.row[dosing]], slots[entries.row[dosing]])
    items.add(of_row[sampled], kinds.SAMPLE, ragged(sampled, subject[sampled], subjects)[1])
    main_items, tracks = items.finish(ties, offset=0)

    # Each cycle has two entries, its start and its end, with a sample of the states at both.
    cycle_ties = TIE * (np.abs(events.time[steady]) + period)
    times = np.column_stack([events.time[steady] - period, events.time[steady]])
    keys = times - np.outer(cycle_ties, [0, 2])
    first = 2 * np.arange(len(steady))
    items = _Items(np.repeat(np.arange(len(steady)), 2), times.ravel(), keys.ravel())
    items.add(first, kinds.CONTEXT, of_cycle, span=events.time[steady])
    items.add(first, kinds.INITIAL, of_cycle)
    items.add(first, kinds.STEADY, steady_number)
    items.add(first, kinds.SAMPLE, 2 * steady_number)
    items.add(first[repeats], kinds.EARLIER_DOSES, dose_number[train], slots[train], period[repeats])
    items.add(first, np.where(repeats, kinds.DOSE, kinds.ENDLESS_INFUSION), dose_number[steady], slots[steady])
    items.add(first + 1, kinds.SAMPLE, 2 * steady_number + 1)
    cycle_items, cycles = items.finish(cycle_ties, offset=len(main_items))

    return Timeline(
        items=np.concatenate([main_items, cycle_items]),
        tracks=ragged(tracks, subject[openings], subjects)[0],
        cycles=ragged(cycles, subject[steady], subjects)[0],
        contexts=contexts,
        doses=doses,
        rows=rows,
    )


def _entries(events: Events, track: Ints, ends: Floats, ties: Floats, from_zero: Any) -> _Entries:
    # Additional doses past the end of their track are never given: a reset or a steady state cancels them.
    room = (ends[track] - events.time) / np.where(events.interval > 0, events.interval, np.inf)
    repeated, repeat = counting(np.minimum(events.additional, np.ceil(room)).astype(np.int64))
    later = events.time[repeated] + (repeat + 1) * events.interval[repeated]
    early = np.flatnonzero(from_zero)
    row = np.concatenate([early, np.arange(len(track)), repeated])
    time = np.concatenate([np.zeros(len(early)), events.time, later])
    kind = np.repeat([0, 1, 2], [len(early), len(track), len(repeated)])
    # An additional dose comes after a row at the same time.
    key = time + (kind == 2) * ties[track[row]]
    # Complex numbers sort by both parts, and faster than `lexsort` where most are in order already.
    order = np.argsort(track[row] + 1j * key, kind="stable")
    row, kind = row[order], kind[order]
    return _Entries(track[row], row, time[order], key[order], kind == 1, events.is_dose[row] & (kind > 0))


class _Items:
    """Items that share an entry happen in the order in which they were added."""

    def __init__(self, track: Ints, time: Floats, key: Floats) -> None:
        self._track, self._time, self._key = track, time, key
        self._parts: list[list[Any]] = []

    def add(self, entries: Ints, kind: Any, index: Ints, slot: Any = -1, span: Any = 0.0) -> None:
        self._parts.append([np.full(len(entries), field) for field in (entries, kind, index, slot, span)])

    def finish(self, ties: Floats, offset: int) -> tuple[Any, Any]:
        entries, *fields = map(np.concatenate, zip(*self._parts, strict=True))
        order = np.argsort(entries, kind="stable")
        entries = entries[order]
        items = np.empty(len(entries), kinds.ITEM)
        items["time"], items["key"] = self._time[entries], self._key[entries]
        items["kind"], items["index"], items["slot"], items["span"] = (field[order] for field in fields)
        bounds = offset + np.searchsorted(self._track[entries], np.arange(len(ties) + 1))
        tracks = np.zeros(len(ties), kinds.TRACK)
        tracks["tie"], tracks["first"], tracks["last"] = ties, bounds[:-1], bounds[1:]
        return items, tracks
