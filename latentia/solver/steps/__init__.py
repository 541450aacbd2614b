"""The kinds of step. Compiled code cannot look a function up in a table, so each is named in the branches below."""

from latentia.arrays import Floats
from latentia.solver.lanes import inner
from latentia.solver.program import Program
from latentia.solver.steps import explicit, implicit, linear

EXPLICIT, LINEAR, IMPLICIT = range(3)
BUILDERS = {EXPLICIT: explicit.build, LINEAR: linear.build, IMPLICIT: implicit.build}


@inner
def prepare(program: Program, work: Floats) -> None:
    if program.step == EXPLICIT:
        explicit.prepare(program, work)
    elif program.step == LINEAR:
        linear.prepare(program, work)
    else:
        implicit.prepare(program, work)


@inner
def finish(program: Program, work: Floats, needs_error: bool) -> None:
    if program.step == EXPLICIT:
        explicit.finish(program, work, needs_error)
    elif program.step == LINEAR:
        linear.finish(program, work)
    else:
        implicit.finish(program, work)


@inner
def reverse(program: Program, work: Floats, of_states: int, of_constants: int) -> None:
    if program.step == EXPLICIT:
        explicit.reverse(program, work, of_states, of_constants)
    elif program.step == LINEAR:
        linear.reverse(program, work, of_states, of_constants)
    else:
        implicit.reverse(program, work, of_states, of_constants)
