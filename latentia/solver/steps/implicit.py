"""The Rosenbrock step RODAS of Hairer and Wanner, of order 4, for stiff systems. The whole step is one graph."""

import casadi as ca

from latentia.arrays import Floats
from latentia.solver.budget import spend_on
from latentia.solver.elimination import factorise
from latentia.solver.kernels import Kernel, stack
from latentia.solver.lanes import call, copy_rows, inner
from latentia.solver.networks import WEIGHTS
from latentia.solver.program import Program
from latentia.solver.steps.base import Step
from latentia.solver.system import System

GAMMA = 0.25
NODES = (0.0, 0.386, 0.21, 0.63, 1.0, 1.0)
DRIFTS = (0.25, -0.1043, 0.1035, -0.0362, 0.0, 0.0)
_FIFTH = (1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895)
POINTS = (
    (),
    (1.544,),
    (0.9466785280815826, 0.2557011698983284),
    (3.314825187068521, 2.896124015972201, 0.9986419139977817),
    _FIFTH,
    (*_FIFTH, 1.0),
)
COUPLINGS = (
    (),
    (-5.6688,),
    (-2.430093356833875, -0.2063599157091915),
    (-0.1073529058151375, -9.594562251023355, -20.47028614809616),
    (7.496443313967647, -10.24680431464352, -33.99990352819905, 11.7089089320616),
    (8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136, -6.058818238834054),
)


def build(system: System) -> Step:
    states, position, stride = system.states.value, system.position, ca.SX.sym("stride")
    constants = stack([system.clock.value, system.dynamics.middle, system.coefficients.value, WEIGHTS])
    slope = ca.Function("slope", [states, position, constants], [system.slope])
    solve = factorise(ca.SX.eye(states.numel()) - GAMMA * stride * _jacobian(system.slope, states))
    drift = stride**2 * _jacobian(system.slope, position)

    increments: list[ca.SX] = []
    for node, weight, points, couplings in zip(NODES, DRIFTS, POINTS, COUPLINGS, strict=True):
        point = states + sum(a * k for a, k in zip(points, increments, strict=True))
        coupled = sum(c * k for c, k in zip(couplings, increments, strict=True))
        right = stride * slope(point, position + node * stride, constants) + coupled + weight * drift
        increments.append(solve(GAMMA * right))

    inputs = [system.states.packed, system.constants, ca.vertcat(position, stride)]
    proposal = system.push(point + increments[-1]).packed
    kernel = Kernel(inputs, [proposal, proposal - system.push(point).packed])
    return Step([kernel], lambda: [kernel.reverse(0, 1)], scratch_rows=proposal.numel())


def _jacobian(expression: ca.SX, symbols: ca.SX) -> ca.SX:
    spend_on(expression, symbols.numel())
    # Forward mode drops a branch that is not taken, NaN and all.
    return ca.sparsify(ca.jtimes(expression, symbols, ca.SX(ca.DM.eye(symbols.numel()))))


@inner
def prepare(program: Program, work: Floats) -> None:
    """Nothing is kept: both kernels work out the stages for themselves."""


@inner
def finish(program: Program, work: Floats) -> None:
    call(program.forward[0], work, (0, program.constants, program.position, program.proposal, program.error))


@inner
def reverse(program: Program, work: Floats, of_states: int, of_constants: int) -> None:
    call(program.reverse[0], work, (0, program.constants, program.position, of_states, program.scratch, of_constants))
    copy_rows(work, of_states, work, program.scratch, program.size)
