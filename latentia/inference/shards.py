"""Splits subjects into shards, which bound the memory in use and keep the threads busy."""

from itertools import pairwise

import numpy as np

from latentia.arrays import Ints
from latentia.solver.lanes import LANES

MOST_ITEMS = 100_000
LEAST_ITEMS = 1_500  # for less, handing work to a thread costs more than it saves


def split(costs: Ints, threads: int, effort: float = 1.0) -> list[Ints]:
    """Runs of consecutive indices, of about equal cost. `effort` is the work on one item, against the usual."""
    total = int(costs.sum())
    count = max(min(threads, int(total * effort / LEAST_ITEMS), len(costs) // LANES), 1)
    count *= -(-total // (count * MOST_ITEMS)) or 1
    if count == 1:
        return [np.arange(len(costs))]
    cuts = np.searchsorted(np.cumsum(costs), np.arange(1, count) * total / count)
    return [np.arange(start, end) for start, end in pairwise([0, *cuts, len(costs)]) if start < end]
