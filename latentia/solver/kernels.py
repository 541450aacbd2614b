"""Small functions as CasADi graphs, and their derivatives."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import casadi as ca
import numpy as np
from numpy.typing import NDArray

from latentia.solver.budget import spend_on
from latentia.solver.networks import WEIGHTS, reads_weights

Pattern = NDArray[np.bool_]  # [values, latents]: which tangents can differ from zero


def stack(parts: Sequence[ca.SX]) -> ca.SX:
    return ca.vertcat(ca.SX(0, 1), *parts)


@dataclass(frozen=True)
class Kernel:
    """Its machine code takes a pointer to each input and then to each output, and one to the workspace."""

    inputs: Sequence[ca.SX]
    outputs: Sequence[ca.SX]
    adds_last: bool = False  # the last output is added to what is already there
    cotangents: ca.SX | None = None  # the symbols among the inputs that a reverse kernel carries back

    def reverse(self, *positions: int) -> "Kernel":
        """Takes the first output's cotangent as one more input, and gives those of the inputs at these positions.

        Where there are two, the second is added to.
        """
        cotangent = ca.SX.sym("cotangent", self.outputs[0].numel())
        carried = pull(self.outputs[0], [self.inputs[position] for position in positions], cotangent)
        return Kernel([*self.inputs, cotangent], carried, len(positions) > 1, cotangent)


def pull(outputs: ca.SX, inputs: Sequence[ca.SX], cotangent: ca.SX) -> list[ca.SX]:
    joined = stack(inputs)
    if outputs.numel() == 0 or joined.numel() == 0:
        return [ca.SX.zeros(part.numel()) for part in inputs]
    spend_on(outputs)
    if reads_weights(outputs):
        # Layers add to the weights' cotangents as they run. Merging equal calls any later would lose a term.
        both = ca.densify(ca.jtimes(ca.cse(ca.densify(outputs)), stack([joined, WEIGHTS]), cotangent, True))
        carried = both[:-1]
        carried[-1] += both[-1]
    else:
        carried = ca.densify(ca.jtimes(ca.densify(outputs), joined, cotangent, True))
    return list(ca.vertsplit(carried, np.cumsum([0, *(part.numel() for part in inputs)]).tolist()))


@dataclass(frozen=True)
class Dual:
    """Values, with their tangents along the latents."""

    value: ca.SX
    tangent: ca.SX
    pattern: Pattern

    @classmethod
    def seeded(cls, value: ca.SX, pattern: Pattern) -> "Dual":
        """These symbols, with a new symbol for each tangent that the pattern allows."""
        return cls(value, ca.SX.sym("tangent", _sparsity(pattern)), pattern)

    @cached_property
    def packed(self) -> ca.SX:
        """The values, then the tangents in the pattern, latent by latent."""
        if not self.pattern.any():
            return self.value
        return ca.vertcat(self.value, ca.vec(ca.project(self.tangent, _sparsity(self.pattern)).nz[:]))

    @cached_property
    def interleaved(self) -> ca.SX:
        """Each value followed by all of its tangents, zeros too."""
        return ca.densify(ca.vec(ca.horzcat(self.value, self.tangent).T)) if self.value.numel() else self.value

    @cached_property
    def rows(self) -> NDArray[np.int64]:
        """[values, 1 + latents]: where each value and tangent lies in `packed`, or -1."""
        present = np.column_stack([np.ones(len(self.pattern), bool), self.pattern])
        return np.ascontiguousarray(np.where(present.T, present.T.cumsum().reshape(present.T.shape) - 1, -1).T)


def push(expression: ca.SX, *duals: Dual, pattern: Pattern | None = None) -> Dual:
    """The expression with its tangents, given those of the symbols that it reads."""
    expression = ca.densify(expression)
    spend_on(expression)
    pattern = reach(expression, *((dual.value, dual.pattern) for dual in duals)) if pattern is None else pattern
    if not pattern.any():
        return Dual(expression, ca.SX(*pattern.shape), pattern)
    duals = tuple(dual for dual in duals if len(dual.pattern))
    spend_on(expression, pattern.shape[1])
    seeds = ca.vertcat(*(dual.tangent for dual in duals))
    return Dual(expression, ca.jtimes(expression, stack([dual.value for dual in duals]), seeds), pattern)


def reach(expression: ca.SX, *sources: tuple[ca.SX, Pattern]) -> Pattern:
    pattern = np.vstack([pattern for _, pattern in sources])
    if not pattern.any() or expression.numel() == 0:
        return np.zeros((expression.numel(), pattern.shape[1]), bool)
    return dependence(expression, stack([symbols for symbols, _ in sources])) @ pattern


def settle(expression: ca.SX, symbols: ca.SX, pattern: Pattern, *others: Dual) -> Pattern:
    """The pattern of symbols that are replaced by the expression again and again."""
    if others:
        pattern = pattern | reach(expression, *((other.value, other.pattern) for other in others))
    return closure(dependence(expression, symbols)) @ pattern


def dependence(expression: ca.SX, symbols: ca.SX) -> Pattern:
    found = np.zeros((expression.numel(), symbols.numel()), bool)
    if found.size:
        found[tuple(ca.jacobian_sparsity(ca.densify(expression), symbols).get_triplet())] = True
    return found


def closure(links: Pattern) -> Pattern:
    reached = links | np.eye(len(links), dtype=bool)
    for _ in range(len(links).bit_length()):
        reached = reached @ reached
    return reached


def _sparsity(pattern: Pattern) -> ca.Sparsity:
    return ca.Sparsity.triplet(*pattern.shape, *(index.tolist() for index in np.nonzero(pattern)))
