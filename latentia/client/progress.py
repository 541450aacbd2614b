"""A job's progress on stderr: one line that is redrawn for a person, and a line for each stage in a log."""

import shutil
import sys
import time
from typing import Any

from latentia.client.display import listed, plain

BAR_WIDTH = 20
SWEEP_WIDTH = 4
SHOWN_FACTS = ("iteration", "objective", "epoch", "loss", "validation_loss", "parts_done", "parts")


class ProgressLine:
    def __init__(self, label: str, *, quiet: bool) -> None:
        self.label = label
        self.quiet = quiet
        self.is_live = sys.stderr.isatty() or "ipykernel" in sys.modules
        self.start = time.monotonic()
        self.last = ""

    def show(self, status: str, progress: dict[str, Any]) -> None:
        if self.quiet:
            return
        stage = plain(f"{self.label}: {progress.get('stage', status) if status == 'running' else status}")
        if self.is_live:
            seconds = time.monotonic() - self.start
            facts = listed({name: progress.get(name) for name in SHOWN_FACTS})
            self._redraw(f"{bar(share_done(progress), seconds)} {seconds:.0f}s {stage}  {facts}")
        elif stage != self.last:
            print(stage, file=sys.stderr, flush=True)
            self.last = stage

    def close(self) -> None:
        if self.is_live and self.last:
            self._redraw("")
            print(end="\r", file=sys.stderr, flush=True)

    def _redraw(self, line: str) -> None:
        # A line that wrapped could not be drawn over.
        line = line[: shutil.get_terminal_size((120, 24)).columns - 1]
        print(f"\r{line:{len(self.last)}}", end="", file=sys.stderr, flush=True)
        self.last = line


def share_done(progress: dict[str, Any]) -> float | None:
    for done, total in (("parts_done", "parts"), ("epoch", "epochs")):
        if done in progress and progress.get(total):
            return float(progress[done] / progress[total])
    return progress.get("fraction")


def bar(share: float | None, seconds: float) -> str:
    """An optimiser cannot know how far it is, so its bar sweeps."""
    if share is None:
        filled = "─" * (int(4 * seconds) % (BAR_WIDTH - SWEEP_WIDTH + 1)) + "█" * SWEEP_WIDTH
    else:
        filled = "█" * round(min(share, 1) * BAR_WIDTH)
    return filled.ljust(BAR_WIDTH, "─")
