"""The normal distribution nearest to a table's features.

Both networks start from it and learn what it misses. A table too small to teach them more is left with its
correlations, where a network started from nothing would have to choose between losing them and copying rows.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression

from latentia.arrays import Floats
from latentia.runtime import Runtime

FOLDS = 5
FILLING_ROUNDS = 6
LEAST_VARIANCE = 1e-4
PRIOR_ROWS = 3  # a level with about this many rows gets half of the effect that they show
MOST_ROWS = 20_000
BLOCK_CELLS = 4_000_000

Mask = NDArray[np.bool_]
Matrix = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class Copula:
    mean: Floats
    covariance: Floats

    @classmethod
    def learn(cls, rows: Floats, is_score: Mask, rng: np.random.Generator, runtime: Runtime) -> Self:
        """By stochastic EM where `rows` has NaN."""
        rows = rows[rng.permutation(len(rows))[:MOST_ROWS]].astype(np.float64)
        hidden = np.isnan(rows)
        filled = np.nan_to_num(rows)
        ridge = np.diag(np.where(is_score, 0, PRIOR_ROWS / len(rows)))
        for _ in range(1 + FILLING_ROUNDS * hidden.any()):
            runtime.raise_if_cancelled()
            copula = cls(filled.mean(0), _cleaned_covariance(filled - filled.mean(0)) + ridge)
            filled = copula.filled(filled, hidden, rng.standard_normal((1, *rows.shape)))[0][0]
        return copula

    @cached_property
    def precision(self) -> Matrix:
        return np.linalg.inv(self.covariance)

    def filled(self, rows: Matrix, hidden: Mask, noise: Floats) -> tuple[Floats, Floats]:
        """Draws [draw, row, feature] of the hidden features given the rest, from standard normal noise of that shape.

        Also the log of the volume by which each row's noise was scaled.
        """
        draws = np.repeat(np.where(hidden, self.mean, rows)[None], len(noise), axis=0)
        log_volume = np.zeros(len(rows))
        counts = hidden.sum(1)
        for count in np.unique(counts[counts > 0]):
            alike = np.flatnonzero(counts == count)
            for block in np.array_split(alike, min(len(alike), 1 + len(alike) * count**2 // BLOCK_CELLS)):
                places = np.nonzero(hidden[block])[1].reshape(len(block), count)
                pull = np.take_along_axis((draws[0, block] - self.mean) @ self.precision, places, 1)
                root = np.linalg.cholesky(np.linalg.inv(self.precision[places[:, :, None], places[:, None]]))
                shocks = noise[:, block[:, None], places].transpose(1, 2, 0) - root.mT @ pull[..., None]
                draws[:, block[:, None], places] += (root @ shocks).transpose(2, 0, 1)
                log_volume[block] = np.log(root.diagonal(axis1=1, axis2=2)).sum(1)
        return draws, log_volume

    def given(self, count: int) -> "Components":
        """The other features, given the first `count`."""
        slopes = np.linalg.solve(self.covariance[:count, :count], self.covariance[:count, count:])
        variances, axes = np.linalg.eigh(self.covariance[count:, count:] - self.covariance[count:, :count] @ slopes)
        offset = self.mean[count:] - self.mean[:count] @ slopes
        return Components(offset, slopes, variances[::-1].clip(LEAST_VARIANCE), axes.T[::-1])


@dataclass(frozen=True)
class Components:
    """features = offset + conditions @ slopes + (noise * sqrt(variances)) @ axes, with the largest variance first."""

    offset: Floats
    slopes: Matrix
    variances: Floats
    axes: Floats


def _cleaned_covariance(centred: Floats) -> Floats:
    """The sample's axes, with variances measured on rows that had no part in choosing the axes.

    Unlike shrinking all of it by one amount, this keeps an exact relation exact and still suits a wide table.
    """
    scatter = centred.T @ centred
    variances = np.zeros(len(scatter))
    for fold in np.array_split(centred, FOLDS):
        variances += np.square(fold @ np.linalg.eigh(scatter - fold.T @ fold)[1]).sum(0) / len(centred)
    axes = np.linalg.eigh(scatter)[1]
    return (axes * isotonic_regression(variances).x.clip(LEAST_VARIANCE)) @ axes.T
