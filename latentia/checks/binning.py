"""Cuts a covariate into bins that keep ties together and follow the clusters of a sampling design."""

import numpy as np

from latentia.arrays import Floats, Ints

FEW_VALUES = 20
MOST_NOMINAL_VALUES = 100
MOST_BINS = 24
SMALLEST_BIN = 5
CANDIDATE_CUTS = 250
BLUR = 0.04  # more would merge the early samples of a profile
EVENNESS = 0.06  # low enough that a real cluster outweighs it


def bin_starts(x: Floats, count: int | None) -> Floats:
    """The smallest value of each bin. There are `count` bins, if that is given and the values allow it."""
    values, weights = np.unique(x, return_counts=True)
    if count is None:
        # Many times with uneven counts are actual times that happen to tie, scattered about fewer nominal ones.
        least = SMALLEST_BIN if len(values) <= MOST_BINS else max(SMALLEST_BIN, weights.max() / 3)
        is_nominal = len(values) <= MOST_NOMINAL_VALUES and weights.min() >= least
        if is_nominal or len(values) <= min(FEW_VALUES, max(len(x) // 3, 1)):
            return values
    elif len(values) <= count:
        return values
    cuts = _candidate_cuts(values, max(CANDIDATE_CUTS, 2 * (count or 0)))
    cost = _bin_costs(values, weights, cuts, count)
    return values[cuts[_cheapest_partition(cost, count, price_of_bin=np.log(len(x)))]]


def _candidate_cuts(values: Floats, most: int) -> Ints:
    """Positions in `values`, both ends included: the widest gap of each short run."""
    runs = np.array_split(np.arange(1, len(values)), min(most, len(values) - 1))
    widest = [run[(values[run] - values[run - 1]).argmax()] for run in runs]
    return np.array([0, *widest, len(values)])


def _bin_costs(values: Floats, weights: Ints, cuts: Ints, count: int | None) -> Floats:
    """cost[i, j] of a bin from cut i to cut j: its negative log-likelihood as one normal cluster of a mixture.

    Unlike a sum of squares, this tells 0.25 h from 0.5 h as readily as 24 h from 48 h. Where there are no clusters it
    is flat, and a small price on uneven counts decides.
    """
    scaled = (values - values[0]) / (values[-1] - values[0])
    sums = [np.concatenate([[0], np.cumsum(weights * scaled**power)])[cuts] for power in range(3)]
    size, first, second = (running[None, :] - running[:, None] for running in sums)
    total = weights.sum()
    even_size = total / (count or np.clip(total // 10, 3, 10))
    is_bin = size > 0
    size = np.where(is_bin, size, 1)
    spread = np.maximum(second / size - (first / size) ** 2, 0)
    blur = np.concatenate([[0], np.cumsum(weights * _blur(scaled, weights) ** 2)])[cuts]
    variance = spread + np.abs(blur[None, :] - blur[:, None]) / size + 1e-12
    evenness = EVENNESS * (3 if count else 1)  # someone who names a count expects similar bins
    cost = size * (np.log(variance) / 2 - np.log(size) + evenness * np.log(size / even_size) ** 2)
    smallest = even_size / 3 if count else min(max(SMALLEST_BIN, total / 100), total / 3)
    return np.where(is_bin, cost + np.where(size < smallest, 100.0 * total, 0), np.inf)


def _blur(values: Floats, weights: Ints) -> Floats:
    """A least width for each value, so that many ties at 4 h do not part from a few samples at 4.05 h.

    It follows the distance to the nearer sixth of the data, which is short where sampling is dense.
    """
    share = (np.cumsum(weights) - weights / 2) / weights.sum()
    before, after = (np.interp(share + step, share, values, left=np.nan, right=np.nan) for step in (-1 / 6, 1 / 6))
    reach = np.nan_to_num(np.fmin(values - before, after - values))
    return np.maximum(BLUR * reach, np.diff(values).min() / np.sqrt(12))


def _cheapest_partition(cost: Floats, count: int | None, price_of_bin: float) -> list[int]:
    """The cut at which each bin starts, by dynamic programming over the number of bins."""
    best = np.where(np.arange(len(cost)) == 0, 0.0, np.inf)
    last_starts, totals = [], []
    for bins in range(1, (count or MOST_BINS) + 1):
        extended = best[:, None] + cost
        last_starts.append(extended.argmin(axis=0))
        best = extended.min(axis=0)
        totals.append(best[-1] + bins * price_of_bin)
    starts = [len(cost) - 1]
    for last_start in reversed(last_starts[: count or int(np.argmin(totals)) + 1]):
        starts.append(int(last_start[starts[-1]]))
    return starts[:0:-1]
