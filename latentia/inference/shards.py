"""Splits subjects into shards, which bound the memory in use and keep the threads busy."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import TypeVar

import numpy as np

from latentia.arrays import Ints
from latentia.runtime import Runtime
from latentia.solver.lanes import LANES

MOST_ITEMS = 100_000
LEAST_ITEMS = 1_500  # for less, handing work to a thread costs more than it saves

A = TypeVar("A")
B = TypeVar("B")


def split(costs: Ints, threads: int, effort: float = 1.0) -> list[Ints]:
    """Runs of consecutive indices, of about equal cost. `effort` is the work on one item, against the usual."""
    total = int(costs.sum())
    count = max(min(threads, int(total * effort / LEAST_ITEMS), len(costs) // LANES), 1)
    count *= -(-total // (count * MOST_ITEMS)) or 1
    cuts = np.searchsorted(np.cumsum(costs), np.arange(1, count) * total / count)
    return [np.arange(start, end) for start, end in pairwise([0, *cuts, len(costs)]) if start < end]


def in_parallel(work: Callable[[A], B], items: Sequence[A], runtime: Runtime) -> list[B]:
    def quietly(item: A) -> B:
        # A failed subject is NaN by design.
        with np.errstate(all="ignore"):
            return work(item)

    if runtime.threads == 1 or len(items) == 1:
        return list(map(quietly, items))
    return list(_pool(runtime.threads).map(quietly, items))


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="solver")
