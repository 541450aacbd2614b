"""Shares independent pieces of work among a runtime's threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numpy as np

from latentia.runtime import Runtime

AHEAD = 3  # items for each thread

A = TypeVar("A")
B = TypeVar("B")


def in_threads(work: Callable[[A], B], items: Sequence[A], runtime: Runtime) -> list[B]:
    """The results, in order. `work` must not itself wait on more than one thread, since the pool is shared."""
    return list(in_order(work, items, runtime.threads if len(items) > 1 else 1))


def in_order(work: Callable[[A], B], items: Iterable[A], threads: int) -> Iterator[B]:
    """The threads keep a few items ahead of the caller, who can use each result while they work on the next."""

    def quietly(item: A) -> B:
        # A subject or a start that fails is NaN by design.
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
    return ThreadPoolExecutor(threads, thread_name_prefix="compute")
