"""The Dormand-Prince 5(4) step.

A Runge-Kutta step commutes with differentiation, so tangents are just more states. Only the right-hand side is
compiled for each model, a seventh of what unrolling the step would compile.
"""

from typing import Any

from latentia.arrays import Floats
from latentia.solver.kernels import Kernel
from latentia.solver.lanes import call, inner, load, store
from latentia.solver.program import Program
from latentia.solver.steps.base import Step
from latentia.solver.system import System

NODES = (0.0, 1 / 5, 3 / 10, 4 / 5, 8 / 9, 1.0, 1.0)
A2 = (1 / 5,)
A3 = (3 / 40, 9 / 40)
A4 = (44 / 45, -56 / 15, 32 / 9)
A5 = (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729)
A6 = (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656)
B = (35 / 384, 0.0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84)
ERROR = (71 / 57600, 0.0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40)
# The tableau by columns: how the result, and then each later stage from the last, reads a stage's slope.
C1, C2, C3, C4, C5, C6 = (tuple(row[k] for row in (B, A6, A5, A4, A3, A2) if k < len(row)) for k in range(6))

ALL_STAGES = (1.0,) * 7

# Scratch rows, in multiples of the state's size. The points of stages 1 to 5 come first.
SLOPES, CARRIED, SEED, NODE = 5, 12, 19, 20


def build(system: System) -> Step:
    kernel = Kernel([system.states.packed, system.constants, system.position], [system.push(system.slope).packed])
    size = system.states.packed.numel()
    return Step([kernel], lambda: [kernel.reverse(0, 1)], scratch_rows=NODE * size + 1, kept_rows=SLOPES * size)


@inner
def _mix(work: Floats, first: int, size: int, weights: Any) -> Any:
    total = weights[0] * load(work, first)
    for k in range(1, len(weights)):
        total = total + weights[k] * load(work, first + k * size)
    return total


@inner
def _set_node(program: Program, work: Floats, stage: int) -> int:
    node = program.scratch + NODE * program.size
    store(work, node, load(work, program.position) + NODES[stage] * load(work, program.position + 1))
    return node


@inner
def _move(program: Program, work: Floats, weights: Any, point: int) -> None:
    size, stride = program.size, load(work, program.position + 1)
    slopes = program.scratch + SLOPES * size
    for row in range(size):
        store(work, point + row, load(work, row) + stride * _mix(work, slopes + row, size, weights))


@inner
def _slope(program: Program, work: Floats, stage: int, point: int) -> None:
    node = _set_node(program, work, stage)
    call(program.forward[0], work, (point, program.constants, node, program.scratch + (SLOPES + stage) * program.size))


@inner
def _stage(program: Program, work: Floats, stage: int, weights: Any) -> None:
    point = program.scratch + (stage - 1) * program.size
    _move(program, work, weights, point)
    _slope(program, work, stage, point)


@inner
def prepare(program: Program, work: Floats) -> None:
    _slope(program, work, 0, 0)
    _stage(program, work, 1, A2)
    _stage(program, work, 2, A3)
    _stage(program, work, 3, A4)
    _stage(program, work, 4, A5)
    _stage(program, work, 5, A6)


@inner
def finish(program: Program, work: Floats, needs_error: bool) -> None:
    _move(program, work, B, program.proposal)
    if needs_error:
        _slope(program, work, 6, program.proposal)
        stride, slopes = load(work, program.position + 1), program.scratch + SLOPES * program.size
        for row in range(program.size):
            store(work, program.error + row, stride * _mix(work, slopes + row, program.size, ERROR))


@inner
def _reverse_stage(program: Program, work: Floats, stage: int, weights: Any, of_constants: int) -> None:
    size, stride = program.size, load(work, program.position + 1)
    carried, seed = program.scratch + CARRIED * size, program.scratch + SEED * size
    for row in range(size):
        store(work, seed + row, stride * _mix(work, carried + row, size, weights))
    point = program.scratch + (stage - 1) * size if stage else 0
    node = _set_node(program, work, stage)
    call(program.reverse[0], work, (point, program.constants, node, seed, carried + (6 - stage) * size, of_constants))


@inner
def reverse(program: Program, work: Floats, of_states: int, of_constants: int) -> None:
    size = program.size
    carried = program.scratch + CARRIED * size
    for row in range(size):
        store(work, carried + row, load(work, of_states + row))
    _reverse_stage(program, work, 5, C6, of_constants)
    _reverse_stage(program, work, 4, C5, of_constants)
    _reverse_stage(program, work, 3, C4, of_constants)
    _reverse_stage(program, work, 2, C3, of_constants)
    _reverse_stage(program, work, 1, C2, of_constants)
    _reverse_stage(program, work, 0, C1, of_constants)
    for row in range(size):
        store(work, of_states + row, _mix(work, carried + row, size, ALL_STAGES))
