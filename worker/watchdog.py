"""Kills a worker that takes too much memory or stays paused. It needs no database, which such a worker may block."""

import mmap
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from latentia.store.problems import OutOfMemoryError
from latentia.store.settings import Settings

# The rest is for the API, the database and what a job allocates between two looks.
WORKERS_SHARE = 0.75
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class Watchdog:
    def __init__(self, settings: Settings) -> None:
        self.most_each = settings.max_job_memory_bytes
        self.most_together = int(WORKERS_SHARE * machine_memory())
        self.lease_seconds = settings.lease_seconds
        self.paused_since: dict[int, float] = {}

    def verdicts(self, pids: list[int]) -> dict[int, OutOfMemoryError | None]:
        """The processes to kill, each with the error that its job is to fail with, if it is."""
        now, looks = time.monotonic(), {pid: look for pid in pids if (look := state_and_memory(pid))}
        self.paused_since = {pid: self.paused_since.get(pid, now) for pid, (state, _) in looks.items() if state == "T"}
        silent = [pid for pid, since in self.paused_since.items() if now - since > 2 * self.lease_seconds]
        return {**dict.fromkeys(silent), **self.too_large({pid: used for pid, (_, used) in looks.items()})}

    def too_large(self, used: Mapping[int, int]) -> dict[int, OutOfMemoryError]:
        if limit := self.most_each:
            reason = f"It took more than the {limit / 1e9:.2g} GB of LATENTIA_MAX_JOB_MEMORY_BYTES."
            return {pid: OutOfMemoryError(reason) for pid, own in used.items() if own > limit}
        if sum(used.values()) <= self.most_together:
            return {}
        largest = max(used, key=used.__getitem__)
        reason = (
            f"It took {used[largest] / 1e9:.2g} GB, the most of any job on its machine, "
            f"where all together may take {self.most_together / 1e9:.2g} GB."
        )
        return {largest: OutOfMemoryError(reason)}


def state_and_memory(pid: int) -> tuple[str, int] | None:
    """None once the process has gone, and on a system without Linux's /proc."""
    with suppress(OSError):
        # The command's name, in brackets, may hold spaces.
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return fields[0], int(fields[21]) * mmap.PAGESIZE
    return None


def machine_memory() -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE]
    for path in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def volunteer_for_the_kernel() -> None:
    """If memory does run out, Linux then kills a worker, and not the API or the database."""
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("500")
