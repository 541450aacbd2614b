"""The queue. A job may be started more than once, but only its latest attempt can end it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Engine, delete, exists, func, select, update
from sqlalchemy.exc import IntegrityError

from latentia.errors import InputError, NotFoundError
from latentia.store import records, workspaces
from latentia.store.claims import NOTE_JOB, UNFINISHED, Claim
from latentia.store.database import now, to_json
from latentia.store.problems import QueueFullError, WorkerLostError, problem_of
from latentia.store.records import Record
from latentia.store.schema import checkpoints, datasets, job_inputs, jobs, models

MAX_LOST_ATTEMPTS = 3


@dataclass(frozen=True)
class Order:
    """A checked request, ready to be queued, with the ids of what it reads."""

    kind: str
    request: dict[str, Any]
    datasets: Sequence[str] = ()
    models: Sequence[str] = ()
    new_dataset: Record | None = None
    wants_gpu: bool = False


@dataclass(frozen=True)
class Outcome:
    """What a job made, packed beforehand so that its commit is short."""

    model: Record | None = None
    dataset: Record | None = None
    report: Record | None = None
    attachment: bytes | None = None  # what a part hands to its job, beside its report


def new_job(kind: str, request: Record) -> Record:
    return records.new(kind=kind, status="queued", number=0, attempt=0, lost_attempts=0, progress={}, request=request)


def require_room(connection: Connection, limit: int, coming: int = 1) -> None:
    own = jobs.c.workspace == workspaces.of(connection.engine)
    unfinished = select(func.count()).where(own, jobs.c.status.in_(UNFINISHED), jobs.c.parent.is_(None))
    if connection.execute(unfinished).scalar_one() + coming > limit:
        raise QueueFullError(
            f"This workspace has {limit:,} unfinished jobs, which is the limit. Wait for some to end, or cancel some."
        )


def submit(engine: Engine, order: Order, limit: int | None = None) -> Record:
    try:
        to_json(order.request)
    except TypeError as error:
        raise InputError(f"The request cannot be stored: {error}. Use smaller numbers and less nesting.") from None
    job = new_job(order.kind, order.request) | {"wants_gpu": order.wants_gpu}
    inputs: list[Record] = [{"dataset": id} for id in order.datasets] + [{"model": id} for id in order.models]
    try:
        with engine.begin() as connection:
            if order.new_dataset:
                connection.execute(datasets.insert(), order.new_dataset)
            connection.execute(jobs.insert(), job)
            if limit:
                require_room(connection, limit, coming=0)
            for read in inputs:
                connection.execute(job_inputs.insert(), {"job": job["id"], **read})
    except IntegrityError:
        raise NotFoundError("A dataset or model that this request needs has just been deleted.") from None
    return job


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
        if is_held := end(connection, claim.still_held, "succeeded", **kept, **ids):
            for table, record in made.items():
                connection.execute(table.insert(), record | {"workspace": claim.workspace})
        free_worker(connection, claim)
    return is_held


def fail(engine: Engine, claim: Claim, error: Exception) -> bool:
    with engine.begin() as connection:
        is_held = end(connection, claim.still_held, "failed", error=problem_of(error))
        free_worker(connection, claim)
    return is_held


def free_worker(connection: Connection, claim: Claim) -> None:
    """With the commit itself, or the worker would seem for a moment to be stuck in a job that has ended."""
    connection.execute(NOTE_JOB, {"worker": claim.worker, "doing": None})


def cancel(engine: Engine, id: str) -> None:
    """Final at once, even for a running job: its worker can no longer commit, and stops at its next renewal."""
    with engine.begin() as connection:
        end(connection, (jobs.c.id == id) & jobs.c.status.in_(UNFINISHED), "cancelled")


def end(connection: Connection, which: ColumnElement[bool], status: str, **values: Any) -> bool:
    ending = update(jobs).where(which).values(status=status, finished_at=time.time(), **values).returning(jobs.c.id)
    if ended := connection.scalars(ending).all():
        connection.execute(delete(job_inputs).where(job_inputs.c.job.in_(ended)))
        connection.execute(delete(checkpoints).where(checkpoints.c.job.in_(ended)))
        # Its parts go with it, and any that is running is stopped as if by a cancel.
        connection.execute(delete(jobs).where(jobs.c.parent.in_(ended)))
    return bool(ended)


def requeue(connection: Connection, which: ColumnElement[bool], *, lost: str | None = None) -> None:
    """Take running jobs back. `lost` says what befell their worker, and makes the attempt count against its job."""
    running = which & (jobs.c.status == "running")
    if lost:
        error = WorkerLostError(
            f"The job lost its worker {MAX_LOST_ATTEMPTS} times. The last one {lost}. "
            "See the server's log, or try a smaller request."
        )
        end(connection, running & (jobs.c.lost_attempts + 1 >= MAX_LOST_ATTEMPTS), "failed", error=problem_of(error))
    again = update(jobs).where(running).values(status="queued", worker=None, progress={})
    connection.execute(again.values(lost_attempts=jobs.c.lost_attempts + (1 if lost else 0)))


def put_back(engine: Engine, id: str, attempt: int, *, lost: str | None = None) -> None:
    with engine.begin() as connection:
        requeue(connection, (jobs.c.id == id) & (jobs.c.attempt == attempt) & jobs.c.worker.is_not(None), lost=lost)


def requeue_expired(engine: Engine) -> None:
    has_expired = (jobs.c.status == "running") & (jobs.c.lease_ends_at < now(engine))
    with engine.begin() as connection:
        # Asked first, since on SQLite a write that changes nothing still waits for all others.
        if connection.scalar(select(exists().where(has_expired))):
            requeue(connection, has_expired, lost="fell silent")
