"""Which worker processes have warmed up, and what each is doing."""

import os
import secrets
import socket
from typing import Any

from sqlalchemy import ColumnElement, Engine, Row, delete, exists, func, select, update

from latentia.store.claims import is_alive
from latentia.store.database import now
from latentia.store.jobs import end, requeue
from latentia.store.problems import problem_of
from latentia.store.schema import jobs, workers

FORGOTTEN_AFTER_SECONDS = 7 * 24 * 3600


def new_name(team: str) -> str:
    """A team is the workers of one supervisor."""
    return f"{team}-{secrets.token_hex(4)}"


def in_team_of(name: str) -> ColumnElement[bool]:
    return workers.c.name.startswith(name.partition("-")[0] + "-")


def is_workers_own() -> ColumnElement[bool]:
    return (jobs.c.id == workers.c.job) & (jobs.c.worker == workers.c.name) & (jobs.c.status == "running")


def register(engine: Engine, name: str, *, has_gpu: bool = False) -> None:
    process = {"host": socket.gethostname(), "pid": os.getpid(), "has_gpu": has_gpu}
    with engine.begin() as connection:
        connection.execute(delete(workers).where(workers.c.seen_at < now(engine) - FORGOTTEN_AFTER_SECONDS))
        connection.execute(workers.insert().values(name=name, seen_at=now(engine), **process))


def vouch_for(engine: Engine, names: list[str]) -> None:
    with engine.begin() as connection:
        connection.execute(update(workers).where(workers.c.name.in_(names)).values(seen_at=now(engine)))


def retire(engine: Engine, name: str, *, lost: bool, fate: str = "died", error: Exception | None = None) -> bool:
    """Forget a worker that has ended; False if it never warmed up. Its job is requeued, or fails with `error`."""
    with engine.begin() as connection:
        if error:
            end(connection, (jobs.c.worker == name) & (jobs.c.status == "running"), "failed", error=problem_of(error))
        requeue(connection, jobs.c.worker == name, lost=fate if lost else None)
        return bool(connection.execute(delete(workers).where(workers.c.name == name)).rowcount)


def count_alive(engine: Engine, lease_seconds: float, *conditions: ColumnElement[bool]) -> int:
    with engine.connect() as connection:
        return connection.execute(select(func.count()).where(is_alive(engine, lease_seconds), *conditions)).scalar_one()


def count_idle(engine: Engine, lease_seconds: float, *conditions: ColumnElement[bool]) -> int:
    return count_alive(engine, lease_seconds, workers.c.job.is_(None), *conditions)


def count_busy_here(engine: Engine, lease_seconds: float) -> int:
    return count_alive(engine, lease_seconds, workers.c.job.is_not(None), workers.c.host == socket.gethostname())


def count_busy_teammates(engine: Engine, name: str) -> int:
    with engine.connect() as connection:
        return connection.execute(
            select(func.count()).where(in_team_of(name), exists().where(is_workers_own()))
        ).scalar_one()


def doings(engine: Engine, names: list[str]) -> list[Row[Any]]:
    """What these workers compute. `started_at` is None for a job that is no longer the worker's own."""
    listed = select(*workers.c["name", "has_gpu", "job"], *jobs.c["started_at", "attempt", "parent", "workspace"])
    with engine.connect() as connection:
        return list(connection.execute(listed.outerjoin(jobs, is_workers_own()).where(workers.c.name.in_(names))))
