"""Linear algebra on many small matrices. NumPy raises for the whole stack when one of them fails."""

import math

import numpy as np

from latentia.arrays import Floats
from latentia.solver.lanes import entry, inner


def whitening(matrices: Floats) -> Floats:
    """For each matrix L L', the inverse of L; NaN where the matrix is not positive definite."""
    inverses = np.zeros(matrices.shape)
    _whiten(np.array(matrices, order="C"), inverses)
    return inverses


def log_determinant(triangles: Floats) -> Floats:
    return np.log(np.diagonal(triangles, axis1=-2, axis2=-1)).sum(axis=-1)


@entry
def _whiten(matrices: Floats, inverses: Floats) -> None:
    for run in range(len(matrices)):
        is_definite = factorise(matrices[run])
        for k in range(matrices.shape[1]):
            inverses[run, k, k] = 1.0 if is_definite else math.nan
            solve_lower(matrices[run], inverses[run, :, k])


@inner
def factorise(matrix: Floats) -> bool:
    """Cholesky's factor, in the lower triangle."""
    for i in range(len(matrix)):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= matrix[i, k] * matrix[j, k]
            if i == j and not 0 < rest < math.inf:
                return False
            matrix[i, j] = math.sqrt(rest) if i == j else rest / matrix[j, j]
    return True


@inner
def solve_lower(factor: Floats, x: Floats) -> None:
    for i in range(len(x)):
        for k in range(i):
            x[i] -= factor[i, k] * x[k]
        x[i] /= factor[i, i]


@inner
def solve_upper(factor: Floats, x: Floats) -> None:
    for i in range(len(x) - 1, -1, -1):
        for k in range(i + 1, len(x)):
            x[i] -= factor[k, i] * x[k]
        x[i] /= factor[i, i]


@inner
def dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for k in range(len(a)):
        total += a[k] * b[k]
    return total
