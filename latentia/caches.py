"""Caches: of an object's property, and of things that differ much in size."""

import functools
import threading
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

T = TypeVar("T")


class _UnlockedProperty(functools.cached_property[Any]):
    """Python 3.11's own has one lock for all instances, so threads would take turns at their shards."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else vars(instance).setdefault(self.attrname, self.func(instance))


if TYPE_CHECKING:
    from functools import cached_property
else:
    cached_property = _UnlockedProperty
__all__ = ["SizedCache", "cached_property"]


class SizedCache(Generic[T]):
    """Drops what was least recently used. An entry may grow while it is held."""

    def __init__(self, entries: int, size: int, size_of: Callable[[T], int], *, keeps_latest: bool = True) -> None:
        self._fewest = int(keeps_latest)
        self._most_entries, self._most_size, self._size_of = entries, size, size_of
        self._held: dict[Hashable, T] = {}
        self._lock = threading.Lock()

    @property
    def size(self) -> int:
        return sum(map(self._size_of, list(self._held.values())))

    def get(self, key: Hashable, build: Callable[[], T]) -> T:
        with self._lock:
            if (found := self._held.pop(key, None)) is not None:
                self._held[key] = found
                return found
        # Outside the lock, so that a slow entry holds up no other.
        built = build()
        with self._lock:
            found = self._held.setdefault(key, built)
        self.trim()
        return found

    def trim(self) -> None:
        dropped = []  # freed after the lock, since that may be slow too
        with self._lock:
            while len(self._held) > self._most_entries or (
                len(self._held) > self._fewest and self.size > self._most_size
            ):
                dropped.append(self._held.pop(next(iter(self._held))))
