"""A design with its samples replaced by a dense grid, for curves and for exposure."""

from dataclasses import replace
from typing import Any

import numpy as np

from latentia.arrays import Floats, Ints
from latentia.errors import LimitError
from latentia.language.model import Definition
from latentia.solver.design import Design, lay_out, row_fields
from latentia.solver.observations import Observations
from latentia.solver.timeline import counting
from latentia.tables.events import Events

MAX_POINTS = 5_000_000
FEWEST_IN_SEGMENT = 32
# Points stand this share of the span away from events, and so see both sides of a dose.
STANDOFF = 1e-10


def stretches(events: Events) -> Ints:
    """For each row, the number of its stretch: a subject's rows over which time does not restart."""
    return np.cumsum((np.diff(events.subject, prepend=-1) > 0) | (np.diff(events.time, prepend=0) < 0)) - 1


def on_grid(
    design: Design, starts: Floats, ends: Floats, points: int, responses: list[int], model: Definition | None = None
) -> Design:
    """About `points` samples of each response from the start to the end of each stretch, densest after doses."""
    events, stretch = design.events, stretches(design.events)
    owner, start, end = _segments(events, stretch, starts, ends)
    each = np.maximum(points // np.bincount(owner, minlength=len(starts))[owner], FEWEST_IN_SEGMENT)
    if each.sum() * len(responses) > MAX_POINTS:
        raise LimitError(
            f"The curves would need over {MAX_POINTS:,} points. Use fewer subjects, doses or a shorter window."
        )
    segment, place = counting(each)
    standoff = STANDOFF * (np.abs(starts) + np.abs(ends))[owner]
    start, end = start + standoff, end - standoff
    times = start[segment] + (end - start)[segment] * (place / (each[segment] - 1)) ** 3

    order = np.lexsort((np.concatenate([events.time, times]), np.concatenate([stretch, owner[segment]])))
    is_new = order >= len(stretch)
    # A new row has empty cells, which each covariate fills by its own rule.
    source = np.where(is_new, -1, order)
    previous = np.maximum.accumulate(source)
    subject = events.subject[previous]
    own = {name: np.where(is_new, cells.dtype.type(0), cells[previous]) for name, cells in row_fields(events).items()}
    needed = {name.casefold() for name in (*design.model.names, *design.model.occasion_columns)}
    table = events.table[[name for name in events.table.columns if name.casefold() in needed]]
    changed: dict[str, Any] = {
        "table": table.reset_index(drop=True).reindex(source).set_axis(events.table.index[previous]),
        "first_row": np.searchsorted(subject, np.arange(len(events.first_row))),
        "subject": subject,
        "time": np.concatenate([events.time, times])[order],
        "is_sample": is_new,
    }
    rows = np.repeat(np.flatnonzero(is_new), len(responses))
    zeros, empty = np.zeros(len(rows), np.int64), np.full(len(rows), np.nan)
    samples = Observations(rows, zeros, np.resize(responses, len(rows)), empty, zeros, empty, zeros > 0)
    dosed = np.where(is_new, -1, design.dosed[previous])
    return lay_out(model or design.model, replace(events, **own | changed), dosed, samples, design.structure.occasions)


def _segments(events: Events, stretch: Ints, starts: Floats, ends: Floats) -> tuple[Ints, Floats, Floats]:
    """Each stretch's window, cut at every dose, reset and known end of an infusion."""
    rows = np.flatnonzero(events.is_dose | events.is_reset)
    dose, repeat = counting(events.additional[rows] + 1)
    row = rows[dose]
    given = events.time[row] + repeat * events.interval[row]
    stopped = given + events.amount[row] / np.where(events.rate[row] > 0, events.rate[row], np.inf)
    every = np.arange(len(starts))
    owner = np.concatenate([every, every, stretch[row], stretch[row]])
    cuts = np.clip(np.concatenate([starts, ends, given, stopped]), starts[owner], ends[owner])
    order = np.lexsort((cuts, owner))
    owner, cuts = owner[order], cuts[order]
    is_open = (np.diff(owner) == 0) & (np.diff(cuts) > 4 * STANDOFF * (np.abs(starts) + np.abs(ends))[owner[1:]])
    return owner[1:][is_open], cuts[:-1][is_open], cuts[1:][is_open]
