"""What a long computation may use, and how it reports and is stopped."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from latentia.errors import CancelledError, LimitError
from latentia.inference.checkpoints import Checkpoints

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Runtime:
    threads: int = 1
    device: str = "cpu"
    on_progress: Callable[[dict[str, Any]], None] = lambda progress: None
    max_result_rows: int = 50_000_000
    too_large_remedy: str = "Ask for fewer rows."
    checkpoints: Checkpoints | None = None
    # If given, a verb may hand the leading rows of a long table over as it goes, and its `Result` then lacks them.
    on_rows: Callable[["pd.DataFrame"], None] | None = None
    # An array, so that compiled code can poll it without the GIL.
    cancel_flag: NDArray[np.uint8] = field(default_factory=lambda: np.zeros(1, np.uint8))

    def cancel(self) -> None:
        self.cancel_flag[0] = 1

    @contextmanager
    def cancelled_after(self, seconds: float) -> Iterator[None]:
        timer = threading.Timer(seconds, self.cancel)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def raise_if_cancelled(self) -> None:
        if self.cancel_flag[0]:
            raise CancelledError("The job was cancelled.")

    def report(self, **progress: Any) -> None:
        """Publish JSON-ready progress, such as `stage`, `iteration` and `objective`."""
        self.raise_if_cancelled()
        self.on_progress(progress)

    def last_of(self, parts: Iterable["pd.DataFrame"]) -> "pd.DataFrame":
        """The earlier parts of the table go to `on_rows`."""
        parts = iter(parts)
        last = next(parts)
        for part in parts:
            assert self.on_rows
            self.on_rows(last)
            last = part
        return last

    def require_room_for(self, rows: int) -> None:
        if rows > self.max_result_rows:
            raise LimitError(
                f"The result would have {rows:,} rows, and the limit is {self.max_result_rows:,}. "
                f"{self.too_large_remedy}"
            )
