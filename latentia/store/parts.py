"""A job that is spread over the workers. Its parts are jobs too, which exist only while it runs.

A job that waits for its parts is `running` with no worker. It can be claimed again once they have all ended.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Engine, exists, func, select, update

from latentia.store import records, workers
from latentia.store.jobs import UNFINISHED, Claim, new_job, requeue
from latentia.store.records import Record
from latentia.store.schema import jobs


@dataclass(frozen=True)
class Split:
    """In place of an `Outcome`: run these parts, and then the job again, which may split once more."""

    kind: str
    requests: Sequence[Record]


@dataclass(frozen=True)
class Part:
    id: str
    request: Record
    report: Any  # None unless it has succeeded
    error: Any  # None unless it has failed

    @property
    def has_ended(self) -> bool:
        """Worth asking: PostgreSQL may hand out a job on a view of its parts from just before its last split."""
        return self.report is not None or self.error is not None


def split(engine: Engine, claim: Claim, into: Split, progress: Record) -> bool:
    release = update(jobs).where(claim.still_held).values(worker=None, lease_ends_at=None, progress=progress)
    with engine.begin() as connection:
        if not connection.execute(release).rowcount:
            return False
        earlier = connection.execute(select(func.count()).where(jobs.c.parent == claim.id)).scalar_one()
        for number, request in enumerate(into.requests, earlier + 1):
            place = {"parent": claim.id, "number": number, "workspace": claim.workspace}
            connection.execute(jobs.insert(), new_job(into.kind, request) | place)
    return True


def of(engine: Engine, parent: str) -> list[Part]:
    """In the order in which they were asked for, whichever ended first."""
    listed = select(jobs.c.id, jobs.c.request, jobs.c.report, jobs.c.error).where(jobs.c.parent == parent)
    with engine.connect() as connection:
        return [Part(*row) for row in connection.execute(listed.order_by(jobs.c.number))]


def attachment(engine: Engine, part: Part) -> bytes:
    return records.fetch(engine, jobs, part.id, ["attachment"])["attachment"]


def with_their_progress(engine: Engine, job: Record) -> Record:
    """A waiting job's record, with how far its parts are. Parts never write to it, so they cannot deadlock on it."""
    if job["status"] != "running" or job["worker"] is not None:
        return job
    listed = select(jobs.c.number, jobs.c.status, jobs.c.progress).where(jobs.c.parent == job["id"])
    with engine.connect() as connection:
        rows = connection.execute(listed.order_by(jobs.c.number)).all()
    done = sum(row.status not in UNFINISHED for row in rows)
    running = [{"part": row.number, **row.progress} for row in rows if row.status == "running"]
    return job | {"progress": job["progress"] | {"parts_done": done, "running": running}}


def make_way(engine: Engine, waited_since: float, lease_seconds: float) -> None:
    """Where parts fill the workers and a whole job waits, put back the one that started last.

    One part always runs on, so that a stream of jobs cannot keep a search from ending.
    """
    waiting = exists().where(jobs.c.status == "queued", jobs.c.parent.is_(None), jobs.c.created_at < waited_since)
    running = select(jobs.c.id).where(jobs.c.status == "running", jobs.c.parent.is_not(None))
    with engine.connect() as connection:
        if not connection.scalar(select(waiting)):
            return
        latest = connection.scalars(running.order_by(jobs.c.started_at.desc()).limit(2)).all()
    if len(latest) == 2 and not workers.count_idle(engine, lease_seconds) and not workers.straying(engine):
        with engine.begin() as connection:
            requeue(connection, jobs.c.id == latest[0], lost=False)
