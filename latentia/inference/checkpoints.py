"""Snapshots of a fit's trainings, from which a later run of the same fit goes on."""

import time
from collections.abc import Callable, Mapping
from itertools import count


class Checkpoints:
    """One fit may train several times. Nothing is written until it has run for `seconds`, so short fits pay little."""

    def __init__(
        self, read: Callable[[str], bytes | None], write: Callable[[Mapping[str, bytes]], bool], seconds: float
    ) -> None:
        self.read, self._write, self._seconds = read, write, seconds
        self._trainings = count(1)
        self._unwritten: dict[str, bytes] = {}
        self._written_at = time.monotonic()

    def next_name(self, fingerprint: str) -> str:
        return f"{next(self._trainings)}-{fingerprint}"

    def is_due(self) -> bool:
        return time.monotonic() - self._written_at >= self._seconds

    def keep(self, name: str, snapshot: bytes) -> None:
        self._unwritten[name] = snapshot
        if self.is_due():
            if self._write(self._unwritten):
                self._unwritten = {}
            self._written_at = time.monotonic()
