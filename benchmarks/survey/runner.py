"""Runs the workloads against one service, a cell at a time."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from statistics import median
from typing import Any

import httpx

from benchmarks.serving import cpu_seconds, megabytes, reset_peaks, wait_until_idle
from benchmarks.survey.interfaces import INTERFACES, opened
from benchmarks.survey.study import Study
from benchmarks.survey.workloads import Family, Workload

MOST_RUNS, ENOUGH_SECONDS = 7, 0.4


@dataclass(frozen=True)
class Cell:
    family: str
    work: str
    size: str  # `first` is the small input, the first time that the service does this work
    interface: str  # or `peer`
    seconds: float | None = None
    runs: int = 1
    cpu_seconds: float | None = None  # of the service, in a mean run
    peak_mb: float | None = None  # of the service's largest process, with what earlier work left in it
    rise_mb: float | None = None  # the most that any process grew
    fault: str | None = None


def timed(
    prepare: Callable[[], Any], work: Callable[[Any], Any], most_runs: int = MOST_RUNS
) -> tuple[Any, list[float]]:
    """The last answer, and the seconds of each run. Quick work is repeated."""
    seconds: list[float] = []
    while len(seconds) < most_runs and sum(seconds) < ENOUGH_SECONDS:
        prepared = prepare()
        start = time.perf_counter()
        answer = work(prepared)
        seconds.append(time.perf_counter() - start)
    return answer, seconds


class Runner:
    def __init__(self, api: httpx.Client, folder: str) -> None:
        self.api, self.folder = api, folder
        self.interfaces = {name: interface(api, Path(folder)) for name, interface in INTERFACES.items()}

    def cells(self, family: Family, sizes: Sequence[str], interfaces: Sequence[str]) -> Iterator[Cell]:
        study_of = cache(lambda size: family.study(self.api, Path(self.folder), family.sizes[size]))
        for workload in family.workloads:
            cell = partial(Cell, family.name, workload.name)
            yield self.measure(cell("first", "http"), workload, study_of("small"))
            wait_until_idle(self.folder)
            for size in sizes:
                for interface in interfaces:
                    yield self.measure(cell(size, interface), workload, study_of(size))
                if workload.peer:
                    _, seconds = timed(partial(study_of, size), workload.peer)
                    yield cell(size, "peer", median(seconds), len(seconds))

    def measure(self, cell: Cell, workload: Workload, study: Study) -> Cell:
        try:
            workload.call(study)  # uploads and fits what it needs, which is no part of its peak
            reset_peaks(self.folder)
            before, used = megabytes(self.folder, "VmHWM"), cpu_seconds(self.folder)
            runs = 1 if cell.size == "first" else MOST_RUNS
            answer, seconds = timed(partial(workload.call, study), self.interfaces[cell.interface], runs)
            cell = replace(cell, cpu_seconds=(cpu_seconds(self.folder) - used) / len(seconds))
            peaks = megabytes(self.folder, "VmHWM")
            rise = max(peak - before.get(name, 0) for name, peak in peaks.items())
            cell = replace(cell, seconds=median(seconds), runs=len(seconds), peak_mb=max(peaks.values()), rise_mb=rise)
            if workload.name == "fit":
                study.model = answer
            getattr(study, f"check_{workload.name.split()[0]}")(opened(answer))
        except Exception as error:
            # One fault must not cost the rest of a long run. The command fails at its end.
            cell = replace(cell, fault=f"{type(error).__name__}: {error}")
        outcome = cell.fault or f"{cell.seconds:.3f} s"
        print(f"{cell.family} {cell.work}, {cell.size}, {cell.interface}: {outcome}", file=sys.stderr)
        return cell

    def help(self) -> Cell:
        text, seconds = timed(lambda: "--help", self.interfaces["cli"].run)
        fault = None if "serve" in text else "The help does not list `serve`."
        return Cell("start-up", "--help", "usual", "cli", median(seconds), len(seconds), fault=fault)
