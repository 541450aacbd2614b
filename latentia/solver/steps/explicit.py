"""Tsitouras's 5(4) step (2011), which needs a tenth fewer steps than Dormand and Prince's.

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

NODES = (0.0, 0.161, 0.327, 0.9, 0.9800255409045097, 1.0, 1.0)
A2 = (0.161,)
A3 = (-0.008480655492356989, 0.335480655492357)
A4 = (2.8971530571054935, -6.359448489975075, 4.3622954328695815)
A5 = (5.325864828439257, -11.748883564062828, 7.4955393428898365, -0.09249506636175525)
A6 = (5.86145544294642, -12.92096931784711, 8.159367898576159, -0.071584973281401, -0.028269050394068383)
B = (0.09646076681806523, 0.01, 0.4798896504144996, 1.379008574103742, -3.290069515436081, 2.324710524099774)
ERROR = (
    -0.001780011052225777,
    -0.0008164344596567469,
    0.007880878010261995,
    -0.1447110071732629,
    0.5823571654525552,
    -0.45808210592918697,
    1 / 66,
)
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
