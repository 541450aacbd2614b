"""Walks tracks through their events, one to a lane, refilling a lane when its track ends."""

from typing import Any, NamedTuple

import numpy as np

from latentia.arrays import Floats, Ints
from latentia.solver import steps
from latentia.solver.lanes import LANES, copy_rows, entry, inner, load, magnitude, root, store, where_at_most
from latentia.solver.program import Program, Status
from latentia.solver.schedule import ADD, ADD_STATES, CLEAR, CONTEXT, SAMPLE, SUBTRACT, schedule

# A state is followed to the tolerance until it falls to its own floor, or this far below the largest state.
SHARED_FLOOR = 1e-9
TANGENT_SLACK = 10.0
# Limits on the steps between two events
STIFF_STEPS, MAX_STEPS, MAX_REJECTIONS = 1_000, 50_000, 100

# No error estimate sees a pulse that lies between its points. Where the rates follow the clock, a step is at most this
# share of its track, and grows gradually after each dose.
CLOCK_SHARE, FIRST_CLOCK_SHARE = 2e-3, 1e-6
# From rest, a solution such as t^5 has the same relative error at any step, so a step this short is simply taken.
LEAVING_REST = 1e-9

LANE = np.dtype(
    [(name, "f8") for name in ("pace", "span", "last_dose")]
    + [(name, "i8") for name in ("track", "cursor", "count", "link", "tries", "rejections")]
)


class Plan(NamedTuple):
    """The accepted steps, as a linked list for each track. Replaying them makes a solution smooth in its inputs."""

    first: Ints
    steps: Ints
    stride: Floats
    following: Ints
    used: Ints  # one number, which passes the capacity if that was too small


class Walk(NamedTuple):
    items: Any
    tracks: Any
    pool: Floats
    samples: Floats
    status: Ints  # of each track
    plan: Plan
    replays: bool
    tolerance: float
    lanes: Any
    events: Any
    work: Floats
    cancel_flag: Any


@entry
def walk(program: Program, job: Walk, order: Ints, tape: Floats, cursors: Ints) -> int:
    """Gives the number of rounds. If `cursors` has room, each lane takes one track and every round is taped."""
    work, waiting, rounds = job.work, 0, 0
    for lane in range(LANES):
        job.lanes[lane]["track"] = -1
    while not job.cancel_flag[0]:
        busy = False
        for lane in range(LANES):
            state = job.lanes[lane]
            while state["track"] < 0 and waiting < len(order) and (waiting == lane or not len(cursors)):
                _open_track(program, job, lane, order[waiting])
                waiting += 1
                _pass_events(program, job, lane)
            if state["track"] >= 0:
                busy = True
                _choose_stride(program, job, lane)
        if not busy:
            break
        steps.prepare(program, work)
        if rounds < len(cursors):
            taped = rounds * (program.proposal + program.kept)
            copy_rows(tape, taped, work, 0, program.proposal)
            copy_rows(tape, taped + program.proposal, work, program.scratch, program.kept)
            for lane in range(LANES):
                cursors[rounds, lane] = job.lanes[lane]["cursor"] if job.lanes[lane]["track"] >= 0 else -1
        rounds += 1
        steps.finish(program, work, not job.replays)
        _judge(program, work, job.tolerance, job.replays or program.is_exact)
        for lane in range(LANES):
            if job.lanes[lane]["track"] >= 0 and _settle_step(program, job, lane):
                _pass_events(program, job, lane)
    return rounds


@inner
def _open_track(program: Program, job: Walk, lane: int, track: int) -> None:
    state = job.lanes[lane]
    state["track"], state["cursor"], state["pace"] = track, 0, np.inf
    state["link"] = job.plan.first[track] if job.replays else -1
    state["count"] = schedule(program, job.items, job.tracks[track], job.pool, job.events[lane])
    job.status[track] = Status.IMPOSSIBLE_DOSE.value if state["count"] < 0 else Status.SOLVED.value
    if state["count"] > 0:
        state["last_dose"] = job.events[lane, 0]["time"]
        state["span"] = job.events[lane, state["count"] - 1]["time"] - state["last_dose"]
    for row in range(program.size):
        job.work[row, lane] = job.work[program.peaks + row, lane] = 0.0


