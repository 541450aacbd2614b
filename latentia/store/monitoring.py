"""The state of the queue, over all workspaces. It is read from the database, so every process gives the same answer."""

import time
from collections import defaultdict

from sqlalchemy import Engine, func, select

from latentia.store.claims import UNFINISHED
from latentia.store.schema import jobs

# Not by `parent`, which tempts the planner to an index in which nearly every job has the same entry.
IS_WHOLE = jobs.c.number == 0


def unfinished(engine: Engine) -> dict[tuple[str, str], int]:
    """How many jobs and parts there are of each kind and status."""
    groups = jobs.c.kind, jobs.c.status
    counts = select(*groups, func.count()).where(jobs.c.status.in_(UNFINISHED)).group_by(*groups)
    with engine.connect() as connection:
        return {(kind, status): count for kind, status, count in connection.execute(counts)}


def longest_wait(engine: Engine) -> float:
    """Of whole jobs, since a search queues its trials long before they can run."""
    first = select(func.min(jobs.c.created_at)).where(jobs.c.status == "queued", IS_WHOLE)
    with engine.connect() as connection:
        created_at = connection.scalar(first)
    return 0.0 if created_at is None else max(time.time() - created_at, 0.0)


def ended(engine: Engine, seconds: float) -> dict[tuple[str, str], list[float]]:
    """How long the last attempt ran, for each whole job that ended within so many seconds, by kind and status."""
    ran = func.coalesce(jobs.c.finished_at - jobs.c.started_at, 0.0)
    recent = select(jobs.c.kind, jobs.c.status, ran).where(jobs.c.finished_at > time.time() - seconds, IS_WHOLE)
    times = defaultdict(list)
    with engine.connect() as connection:
        for kind, status, took in connection.execute(recent):
            times[kind, status].append(took)
    return times
