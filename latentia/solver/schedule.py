"""Turns a track's items into events in order of time, once the lags and durations of a run are known.

A track is a stretch of one subject's record that owes nothing to what came before: it opens at the first row, at a
reset or at steady state. The pool holds each run's contexts, doses and steady states, with their tangents.
"""

import math
from typing import Any

import numpy as np

from latentia.arrays import Floats
from latentia.solver.lanes import inner
from latentia.solver.program import Program

# Kinds of item
INITIAL, CONTEXT, SAMPLE, DOSE, STEADY, EARLIER_DOSES, ENDLESS_INFUSION = range(7)
# Actions of an event, besides CONTEXT and SAMPLE
ADD, ADD_STATES, SUBTRACT, CLEAR, PAUSE = range(7, 12)

# `key` orders ties. `span` is the end of a context, or the interval between earlier doses.
ITEM = np.dtype([("time", "f8"), ("key", "f8"), ("span", "f8"), ("kind", "i8"), ("index", "i8"), ("slot", "i8")])
# `clock` is where in the pool the tangents of the time lie, or -1.
EVENT = np.dtype([("time", "f8"), ("key", "f8"), ("clock", "i8"), ("action", "i8"), ("source", "i8"), ("slot", "i8")])
TRACK = np.dtype(
    [("tie", "f8")] + [(name, "i8") for name in ("first", "last", "run", "contexts", "doses", "steady", "samples")]
)
MAX_EARLIER_DOSES = 200


@inner
def _insert(events: Any, count: int, time: float, key: float, clock: int, action: int, source: int, slot: int) -> int:
    at = count
    while at > 0 and events[at - 1]["key"] > key:
        events[at] = events[at - 1]
        at -= 1
    event = events[at]
    event["time"], event["key"], event["clock"] = time, key, clock
    event["action"], event["source"], event["slot"] = action, source, slot
    return count + 1


@inner
def _insert_dose(
    program: Program, events: Any, count: int, item: Any, given: float, tie: float, pool: Floats, at: int
) -> int:
    """Of a dose given at that time, whatever happens from the item's own time on."""
    start, end, size = given + pool[at], given + pool[at + program.width], at + 2 * program.width
    is_infusion = item["slot"] >= program.state_count
    if end < item["time"] - 2 * tie:
        return count
    if start < item["time"] - 2 * tie:
        count = _insert(events, count, item["time"], item["key"], -1, ADD, size, item["slot"])
    else:
        # A lagged dose comes before a row at the same time.
        key = max(start - tie, item["key"])
        count = _insert(events, count, start, key, at if program.events_move else -1, ADD, size, item["slot"])
    if is_infusion:
        clock = at + program.width if program.events_move else -1
        count = _insert(events, count, end, max(end - tie, item["key"]), clock, SUBTRACT, size, item["slot"])
    return count


@inner
def _clear_finished_infusions(program: Program, events: Any, count: int) -> None:
    """Subtracting overlapping rates would leave a rounding error running for ever."""
    for slot in range(program.state_count, len(program.rows)):
        running = 0
        for k in range(count):
            event = events[k]
            if event["slot"] == slot:
                running += 1 if event["action"] == ADD else -1
                if running == 0:
                    event["action"] = CLEAR


@inner
def schedule(program: Program, items: Any, track: Any, pool: Floats, events: Any) -> int:
    """The number of events up to the last sample, or -1 if a dose cannot be given."""
    width, count = program.width, 0
    for k in range(track["first"], track["last"]):
        item = items[k]
        time, key, kind, index = item["time"], item["key"], item["kind"], item["index"]
        context = track["contexts"] + index * program.context_width
        dose = track["doses"] + index * 3 * width
        if kind == SAMPLE:
            count = _insert(events, count, time, key, -1, SAMPLE, track["samples"] + index, -1)
        elif kind == INITIAL:
            count = _insert(events, count, time, key, -1, ADD_STATES, context + program.coefficient_rows, -1)
        elif kind == STEADY:
            source = track["steady"] + index * program.state_count * width
            count = _insert(events, count, time, key, -1, ADD_STATES, source, -1)
        elif kind == CONTEXT:
            count = _insert(events, count, time, key, -1, CONTEXT, context, -1)
            breaks = context + program.coefficient_rows + program.state_count * width
            for at in range(breaks, context + program.context_width, width):
                if time < pool[at] < item["span"]:
                    count = _insert(events, count, pool[at], max(pool[at], key), at, PAUSE, -1, -1)
        elif not (0 <= pool[dose] <= pool[dose + width] < math.inf and 0 <= pool[dose + 2 * width] < math.inf):
            return -1
        elif kind == ENDLESS_INFUSION:
            count = _insert(events, count, time, key, -1, ADD, dose + 2 * width, item["slot"])
        elif kind == DOSE:
            count = _insert_dose(program, events, count, item, time, track["tie"], pool, dose)
        else:
            pending = (pool[dose + width] + 2 * track["tie"]) / item["span"]
            if pending > MAX_EARLIER_DOSES:
                return -1
            for earlier in range(int(pending), 0, -1):
                given = time - earlier * item["span"]
                count = _insert_dose(program, events, count, item, given, track["tie"], pool, dose)
    _clear_finished_infusions(program, events, count)
    while count > 0 and events[count - 1]["action"] != SAMPLE:
        count -= 1
    return count
