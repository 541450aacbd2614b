"""The Dormand-Prince 5(4) step.

A Runge-Kutta step commutes with differentiation, so tangents are just more states. Only the right-hand side is
compiled for each model, a seventh of what unrolling the step would compile.
"""

from typing import Any

from latentia.solver.kernels import Kernel
from latentia.solver.lanes import Floats, call, inner, load, store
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

# Scratch rows, in multiples of the state's size. The slopes come first.
POINTS, CARRIED, SEED, NODE = 7, 13, 20, 21


def build(system: System) -> Step:
    kernel = Kernel([system.states.packed, system.constants, system.position], [system.push(system.slope).packed])
    return Step([kernel], lambda: [kernel.reverse(0, 1)], scratch_rows=NODE * system.states.packed.numel() + 1)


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
def _stage(program: Program, work: Floats, stage: int, weights: Any, point: int) -> None:
    size, stride = program.size, load(work, program.position + 1)
    for row in range(size):
        store(work, point + row, load(work, row) + stride * _mix(work, program.scratch + row, size, weights))
    node = _set_node(program, work, stage)
    call(program.forward[0], work, (point, program.constants, node, program.scratch + stage * size))


@inner
def prepare(program: Program, work: Floats) -> None:
    size = program.size
    points = program.scratch + POINTS * size
    call(program.forward[0], work, (0, program.constants, program.position, program.scratch))
    _stage(program, work, 1, A2, points + size)
    _stage(program, work, 2, A3, points + 2 * size)
    _stage(program, work, 3, A4, points + 3 * size)
    _stage(program, work, 4, A5, points + 4 * size)
    _stage(program, work, 5, A6, points + 5 * size)


@inner
def finish(program: Program, work: Floats) -> None:
    _stage(program, work, 6, B, program.proposal)
    stride = load(work, program.position + 1)
    for row in range(program.size):
        store(work, program.error + row, stride * _mix(work, program.scratch + row, program.size, ERROR))


@inner
def _reverse_stage(program: Program, work: Floats, stage: int, weights: Any, of_constants: int) -> None:
    size, stride = program.size, load(work, program.position + 1)
    carried, seed = program.scratch + CARRIED * size, program.scratch + SEED * size
    for row in range(size):
        store(work, seed + row, stride * _mix(work, carried + row, size, weights))
    point = program.scratch + (POINTS + stage) * size if stage else 0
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
