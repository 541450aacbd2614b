"""Normalised prediction distribution errors, which are standard normal and independent if the model is right."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from scipy.linalg import solve_triangular
from scipy.special import ndtri

from latentia.arithmetic import ARRAYS
from latentia.distributions.base import Censorable, Distribution

Array = NDArray[Any]


def prediction_errors(
    observed: Array,
    censored: Array,
    draws: Array,
    first: Array,
    kinds: Sequence[Distribution],
    kind_of: Array,
    rng: np.random.Generator,
) -> dict[str, Array]:
    """`draws` is [replicates, samples], and subject s has the samples first[s]:first[s + 1]."""
    plain, decorrelated = np.empty((2, len(observed)))
    for start, end in pairwise(first):
        if start == end:
            continue
        # The data are one more replicate, so that every step treats them as it treats the draws.
        both = np.vstack([observed[start:end], draws[:, start:end]])
        for k in np.flatnonzero(censored[start:end]):
            _impute(both[:, k], censored[start + k], rng)
        for index in np.unique(kind_of[start:end]):
            own = kind_of[start:end] == index
            both[:, own] = kinds[index].residual_scale(ARRAYS, both[:, own])
            if not isinstance(kinds[index], Censorable):
                both[:, own] += rng.random((len(both), own.sum()))
        plain[start:end] = _normal_score(both)
        both -= both.mean(axis=0)
        both /= both.std(axis=0) + 1e-300
        factor = np.linalg.cholesky(both.T @ both / len(both) + 1e-10 * np.eye(end - start))
        decorrelated[start:end] = _normal_score(solve_triangular(factor, both.T, lower=True).T)
    return {"EPRED": draws.mean(axis=0, dtype=float), "NPD": plain, "NPDE": decorrelated}


def _impute(values: Array, side: int, rng: np.random.Generator) -> None:
    """Each value beyond the limit, which is the first, becomes one of the draws beyond it."""
    beyond = np.flatnonzero(side * (values[0] - values) >= 0)
    if len(beyond) > 1:
        values[beyond] = rng.choice(values[beyond[1:]], len(beyond))


def _normal_score(both: Array) -> Array:
    below = (both[1:] < both[0]).sum(axis=0) + (both[1:] == both[0]).sum(axis=0) / 2
    return ndtri((below + 0.5) / len(both))


def npde_summary(errors: Array) -> dict[str, Any]:
    """Tests of a mean of 0, a variance of 1 and a normal shape."""
    if len(errors) < 8:
        return {}
    count, variance = len(errors), float(errors.var(ddof=1))
    tail = float(stats.chi2.cdf(variance * (count - 1), count - 1))
    return {
        "mean": float(errors.mean()),
        "variance": variance,
        "p_mean": float(stats.ttest_1samp(errors, 0).pvalue),
        "p_variance": 2 * min(tail, 1 - tail),
        "p_shape": float(stats.kstest(stats.zscore(errors), "norm").pvalue),
    }
