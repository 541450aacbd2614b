"""Splits subjects into shards, which bound the memory in use and keep the threads busy."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import TypeVar

import numpy as np

from latentia.arrays import Ints
from latentia.runtime import Runtime
from latentia.solver.lanes import LANES

MOST_ITEMS = 100_000
LEAST_ITEMS = 1_500  # for less, handing work to a thread costs more than it saves
AHEAD = 3  # items for each thread

A = TypeVar("A")
B = TypeVar("B")


def split(costs: Ints, threads: int, effort: float = 1.0) -> list[Ints]:
    """Runs of consecutive indices, of about equal cost. `effort` is the work on one item, against the usual."""
    total = int(costs.sum())
    count = max(min(threads, int(total * effort / LEAST_ITEMS), len(costs) // LANES), 1)
    count *= -(-total // (count * MOST_ITEMS)) or 1
    if count == 1:
        return [np.arange(len(costs))]
    cuts = np.searchsorted(np.cumsum(costs), np.arange(1, count) * total / count)
    return [np.arange(start, end) for start, end in pairwise([0, *cuts, len(costs)]) if start < end]


def in_parallel(work: Callable[[A], B], items: Sequence[A], runtime: Runtime) -> list[B]:
    return list(in_order(work, items, runtime.threads if len(items) > 1 else 1))


def in_order(work: Callable[[A], B], items: Iterable[A], threads: int) -> Iterator[B]:
    """The threads keep a few items ahead of the caller, who can use each result while they work on the next."""

    def quietly(item: A) -> B:
        # A failed subject is NaN by design.
        with np.errstate(all="ignore"):
            return work(item)

    if threads == 1:
        yield from map(quietly, items)
        return
    pending: deque[Future[B]] = deque()
    try:
        for item in items:
            pending.append(_pool(threads).submit(quietly, item))
            if len(pending) > AHEAD * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="solver")
