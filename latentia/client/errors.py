"""What the service says is wrong, as exceptions and warnings."""

import sys
import warnings
from collections.abc import Iterable
from typing import Any

from latentia.client.display import plain
from latentia.errors import LatentiaError


class ServiceError(LatentiaError):
    """The service refused a request, or a job failed. `problem` is its whole reply."""

    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__(problem)
        self.problem = problem
        self.status: int = problem["status"]
        self.line: int | None = problem.get("line")
        self.row: int | None = problem.get("row")
        self.column: str | None = problem.get("column")

    def __str__(self) -> str:
        return plain(self.problem["detail"])


class UnreachableError(LatentiaError):
    title = "No service answers"


class LatentiaWarning(UserWarning):
    """The service doubts a result, or had to work around something."""


def warn(messages: Iterable[str], subject: str = "") -> None:
    caller = sys._getframe()
    while caller.f_back and caller.f_globals.get("__name__", "").startswith(("latentia.client", "contextlib")):
        caller = caller.f_back
    place = (caller.f_code.co_filename, caller.f_lineno, caller.f_globals.get("__name__", "__main__"))
    for message in messages:
        # `warnings.warn` shows a text once for each line of code, so in a loop only the first result would get it.
        warnings.warn_explicit(plain(f"{subject}: {message}" if subject else message), LatentiaWarning, *place)