@inner
def _add(program: Program, job: Walk, lane: int, slot: int, source: int, sign: float) -> None:
    for k in range(program.width):
        row = program.rows[slot, k]
        if row >= 0:
            job.work[row, lane] = job.work[row, lane] + sign * job.pool[source + k] if sign else 0.0


@inner
def is_apart(before: Any, after: Any) -> bool:
    """Two events at one time still need a step between them if one of them can move."""
    return before["time"] != after["time"] or before["clock"] != after["clock"]


@inner
def _pass_events(program: Program, job: Walk, lane: int) -> None:
    """Apply events up to the next interval and open it, or end the track."""
    state, work, pool = job.lanes[lane], job.work, job.pool
    while state["cursor"] < state["count"]:
        event = job.events[lane, state["cursor"]]
        action, source = event["action"], event["source"]
        if action == SAMPLE:
            for row in range(program.size):
                job.samples[source, row] = work[row, lane]
        elif action == CONTEXT:
            for k in range(program.coefficient_rows):
                work[program.position - program.coefficient_rows + k, lane] = pool[source + k]
        elif action == ADD_STATES:
            for slot in range(program.state_count):
                _add(program, job, lane, slot, source + slot * program.width, 1.0)
        elif action in (ADD, SUBTRACT, CLEAR):
            state["last_dose"] = event["time"]
            _add(program, job, lane, event["slot"], source, 1.0 if action == ADD else 0.0 if action == CLEAR else -1.0)
        state["cursor"] += 1
        if state["cursor"] < state["count"] and is_apart(event, job.events[lane, state["cursor"]]):
            _open_interval(program, job, lane, event, job.events[lane, state["cursor"]])
            return
    state["track"] = -1


@inner
def _open_interval(program: Program, job: Walk, lane: int, before: Any, after: Any) -> None:
    work, at = job.work, program.constants
    work[at, lane] = before["time"]
    work[at + 1, lane] = after["time"] - before["time"]
    work[at + 2, lane] = (before["time"] + after["time"]) / 2
    for k in range(len(program.clock_tangents)):
        start = job.pool[before["clock"] + program.clock_tangents[k]] if before["clock"] >= 0 else 0.0
        end = job.pool[after["clock"] + program.clock_tangents[k]] if after["clock"] >= 0 else 0.0
        work[at + 3 + 2 * k, lane], work[at + 4 + 2 * k, lane] = start, end - start
    work[program.position, lane] = 0.0
    job.lanes[lane]["tries"] = job.lanes[lane]["rejections"] = 0


@inner
def _choose_stride(program: Program, job: Walk, lane: int) -> None:
    state = job.lanes[lane]
    stride = left = 1 - job.work[program.position, lane]
    if job.replays:
        if state["link"] >= 0:
            stride = job.plan.stride[state["link"]]
            state["link"] = job.plan.following[state["link"]]
    elif not program.is_exact:
        pace, start, length = state["pace"], job.work[program.constants, lane], job.work[program.constants + 1, lane]
        if program.may_pulse and state["span"] > 0:
            since = start + (1 - left) * length - state["last_dose"]
            pace = min(pace, CLOCK_SHARE * state["span"], max(since / 2, FIRST_CLOCK_SHARE * state["span"]))
        wanted = pace / abs(length)
        if 1.1 * wanted < left:
            stride = min(wanted, left / 2)
    job.work[program.position + 1, lane] = stride


@inner
def _larger(a: Any, b: Any) -> Any:
    return where_at_most(a, b, b, a)


