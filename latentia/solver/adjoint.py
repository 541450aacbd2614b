"""Carries cotangents back along a recorded walk, several at once."""

from typing import Any

from latentia.arrays import Floats, Ints
from latentia.solver import steps
from latentia.solver.lanes import LANES, copy_rows, entry, inner
from latentia.solver.program import Program
from latentia.solver.schedule import ADD, ADD_STATES, CLEAR, CONTEXT, SAMPLE, SUBTRACT
from latentia.solver.walker import Walk, is_apart, walk


@entry
def walk_back(
    program: Program,
    job: Walk,
    order: Ints,
    tape: Floats,
    cursors: Ints,
    of_samples: Floats,
    of_pool: Floats,
    of_weights: Floats,
) -> None:
    """Replay and undo the tracks, a vector at a time. The last three have a leading axis of cotangents."""
    for first in range(0, len(order), LANES):
        group = order[first : first + LANES]
        rounds = walk(program, job, group, tape, cursors)
        if job.cancel_flag[0]:
            return
        _undo_rounds(program, job, len(group), tape, cursors[:rounds], of_samples, of_pool)
        for lane in range(len(group)):
            run = job.tracks[group[lane]]["run"]
            for k in range(len(of_weights)):
                at = _first_cotangent(program, k) + program.position
                for row in range(program.weights):
                    of_weights[k, run, row] += job.work[at + row, lane]


@inner
def _first_cotangent(program: Program, number: int) -> int:
    return program.cotangents + number * (program.position + program.weights)


@inner
def _undo_rounds(
    program: Program, job: Walk, lanes_used: int, tape: Floats, cursors: Ints, of_samples: Floats, of_pool: Floats
) -> None:
    work = job.work
    for round_ in range(len(cursors) - 1, -2, -1):
        for lane in range(lanes_used):
            cursor = cursors[round_, lane] if round_ >= 0 else 0
            if 0 <= cursor < job.lanes[lane]["cursor"]:
                _undo_events(program, job, lane, cursor, of_samples, of_pool)
        if round_ >= 0:
            taped = round_ * (program.proposal + program.kept)
            copy_rows(work, 0, tape, taped, program.proposal)
            copy_rows(work, program.scratch, tape, taped + program.proposal, program.kept)
            if not program.kept:
                steps.prepare(program, work)
            for k in range(len(of_pool)):
                of_states = _first_cotangent(program, k)
                steps.reverse(program, work, of_states, of_states + program.constants)


@inner
def _undo_events(program: Program, job: Walk, lane: int, cursor: int, of_samples: Floats, of_pool: Floats) -> None:
    state, work = job.lanes[lane], job.work
    if state["cursor"] == state["count"]:
        # The lane idled while longer tracks were undone, and may hold anything.
        for row in range(program.cotangents, _first_cotangent(program, len(of_pool))):
            work[row, lane] = 0.0
    for at in range(state["cursor"] - 1, cursor - 1, -1):
        event = job.events[lane, at]
        action, source = event["action"], event["source"]
        for k in range(len(of_pool)):
            base = _first_cotangent(program, k)
            if program.events_move and at + 1 < state["count"] and is_apart(event, job.events[lane, at + 1]):
                _close_interval(program, work, lane, base, event, job.events[lane, at + 1], of_pool[k])
            if action == SAMPLE:
                for row in range(program.size):
                    work[base + row, lane] += of_samples[k, source, row]
            elif action == CONTEXT:
                first = base + program.position - program.coefficient_rows
                for row in range(program.coefficient_rows):
                    of_pool[k, source + row] += work[first + row, lane]
                    work[first + row, lane] = 0.0
            elif action == ADD_STATES:
                for slot in range(program.state_count):
                    _undo_add(program, work, lane, base, slot, ADD, of_pool[k, source + slot * program.width :])
            elif action in (ADD, SUBTRACT, CLEAR):
                _undo_add(program, work, lane, base, event["slot"], action, of_pool[k, source:])
    state["cursor"] = cursor


@inner
def _undo_add(program: Program, work: Floats, lane: int, base: int, slot: int, action: int, of_source: Floats) -> None:
    for k in range(program.width):
        row = program.rows[slot, k]
        if row >= 0:
            if action == CLEAR:
                work[base + row, lane] = 0.0
            else:
                of_source[k] += work[base + row, lane] if action == ADD else -work[base + row, lane]


@inner
def _close_interval(
    program: Program, work: Floats, lane: int, base: int, before: Any, after: Any, of_pool: Floats
) -> None:
    for k in range(len(program.clock_tangents) + 1):
        row = base + program.constants + (2 * k + 1 if k else 0)
        part = program.clock_tangents[k - 1] if k else 0
        of_start, of_length = work[row, lane], work[row + 1, lane]
        work[row, lane] = work[row + 1, lane] = 0.0
        if before["clock"] >= 0:
            of_pool[before["clock"] + part] += of_start - of_length
        if after["clock"] >= 0:
            of_pool[after["clock"] + part] += of_length
