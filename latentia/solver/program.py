"""What the compiled walk needs to know of one model and one kind of step."""

from enum import IntEnum
from typing import NamedTuple

from latentia.arrays import Floats, Ints


class Status(IntEnum):
    SOLVED = 0
    STIFF = 1
    NOT_FINITE = 2
    TOO_MANY_STEPS = 3
    IMPOSSIBLE_DOSE = 4
    NO_STEADY_STATE = 5


REASONS = {
    Status.NOT_FINITE: "the equations give a value that is not a finite number",
    Status.TOO_MANY_STEPS: "the equations change too fast to follow",
    Status.IMPOSSIBLE_DOSE: "a dose has a negative, undefined or endless lag, fraction, rate or duration",
    Status.NO_STEADY_STATE: "the doses lead to no steady state",
}


class Program(NamedTuple):
    """The workspace holds the states from row 0; the fields from `constants` on say where the other parts start."""

    step: int
    is_exact: bool
    forward: Ints  # addresses of the step's kernels
    reverse: Ints
    sizes: Ints  # of whatever the step keeps in its scratch rows
    size: int  # states and infusion rates, with tangents
    state_count: int
    width: int  # 1 + tangents
    rows: Ints  # [states and rates, width]: the row of each value and tangent, or -1
    owners: Ints  # the value that each row belongs to
    floors: Floats  # of each value, as a share of its peak
    events_move: bool
    may_pulse: bool
    clock_tangents: Ints
    coefficient_rows: int
    context_width: int
    constants: int
    position: int  # the stride follows it; all that a step reads lies before `proposal`
    proposal: int
    error: int
    peaks: int
    verdict: int  # the size of the error, then the factor for the next step
    scratch: int
    cotangents: int
    kept: int  # how many scratch rows, from the first, a tape keeps; with none, the step is prepared again
    weights: int  # how many; their cotangents follow those of the states and the constants
