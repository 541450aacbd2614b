"""The likelihood of a mixture has no maximum: it grows without end as a component shrinks onto a point or a tie.

These guards stop that. None depends on a column's unit, and none acts on a component that has enough distinct rows.
"""

from math import log, pi, sqrt

import numpy as np
import torch
from torch import Tensor

from latentia.arrays import Floats
from latentia.families.gaussian.layout import Rows
from latentia.runtime import Runtime
from latentia.threads import in_threads

# In standard deviations. Sums of squares cannot resolve less.
LEAST_DEVIATION = 1e-6
MOST_ROUNDING_DEVIATION = 0.8
SPIKE_SHARE = 0.02
LEAST_SHARE_OF_SPREAD = 1e-4
SPIKE_HEIGHT = 10  # times the count of the values on either side
MOST_SPIKE_DEVIATION = 0.1  # of the column's spread


def least_deviations(rows: Rows, runtime: Runtime) -> Tensor:
    """For each numeric column, the narrowest that a component may be."""
    return torch.tensor(in_threads(_least_deviation, list(rows.numbers.T.numpy()), runtime), dtype=torch.float64)


def _least_deviation(column: Floats) -> float:
    values = np.sort(column)
    values = values[: values.searchsorted(np.nan)]
    is_new = np.append(True, values[1:] != values[:-1])
    distinct = values if is_new.all() else values[is_new]
    # Of the distinct values, so that neither ties nor outliers set it.
    spread = float(distinct[3 * len(distinct) // 4] - distinct[len(distinct) // 4]) / 1.35
    least = max(LEAST_SHARE_OF_SPREAD * spread, LEAST_DEVIATION)
    if len(distinct) < 0.9 * len(values):
        # A comb of components, each `width` steps wide, gains 2 exp(-2 pi² width²) a row just by sitting on the
        # rounded values. This width holds the whole gain to 10, which is less than such a comb costs in BIC.
        width = sqrt(max(pi, log(len(values) / 5)) / 2) / pi
        step = float(np.quantile(np.diff(distinct), 0.25, method="lower"))
        least = max(least, min(width * step, MOST_ROUNDING_DEVIATION))
    if len(values) - len(distinct) + 1 <= SPIKE_SHARE * len(values):
        return least
    counts = np.diff(np.flatnonzero(is_new), append=len(values))
    peak = int(counts.argmax())
    tied, beside = int(counts[peak]), np.pad(counts, 1)[[peak, peak + 2]].max()
    if tied > max(SPIKE_HEIGHT * beside, SPIKE_SHARE * len(values)):
        # A spike, such as the zeros of a dose, is as wide as the stretch that holds as many other rows.
        distances = np.sort(np.abs(values - distinct[peak]))
        reach = float(distances[min(2 * tied, len(values)) - 1])
        least = max(least, min(reach / sqrt(2 * pi), MOST_SPIKE_DEVIATION * spread))
    return least


def no_narrower_than(covariances: Tensor, deviations: Tensor) -> Tensor:
    """The likeliest covariances that are at least this wide in every direction."""
    if covariances.ndim == 2:
        return covariances.maximum(deviations.square())
    units = deviations.outer(deviations)
    is_narrow = torch.linalg.cholesky_ex(covariances - units.diag().diag()).info > 0
    if not is_narrow.any():
        return covariances
    variances, axes = torch.linalg.eigh(covariances[is_narrow] / units)
    lacking = axes * (1 - variances).clamp(min=0)[:, None] @ axes.mT
    return covariances.index_put((is_narrow,), lacking * units, accumulate=True)


def enough_rows(width: int, is_full: bool) -> int:
    """A component with fewer distinct rows makes up the number with the pooled covariance."""
    return max(10, 2 * (width + 1) * is_full)


def novelty_of(rows: Rows, is_full: bool) -> Tensor:
    """What each row is worth to a covariance: less for empty cells, and less if it has more copies than is usual."""
    numbers, width = rows.numbers.numpy(), rows.numbers.shape[1]
    weights, filled = np.sqrt(np.arange(2, width + 2) + pi), np.ones(len(rows))
    keys = np.zeros(len(rows))
    for column, weight in zip(numbers.T, weights, strict=True):
        if (is_empty := np.isnan(column)).any():
            column, filled = np.where(is_empty, pi, column), filled - is_empty / width
        keys += column * weight
    return torch.from_numpy(filled.clip(0) ** (2 if is_full else 1) * _share_among_copies(keys))


def _share_among_copies(keys: Floats) -> Floats:
    if (np.diff(np.sort(keys)) > 0).all():
        return np.ones(len(keys))
    _, key_of, copies = np.unique(keys, return_inverse=True, return_counts=True)
    return np.minimum(1.0, np.median(copies) / copies)[key_of]
