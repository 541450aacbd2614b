"""The queue. A job may be started more than once, but only its latest attempt can end it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Double,
    Engine,
    Executable,
    bindparam,
    case,
    delete,
    exists,
    func,
    select,
    update,
)
from sqlalchemy.exc import IntegrityError

from latentia.errors import InputError, NotFoundError
from latentia.store import records, workspaces
from latentia.store.database import now, to_json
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
    report: Record | None = None
    attachment: bytes | None = None  # what a part hands to its job, beside its report


@dataclass(frozen=True)
class Claim:
    id: str
    attempt: int
    kind: str
    request: dict[str, Any]
    parent: str | None
    workspace: str = workspaces.DEFAULT

    @property
    def still_held(self) -> ColumnElement[bool]:
        is_running = (jobs.c.status == "running") & jobs.c.worker.is_not(None)
        return (jobs.c.id == self.id) & (jobs.c.attempt == self.attempt) & is_running


def is_claimable() -> ColumnElement[bool]:
    """Queued, or done with waiting for its parts."""
    part = jobs.alias("part")
    waits = exists().where(part.c.parent == jobs.c.id, part.c.status.in_(UNFINISHED))
    return jobs.c.status.in_(UNFINISHED) & jobs.c.worker.is_(None) & ~waits


def new_job(kind: str, request: Record) -> Record:
    return records.new(kind=kind, status="queued", number=0, attempt=0, lost_attempts=0, progress={}, request=request)


def submit(engine: Engine, order: Order) -> Record:
    try:
        to_json(order.request)
    except TypeError as error:
        raise InputError(f"The request cannot be stored: {error}. Use smaller numbers and less nesting.") from None
    job = new_job(order.kind, order.request)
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
    """Take the whole job that has waited longest, or else a part of the job that is least far on."""
    with engine.begin() as connection:
        row = connection.execute(taking(engine), {"name": worker, "time": time.time(), "lease": lease_seconds}).first()
        connection.execute(update(workers).where(workers.c.name == worker).values(job=row.id if row else None))
    return Claim(*row) if row else None


@cache
def taking(engine: Engine) -> Executable:
    """Built once, since that takes longer than running it."""
    first = select(jobs.c.id).where(is_claimable()).order_by(jobs.c.number, jobs.c.created_at).limit(1)
    # Going on after its parts is not a new attempt.
    is_new = jobs.c.status == "queued"
    return (
        update(jobs)
        .where(jobs.c.id == first.with_for_update(skip_locked=True).scalar_subquery())
        .values(status="running", worker=bindparam("name"), lease_ends_at=now(engine) + bindparam("lease"))
        .values(attempt=jobs.c.attempt + case((is_new, 1), else_=0))
        .values(started_at=case((is_new, bindparam("time", type_=Double)), else_=jobs.c.started_at))
        .returning(jobs.c.id, jobs.c.attempt, jobs.c.kind, jobs.c.request, jobs.c.parent, jobs.c.workspace)
    )


def renew(engine: Engine, claim: Claim, lease_seconds: float, progress: Record) -> bool:
    """False once the job has been cancelled or given to another worker."""
    renewal = update(jobs).where(claim.still_held).values(lease_ends_at=now(engine) + lease_seconds, progress=progress)
    with engine.begin() as connection:
        return connection.execute(renewal).rowcount == 1


def succeed(engine: Engine, claim: Claim, outcome: Outcome, progress: Record) -> bool:
    made = {table: record for table, record in ((datasets, outcome.dataset), (models, outcome.model)) if record}
    ids = {records.noun(table): record["id"] for table, record in made.items()}
    kept = {"progress": progress, "report": outcome.report, "attachment": outcome.attachment}
    with engine.begin() as connection:
        if not end(connection, claim.still_held, status="succeeded", **kept, **ids):
            return False
        for table, record in made.items():
            connection.execute(table.insert(), record | {"workspace": claim.workspace})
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
        # Its parts go with it, and any that is running is stopped as if by a cancel.
        connection.execute(delete(jobs).where(jobs.c.parent.in_(ended)))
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


def count_claimable(engine: Engine) -> int:
    with engine.connect() as connection:
        return connection.execute(select(func.count()).select_from(jobs).where(is_claimable())).scalar_one()
