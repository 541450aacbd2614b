"""Shares independent pieces of work among a runtime's threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from latentia.runtime import Runtime

A = TypeVar("A")
B = TypeVar("B")


def in_threads(work: Callable[[A], B], items: Sequence[A], runtime: Runtime) -> list[B]:
    """The results, in order. `work` must not itself wait on more than one thread, since the pool is shared."""
    if runtime.threads == 1 or len(items) == 1:
        return list(map(work, items))
    return list(pool(runtime.threads).map(work, items))


@cache
def pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="compute")
