"""Which worker processes have warmed up, and what each is doing."""

import os
import socket

from sqlalchemy import ColumnElement, Engine, delete, exists, func, select, update

from latentia.store.database import now
from latentia.store.jobs import requeue
from latentia.store.schema import jobs, workers

FORGOTTEN_AFTER_SECONDS = 7 * 24 * 3600


def register(engine: Engine, name: str) -> None:
    with engine.begin() as connection:
        connection.execute(delete(workers).where(workers.c.seen_at < now(engine) - FORGOTTEN_AFTER_SECONDS))
        connection.execute(
            workers.insert().values(name=name, host=socket.gethostname(), pid=os.getpid(), seen_at=now(engine))
        )


def vouch_for(engine: Engine, names: list[str]) -> None:
    with engine.begin() as connection:
        connection.execute(update(workers).where(workers.c.name.in_(names)).values(seen_at=now(engine)))


def retire(engine: Engine, name: str, *, lost: bool) -> None:
    """Forget a worker that has ended, and requeue its job without waiting for the lease."""
    with engine.begin() as connection:
        requeue(connection, jobs.c.worker == name, lost=lost)
        connection.execute(delete(workers).where(workers.c.name == name))


def count_alive(engine: Engine, lease_seconds: float, *conditions: ColumnElement[bool]) -> int:
    alive = workers.c.seen_at > now(engine) - lease_seconds
    with engine.connect() as connection:
        return connection.execute(select(func.count()).where(alive, *conditions)).scalar_one()


def count_idle(engine: Engine, lease_seconds: float) -> int:
    return count_alive(engine, lease_seconds, workers.c.job.is_(None))


def count_busy_here(engine: Engine, lease_seconds: float) -> int:
    return count_alive(engine, lease_seconds, workers.c.job.is_not(None), workers.c.host == socket.gethostname())


def straying(engine: Engine) -> set[tuple[str, str]]:
    """Each worker that is still computing a job which is no longer its own, with that job."""
    own = exists().where(jobs.c.id == workers.c.job, jobs.c.worker == workers.c.name, jobs.c.status == "running")
    with engine.connect() as connection:
        rows = connection.execute(select(workers.c.name, workers.c.job).where(workers.c.job.is_not(None), ~own))
        return {(name, job) for name, job in rows}
