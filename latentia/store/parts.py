"""A job that is spread over the workers. Its parts are jobs too, which exist only while it runs.

A job that waits for its parts is `running` with no worker. It can be claimed again once they have all ended.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Engine, func, select, update

from latentia.store import records
from latentia.store.claims import UNFINISHED, Claim
from latentia.store.jobs import free_worker, new_job, put_back
from latentia.store.records import Record
from latentia.store.schema import jobs


@dataclass(frozen=True)
class Split:
    """In place of an `Outcome`: run these parts, and then the job again, which may split once more."""

    kind: str
    requests: Sequence[Record]
    wants_gpu: bool = False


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
        is_held = connection.execute(release).rowcount
        free_worker(connection, claim)
        if not is_held:
            return False
        earlier = connection.execute(select(func.count()).where(jobs.c.parent == claim.id)).scalar_one()
        place = {"parent": claim.id, "workspace": claim.workspace, "wants_gpu": into.wants_gpu}
        numbered = enumerate(into.requests, earlier + 1)
        if new := [new_job(into.kind, request) | place | {"number": number} for number, request in numbered]:
            connection.execute(jobs.insert(), new)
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


def make_way(engine: Engine, team: Collection[str], held_up: Collection[str]) -> bool:
    """Put back the part that these workers started last, for a whole job that waits in a `held_up` workspace.

    One part always runs on, so that a stream of jobs cannot keep a search from ending.
    """
    listed = select(*jobs.c["id", "attempt", "parent", "workspace", "worker"]).order_by(jobs.c.started_at)
    with engine.connect() as connection:
        running = connection.execute(listed.where(jobs.c.status == "running", jobs.c.worker.is_not(None))).all()
    shares = Counter(job.workspace for job in running)
    parts = [job for job in running if job.parent]
    # Were the waiting workspace ahead already, the worker would only take the same part again.
    yielding = [
        part
        for part in parts[1:]
        if part.worker in team and any(own == part.workspace or shares[own] < shares[part.workspace] for own in held_up)
    ]
    if yielding:
        put_back(engine, yielding[-1].id, yielding[-1].attempt)
    return bool(yielding)
