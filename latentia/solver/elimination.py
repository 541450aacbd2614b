"""Linear equations in a graph, solved in an order that keeps a sparse system sparse."""

from collections.abc import Callable

import casadi as ca
import numpy as np

from latentia.solver.budget import spend
from latentia.solver.kernels import Pattern


def factorise(matrix: ca.SX) -> Callable[[ca.SX], ca.SX]:
    """LU without pivoting: mass balance makes the diagonal dominate, and a bad pivot only rejects the step."""
    size = matrix.size1()
    order = _sparing_order(np.array(ca.DM(ca.sparsify(matrix).sparsity(), 1), bool))
    matrix = ca.densify(matrix[order, order])
    inverse = ca.SX.zeros(size)
    for k in range(size):
        inverse[k] = 1 / matrix[k, k]
        if k + 1 < size:
            matrix[k + 1 :, k] *= inverse[k]
            matrix[k + 1 :, k + 1 :] -= matrix[k + 1 :, k] @ matrix[k, k + 1 :]

    def solve(right: ca.SX) -> ca.SX:
        x = ca.densify(right)[order]
        for k in range(size - 1):
            x[k + 1 :] -= matrix[k + 1 :, k] * x[k]
        for k in reversed(range(size)):
            x[k] *= inverse[k]
            if k:
                x[:k] -= matrix[:k, k] * x[k]
        return x[np.argsort(order).tolist()]

    return solve


def _sparing_order(links: Pattern) -> list[int]:
    """Markowitz's rule. Blood links every organ, so to eliminate it first would fill the whole matrix."""
    order, left = [], list(range(len(links)))
    while left:
        np.fill_diagonal(links, False)
        updates = links.sum(axis=0) * links.sum(axis=1)
        k = int(updates.argmin())
        spend(2 * int(updates[k]))
        links = np.delete(np.delete(links | np.outer(links[:, k], links[k]), k, 0), k, 1)
        order.append(left.pop(k))
    return order
