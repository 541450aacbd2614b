"""Which job a worker takes next."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Double,
    Engine,
    Executable,
    Row,
    Text,
    bindparam,
    case,
    exists,
    func,
    select,
    update,
)

from latentia.store import workspaces
from latentia.store.database import now
from latentia.store.schema import jobs, workers

UNFINISHED = ("queued", "running")
# Only a change is written, so that a worker which finds nothing to do costs no flush of the disk.
NOTE_JOB = (
    update(workers)
    .where(workers.c.name == bindparam("worker"), workers.c.job.is_distinct_from(bindparam("doing", type_=Text)))
    .values(job=bindparam("doing"))
)


@dataclass(frozen=True)
class Claim:
    id: str
    attempt: int
    kind: str
    request: dict[str, Any]
    parent: str | None
    workspace: str = workspaces.DEFAULT
    worker: str | None = None

    @property
    def still_held(self) -> ColumnElement[bool]:
        is_running = (jobs.c.status == "running") & (jobs.c.worker == self.worker)
        return (jobs.c.id == self.id) & (jobs.c.attempt == self.attempt) & is_running


def claim(
    engine: Engine,
    worker: str,
    lease_seconds: float,
    *,
    has_gpu: bool = False,
    is_spare: bool = False,
    served: Sequence[str] = (),
) -> Claim | None:
    """From the workspace whose turn it is: its oldest whole job, or else a part of its job that is least far on.

    `served` lists the workspaces that this worker has served, the latest last. A spare worker is one more than its
    machine is meant to run, and is there for jobs that may prove short.
    """
    survey, taking = statements(engine, has_gpu, is_spare, lease_seconds)

    def turn(queue: Row[Any]) -> tuple[Any, ...]:
        served_at = served.index(queue.workspace) if queue.workspace in served else -1
        return is_spare and queue.fewest_attempts > 0, queue.running, served_at, queue.oldest

    row = None
    with engine.begin() as connection:
        for queue in sorted((queue for queue in connection.execute(survey) if queue.oldest is not None), key=turn):
            asked = {"whose": queue.workspace, "name": worker, "time": time.time()}
            if row := connection.execute(taking, asked).first():
                break
        connection.execute(NOTE_JOB, {"worker": worker, "doing": row.id if row else None})
    return Claim(**row._asdict()) if row else None


@cache
def statements(engine: Engine, has_gpu: bool, is_spare: bool, lease_seconds: float) -> tuple[Executable, Executable]:
    """Built once, since that takes longer than running them."""
    is_open = is_claimable(engine, has_gpu, lease_seconds)
    if is_spare:
        is_open &= jobs.c.parent.is_(None)
    survey = select(
        jobs.c.workspace,
        func.count(jobs.c.worker).label("running"),
        func.min(case((is_open, jobs.c.created_at))).label("oldest"),
        func.min(case((is_open, jobs.c.attempt))).label("fewest_attempts"),
    )
    first = select(jobs.c.id).where(is_open, jobs.c.workspace == bindparam("whose"))
    first = first.order_by(jobs.c.attempt if is_spare else jobs.c.number, jobs.c.created_at).limit(1)
    # Going on after its parts is not a new attempt.
    is_new = jobs.c.status == "queued"
    taking = (
        update(jobs)
        .where(jobs.c.id == first.with_for_update(skip_locked=True, of=jobs).scalar_subquery())
        .values(status="running", worker=bindparam("name"), lease_ends_at=now(engine) + lease_seconds)
        .values(attempt=jobs.c.attempt + case((is_new, 1), else_=0))
        .values(started_at=case((is_new, bindparam("time", type_=Double)), else_=jobs.c.started_at))
        .returning(*jobs.c["id", "attempt", "kind", "request", "parent", "workspace", "worker"])
    )
    return survey.where(jobs.c.status.in_(UNFINISHED)).group_by(jobs.c.workspace), taking


def is_claimable(engine: Engine, has_gpu: bool, lease_seconds: float) -> ColumnElement[bool]:
    """Queued, or done with waiting for its parts; and for this sort of worker, or else none of the other is alive."""
    part = jobs.alias("part")
    waits = exists().where(part.c.parent == jobs.c.id, part.c.status.in_(UNFINISHED))
    other_sort = exists().where(workers.c.has_gpu != has_gpu, is_alive(engine, lease_seconds))
    suits = (jobs.c.wants_gpu == has_gpu) | ~other_sort
    return jobs.c.status.in_(UNFINISHED) & jobs.c.worker.is_(None) & ~waits & suits


def is_alive(engine: Engine, lease_seconds: float) -> ColumnElement[bool]:
    return workers.c.seen_at > now(engine) - lease_seconds


@dataclass(frozen=True)
class Backlog:
    """What one sort of worker could claim now."""

    count: int
    # The workspaces with a whole job that has waited for a while, and those where such a job has never been started.
    held_up: set[str]
    untried: set[str]


def backlog(engine: Engine, has_gpu: bool, lease_seconds: float, waited_since: float) -> Backlog:
    is_held_up = (jobs.c.status == "queued") & jobs.c.parent.is_(None) & (jobs.c.created_at < waited_since)
    listed = select(jobs.c.workspace, func.count(), func.min(case((is_held_up, jobs.c.attempt))))
    listed = listed.where(is_claimable(engine, has_gpu, lease_seconds)).group_by(jobs.c.workspace)
    with engine.connect() as connection:
        rows = connection.execute(listed).all()
    return Backlog(
        sum(count for _, count, _ in rows),
        {workspace for workspace, _, attempts in rows if attempts is not None},
        {workspace for workspace, _, attempts in rows if attempts == 0},
    )
