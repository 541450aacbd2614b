"""Normalised prediction distribution errors, which are standard normal and independent if the model is right."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import stats
from scipy.linalg import solve_triangular
from scipy.special import ndtr, ndtri

from latentia.arithmetic import ARRAYS
from latentia.arrays import Floats, Ints
from latentia.distributions.base import Censorable, Distribution


def prediction_errors(
    observed: Floats,
    censored: Ints,
    draws: Floats,
    first: Ints,
    kinds: Sequence[Distribution],
    kind_of: Ints,
    rng: np.random.Generator,
) -> dict[str, Floats]:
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


def _impute(values: Floats, side: int, rng: np.random.Generator) -> None:
    """Each value beyond the limit, which is the first, becomes one of the draws beyond it."""
    beyond = np.flatnonzero(side * (values[0] - values) >= 0)
    if len(beyond) > 1:
        values[beyond] = rng.choice(values[beyond[1:]], len(beyond))


def _normal_score(both: Floats) -> Floats:
    below = (both[1:] < both[0]).sum(axis=0) + (both[1:] == both[0]).sum(axis=0) / 2
    return ndtri((below + 0.5) / len(both))


def npde_summary(errors: Floats, replicates: int, rng: np.random.Generator) -> dict[str, Any]:
    """Tests of a mean of 0, a variance of 1 and a normal shape."""
    if (count := len(errors)) < 8:
        return {}
    # Ranks are coarse and cut the tails off, which a large table would show. Spread over its rank, an error is normal.
    smooth = ndtri(ndtr(errors) + rng.uniform(-0.5, 0.5, count) / (replicates + 1))
    tail = float(stats.chi2.cdf(smooth.var() * count, count - 1))
    return {
        "mean": float(errors.mean()),
        "variance": float(errors.var(ddof=1)),
        "p_mean": float(stats.ttest_1samp(errors, 0).pvalue),
        "p_variance": 2 * min(tail, 1 - tail),
        "p_shape": float(stats.normaltest(smooth).pvalue),
    }
