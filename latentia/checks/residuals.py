"""Conditional weighted residuals (Hooker, Staatz and Karlsson, 2007)."""

import math

import numpy as np

from latentia.arrays import Floats, Ints
from latentia.inference.small_matrices import dot, factorise, solve_lower, solve_upper
from latentia.solver.lanes import entry

NODE_SPACING, NODE_MARGIN = 0.6, 16.0


def decorrelate(residuals: Floats, variances: Floats, loadings: Floats, first: Ints) -> Floats:
    """For each subject's samples first[s]:first[s + 1], C^(-1/2) r, where C = diag(variances) + loadings loadings'.

    The symmetric root is what NONMEM uses. Written as 2 / pi times the integral of (C + t^2)^-1 over t, it costs time
    in proportion to the samples, not their cube, and stays accurate when the variances span many decades.
    """
    result, size = np.zeros(len(residuals)), loadings.shape[1]
    residuals, variances, loadings = map(np.ascontiguousarray, (residuals, variances, loadings))
    _integrate(residuals, variances, loadings, first, result, np.zeros((size, size)), np.zeros(size))
    return result


@entry
def _integrate(
    residuals: Floats, variances: Floats, loadings: Floats, first: Ints, result: Floats, core: Floats, pulled: Floats
) -> None:
    for subject in range(len(first) - 1):
        samples = range(first[subject], first[subject + 1])
        least, total = math.inf, 0.0
        for j in samples:
            least, total = min(least, variances[j]), total + variances[j] + dot(loadings[j], loadings[j])
        if not 0 < least <= total < math.inf:
            for j in samples:
                result[j] = math.nan
            continue
        node = math.log(least) / 2 - NODE_MARGIN
        while node < math.log(total) / 2 + NODE_MARGIN:
            t = math.exp(node)
            # Woodbury's identity
            for a in range(len(core)):
                pulled[a] = 0.0
                for b in range(a + 1):
                    core[a, b] = a == b
            for j in samples:
                weight = 1 / (variances[j] + t * t)
                for a in range(len(core)):
                    pulled[a] += weight * loadings[j, a] * residuals[j]
                    for b in range(a + 1):
                        core[a, b] += weight * loadings[j, a] * loadings[j, b]
            factorise(core)
            solve_lower(core, pulled)
            solve_upper(core, pulled)
            for j in samples:
                solved = (residuals[j] - dot(loadings[j], pulled)) / (variances[j] + t * t)
                result[j] += 2 / math.pi * NODE_SPACING * t * solved
            node += NODE_SPACING
