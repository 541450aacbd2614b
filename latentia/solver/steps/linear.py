"""The exact step of a linear system: a matrix exponential by scaling and squaring.

Formulas in eigenvalues are faster, but lose their derivatives where two rates are nearly equal.
"""

import math

import casadi as ca
import numpy as np

from latentia.arrays import Floats
from latentia.solver.kernels import Dual, Kernel, closure, dependence, pull, push, settle, stack
from latentia.solver.lanes import LANES, call, clear_rows, copy_rows, inner, load, store, where_at_most
from latentia.solver.networks import reads_weights
from latentia.solver.program import Program
from latentia.solver.steps.base import Step
from latentia.solver.system import System

MAX_STATES = 12  # beyond this, the explicit step compiles and runs faster
DEGREE = 8
HEADROOM = 3  # the series is summed at a norm under 2^-HEADROOM
MAX_SQUARINGS = 50
MATRIX, HORNER, SQUARE, APPLY = range(4)
# Scratch rows. The matrix, the cotangents and each power of the exponential follow them.
SQUARINGS, SCALE, WEIGHT, NORM = range(4)


def applies(system: System) -> bool:
    dynamics = system.dynamics
    return (
        dynamics.states.numel() <= MAX_STATES
        and not dynamics.branches_on_states
        and not ca.depends_on(dynamics.rates, dynamics.time)
        and not reads_weights(dynamics.rates)
        and ca.is_linear(dynamics.rates, dynamics.states)
    )


def build(system: System) -> Step:
    states, count = system.states, system.states.value.numel()
    # A last column carries the constant input, such as a rate of synthesis.
    constant = ca.sparsify(ca.substitute(system.slope, states.value, ca.SX.zeros(count)))
    full = ca.horzcat(ca.sparsify(ca.jacobian(system.slope, states.value)), constant)
    full = ca.vertcat(full, ca.SX(1, count + 1))
    norm = sum(
        ca.fabs(ca.SX(entry))
        for entry in full[: system.equations.states.numel(), : system.equations.states.numel()].nonzeros()
    )
    entries = push(_entries(full), system.clock, system.coefficients)
    matrix = Dual.seeded(ca.SX.sym("matrix", full.nnz()), entries.pattern)

    # The rows of rates and of the constant never change, so only the others are kept.
    links = np.zeros(full.shape, bool)
    links[tuple(full.sparsity().get_triplet())] = True
    changes = links.sum(axis=1) > 0
    kept = ca.Sparsity.triplet(
        *full.shape, *(index.tolist() for index in np.nonzero(closure(links) & changes[:, None]))
    )
    symbols, weight = ca.SX.sym("power", kept.nnz()), ca.SX.sym("weight")
    exponential = ca.SX(kept, symbols) + ca.sparsify(ca.diag(ca.DM((~changes).astype(float))))
    horner = _entries(
        ca.project(ca.DM.eye(count + 1) + weight * (ca.SX(full.sparsity(), matrix.value) @ exponential), kept)
    )
    squared = _entries(ca.project(exponential @ exponential, kept))
    pattern = settle(horner, symbols, np.zeros((kept.nnz(), system.width - 1), bool), matrix)
    power = Dual.seeded(symbols, closure(dependence(squared, symbols)) @ pattern)
    applied = (exponential @ ca.vertcat(states.value, 1))[:count]

    make = Kernel([system.constants], [entries.packed, norm + ca.SX(0)])
    kernels = [
        make,
        Kernel([power.packed, matrix.packed, weight], [push(horner, power, matrix, pattern=power.pattern).packed]),
        Kernel(
            [power.packed, weight],
            [ca.if_else(weight, push(squared, power, pattern=power.pattern).packed, power.packed)],
        ),
        Kernel([states.packed, power.packed], [push(applied, states, power, pattern=states.pattern).packed]),
    ]

    def reverses() -> list[Kernel]:
        seed = ca.SX.sym("cotangent", entries.packed.numel())
        unmake = Kernel([system.constants, seed], pull(entries.packed, [system.constants], seed), True, seed)
        return [unmake, kernels[HORNER].reverse(0, 1), kernels[SQUARE].reverse(0), kernels[APPLY].reverse(0, 1)]

    sizes = matrix.packed.numel(), power.packed.numel()
    scratch_rows = NORM + 1 + 2 * sizes[0] + (DEGREE + MAX_SQUARINGS + 4) * sizes[1] + states.packed.numel()
    return Step(kernels, reverses, scratch_rows, sizes, is_exact=True)