@inner
def _judge(program: Program, work: Floats, tolerance: float, is_trusted: bool) -> None:
    """Measure the proposal's error, and adopt it in the lanes where that is at most 1. NaN is never adopted."""
    squares = 0.0 * load(work, program.proposal)
    if is_trusted:
        for row in range(program.size):
            squares = squares + 0.0 * load(work, program.proposal + row)
    else:
        largest, ever = squares + 1e-290, squares
        for row in range(len(program.rows)):
            store(work, program.peaks + row, _larger(load(work, program.peaks + row), magnitude(load(work, row))))
            ever = ever + load(work, program.peaks + row)
            largest = _larger(largest, load(work, program.peaks + row) + magnitude(load(work, program.proposal + row)))
        for row in range(program.size):
            owner = program.owners[row]
            scale = _larger(magnitude(load(work, owner)), magnitude(load(work, program.proposal + owner)))
            scale = scale + program.floors[owner] * load(work, program.peaks + owner) + SHARED_FLOOR * largest
            if row != owner:
                scale = TANGENT_SLACK * (scale + magnitude(load(work, program.proposal + row)))
            share = load(work, program.error + row) / scale
            squares = squares + share * share
        squares = squares * (1 / (tolerance * tolerance))
        if_at_rest = where_at_most(load(work, program.position + 1), LEAVING_REST, 0.0 * squares, squares)
        squares = where_at_most(ever, 0.0, if_at_rest, squares)
        # The error to the power -3/16, near enough to the -1/5 of the theory, and far cheaper.
        eighth = root(root(root(root(squares))))
        factor = 0.9 / (eighth * root(eighth))
        store(work, program.verdict + 1, where_at_most(0.1, factor, where_at_most(factor, 8.0, factor, 8.0), 0.1))
    store(work, program.verdict, squares)
    for row in range(program.size):
        store(work, row, where_at_most(squares, 1.0, load(work, program.proposal + row), load(work, row)))


@inner
def _settle_step(program: Program, job: Walk, lane: int) -> bool:
    """Book a step as accepted, rejected or failed. True if it ended its interval."""
    state, work = job.lanes[lane], job.work
    stride, left = work[program.position + 1, lane], 1 - work[program.position, lane]
    is_accepted, is_adaptive = work[program.verdict, lane] <= 1, not (job.replays or program.is_exact)
    is_last = is_accepted and stride >= left
    if is_adaptive:
        pace = stride * abs(work[program.constants + 1, lane]) * work[program.verdict + 1, lane]
        # A step cut short by an event says little about the step that the equations allow.
        state["pace"] = max(pace, state["pace"]) if is_last and state["pace"] < np.inf else pace if pace else np.inf
        state["tries"] += 1
        state["rejections"] = 0 if is_accepted else state["rejections"] + 1
    if is_accepted:
        work[program.position, lane] += stride
        if not job.replays and len(job.plan.first):
            _record(job.plan, state, stride)
    failure = Status.SOLVED.value
    if not is_accepted and (not is_adaptive or state["rejections"] > MAX_REJECTIONS):
        failure = Status.NOT_FINITE.value
    elif state["tries"] > MAX_STEPS or (state["tries"] > STIFF_STEPS and stride < 1e-15 * (1 - left)):
        failure = Status.TOO_MANY_STEPS.value
    elif program.step == steps.EXPLICIT and state["tries"] > STIFF_STEPS and left > STIFF_STEPS * stride:
        failure = Status.STIFF.value
    if failure:
        job.status[state["track"]], state["track"] = failure, -1
    return is_last and not failure


@inner
def _record(plan: Plan, state: Any, stride: float) -> None:
    link, track = plan.used[0], state["track"]
    plan.used[0] += 1
    if link < len(plan.stride):
        plan.stride[link], plan.following[link] = stride, -1
        if state["link"] < 0:
            plan.first[track], plan.steps[track] = link, 1
        else:
            plan.following[state["link"]] = link
            plan.steps[track] += 1
        state["link"] = link
