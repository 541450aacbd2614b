"""Bounds the work of building graphs. A call into CasADi cannot be stopped, so each costly one is paid for first."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import casadi as ca

from latentia.errors import LimitError

MAX_WORK = 1_000_000  # passes over a node, for one part of a model
REMEDY = "Use fewer states, latents or occasions, shorter equations, or narrower networks."


@dataclass
class Budget:
    spent: int = 0


_current = ContextVar[Budget]("budget")


@contextmanager
def budgeted() -> Iterator[Budget]:
    token = _current.set(budget := Budget())
    try:
        yield budget
    finally:
        _current.reset(token)


def spend(work: int) -> None:
    budget = _current.get(Budget())
    budget.spent += work
    if budget.spent > MAX_WORK:
        raise LimitError(
            f"The model and its derivatives take {budget.spent:,} steps or more to build, and the limit is "
            f"{MAX_WORK:,}. {REMEDY}"
        )


def spend_on(expression: ca.SX, passes: int = 1) -> None:
    spend(passes * ca.n_nodes(ca.SX(expression)))