def _entries(matrix: ca.SX) -> ca.SX:
    return stack([ca.SX(entry) for entry in matrix.nonzeros()])


@inner
def _places(program: Program) -> tuple[int, int, int, int, int]:
    """Of the matrix, the cotangents of it, of the states and of two powers, and the powers themselves."""
    matrix = program.scratch + NORM + 1
    of_states = matrix + 2 * program.sizes[0]
    of_power = of_states + program.size
    return matrix, matrix + program.sizes[0], of_states, of_power, of_power + 2 * program.sizes[1]


@inner
def _most_squarings(program: Program, work: Floats) -> int:
    most = 0.0
    for lane in range(LANES):
        most = max(most, work[program.scratch + SQUARINGS, lane])
    return int(most)


@inner
def _weigh_term(program: Program, work: Floats, term: int) -> None:
    store(work, program.scratch + WEIGHT, load(work, program.scratch + SCALE) * (1 / (DEGREE - term)))


@inner
def _mark_squaring(program: Program, work: Floats, squaring: int) -> None:
    """Each lane squares as often as its own norm asks, so that no result depends on a neighbour."""
    needed = load(work, program.scratch + SQUARINGS)
    store(work, program.scratch + WEIGHT, where_at_most(needed, squaring, 0.0, 1.0))


@inner
def prepare(program: Program, work: Floats) -> None:
    matrix, _, _, _, power = _places(program)
    scratch, size = program.scratch, program.sizes[1]
    call(program.forward[MATRIX], work, (program.constants, matrix, scratch + NORM))
    for lane in range(LANES):
        norm = work[scratch + NORM, lane]
        is_sound = norm < 2.0 ** (MAX_SQUARINGS - HEADROOM)
        squarings = max(math.frexp(norm)[1] + HEADROOM, 0) if is_sound and norm > 0 else 0
        work[scratch + SQUARINGS, lane] = squarings
        work[scratch + SCALE, lane] = 1 / (1 << squarings) if is_sound else math.nan
    # The power before the first is zero, and with a weight of zero gives the identity.
    clear_rows(work, scratch + WEIGHT, 1)
    call(program.forward[HORNER], work, (power, matrix, scratch + WEIGHT, power + size))
    for term in range(DEGREE):
        power += size
        _weigh_term(program, work, term)
        call(program.forward[HORNER], work, (power, matrix, scratch + WEIGHT, power + size))
    for squaring in range(_most_squarings(program, work)):
        power += size
        _mark_squaring(program, work, squaring)
        call(program.forward[SQUARE], work, (power, scratch + WEIGHT, power + size))


@inner
def finish(program: Program, work: Floats) -> None:
    power = _places(program)[4] + (1 + DEGREE + _most_squarings(program, work)) * program.sizes[1]
    call(program.forward[APPLY], work, (0, power, program.proposal))


@inner
def reverse(program: Program, work: Floats, of_states: int, of_constants: int) -> None:
    matrix, of_matrix, carried, seed, power = _places(program)
    size, weight, squarings = program.sizes[1], program.scratch + WEIGHT, _most_squarings(program, work)
    power += (1 + DEGREE + squarings) * size
    other = seed + size
    clear_rows(work, of_matrix, program.sizes[0])
    clear_rows(work, seed, size)
    call(program.reverse[APPLY], work, (0, power, of_states, carried, seed))
    copy_rows(work, of_states, work, carried, program.size)
    for squaring in range(squarings - 1, -1, -1):
        power -= size
        _mark_squaring(program, work, squaring)
        call(program.reverse[SQUARE], work, (power, weight, seed, other))
        seed, other = other, seed
    for term in range(DEGREE - 1, -1, -1):
        power -= size
        _weigh_term(program, work, term)
        call(program.reverse[HORNER], work, (power, matrix, weight, seed, other, of_matrix))
        seed, other = other, seed
    call(program.reverse[MATRIX], work, (program.constants, of_matrix, of_constants))
