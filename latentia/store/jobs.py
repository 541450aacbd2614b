"""The queue. A job may be started more than once, but only its latest attempt can end it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Engine, delete, func, select, update
from sqlalchemy.exc import IntegrityError

from latentia.errors import NotFoundError
from latentia.store import records
from latentia.store.database import now
from latentia.store.problems import WorkerLostError, problem_of
from latentia.store.records import Record
from latentia.store.schema import datasets, job_inputs, jobs, models, workers

UNFINISHED = ("queued", "running")
MAX_LOST_ATTEMPTS = 3


@dataclass(frozen=True)
class Order:
    """A checked request, ready to be queued, with the ids of what it reads."""

    kind: str
    request: dict[str, Any]
    datasets: Sequence[str] = ()
    models: Sequence[str] = ()
    new_dataset: Record | None = None


@dataclass(frozen=True)
class Outcome:
    """What a job made, packed beforehand so that its commit is short."""

    model: Record | None = None
    dataset: Record | None = None


@dataclass(frozen=True)
class Claim:
    id: str
    attempt: int
    kind: str
    request: dict[str, Any]

    @property
    def still_held(self) -> ColumnElement[bool]:
        return (jobs.c.id == self.id) & (jobs.c.attempt == self.attempt) & (jobs.c.status == "running")


def submit(engine: Engine, order: Order) -> Record:
    job = records.new(kind=order.kind, status="queued", attempt=0, lost_attempts=0, progress={}, request=order.request)
    inputs: list[Record] = [{"dataset": id} for id in order.datasets] + [{"model": id} for id in order.models]
    try:
        with engine.begin() as connection:
            if order.new_dataset:
                connection.execute(datasets.insert(), order.new_dataset)
            connection.execute(jobs.insert(), job)
            for read in inputs:
                connection.execute(job_inputs.insert(), {"job": job["id"], **read})
    except IntegrityError:
        raise NotFoundError("A dataset or model that this request needs has just been deleted.") from None
    return job


def claim(engine: Engine, worker: str, lease_seconds: float) -> Claim | None:
    """Take the job that has waited longest."""
    oldest = select(jobs.c.id).where(jobs.c.status == "queued").order_by(jobs.c.created_at).limit(1)
    take = (
        update(jobs)
        .where(jobs.c.id == oldest.with_for_update(skip_locked=True).scalar_subquery())
        .values(status="running", attempt=jobs.c.attempt + 1, worker=worker, started_at=time.time())
        .values(lease_ends_at=now(engine) + lease_seconds)
        .returning(jobs.c.id, jobs.c.attempt, jobs.c.kind, jobs.c.request)
    )
    with engine.begin() as connection:
        row = connection.execute(take).first()
        connection.execute(update(workers).where(workers.c.name == worker).values(job=row.id if row else None))
    return Claim(*row) if row else None


def renew(engine: Engine, claim: Claim, lease_seconds: float, progress: Record) -> bool:
    """False once the job has been cancelled or given to another worker."""
    renewal = update(jobs).where(claim.still_held).values(lease_ends_at=now(engine) + lease_seconds, progress=progress)
    with engine.begin() as connection:
        return connection.execute(renewal).rowcount == 1


def succeed(engine: Engine, claim: Claim, outcome: Outcome, progress: Record) -> bool:
    made = {table: record for table, record in ((datasets, outcome.dataset), (models, outcome.model)) if record}
    ids = {records.noun(table): record["id"] for table, record in made.items()}
    with engine.begin() as connection:
        if not end(connection, claim.still_held, status="succeeded", progress=progress, **ids):
            return False
        for table, record in made.items():
            connection.execute(table.insert(), record)
    return True


def fail(engine: Engine, claim: Claim, error: Exception) -> bool:
    with engine.begin() as connection:
        return end(connection, claim.still_held, status="failed", error=problem_of(error))


def cancel(engine: Engine, id: str) -> None:
    """Final at once, even for a running job: its worker can no longer commit, and stops at its next renewal."""
    with engine.begin() as connection:
        end(connection, (jobs.c.id == id) & jobs.c.status.in_(UNFINISHED), status="cancelled")


def end(connection: Connection, which: ColumnElement[bool], **values: Any) -> bool:
    ending = update(jobs).where(which).values(finished_at=time.time(), **values).returning(jobs.c.id)
    if ended := connection.scalars(ending).all():
        connection.execute(delete(job_inputs).where(job_inputs.c.job.in_(ended)))
    return bool(ended)


def requeue(connection: Connection, which: ColumnElement[bool], *, lost: bool) -> None:
    """Take running jobs back. An attempt that was `lost`, not ended by a shutdown, counts against its job."""
    running = which & (jobs.c.status == "running")
    if lost:
        error = WorkerLostError(
            f"The job's worker died or fell silent {MAX_LOST_ATTEMPTS} times, perhaps for want of memory or disk. "
            "See the server's log, or try a smaller request."
        )
        last_attempt = jobs.c.lost_attempts + 1 >= MAX_LOST_ATTEMPTS
        end(connection, running & last_attempt, status="failed", error=problem_of(error))
    again = update(jobs).where(running).values(status="queued", worker=None, progress={})
    connection.execute(again.values(lost_attempts=jobs.c.lost_attempts + int(lost)))


def requeue_expired(engine: Engine) -> None:
    with engine.begin() as connection:
        requeue(connection, jobs.c.lease_ends_at < now(engine), lost=True)


def count_queued(engine: Engine) -> int:
    with engine.connect() as connection:
        return connection.execute(select(func.count()).where(jobs.c.status == "queued")).scalar_one()
