"""The upkeep of the queue, which makes up for dead workers and lost messages, and lets short jobs pass long ones."""

import logging
import time
from typing import Any

from sqlalchemy import Engine, Row

from latentia.store import claims, jobs, parts, schema, workers
from latentia.store.settings import Settings
from worker.broker import create_celery, wake_worker

SWEEP_SECONDS = 0.5
# With two ticks of the supervisor, a cancel then ends any computation within two seconds.
STRAY_GRACE_SECONDS = 1.2
# Long enough for a short part to end by itself, so that its work is not thrown away.
MAKE_WAY_SECONDS = 1
LONG_JOB_SECONDS = 3
TURN_SECONDS = 10
# No lease can be renewed while the database is away, so its return must not end them.
RENEWAL_GRACE_SECONDS = 5
Doing = Row[Any]
log = logging.getLogger(__name__)


class Sweep:
    def __init__(self, settings: Settings, engine: Engine) -> None:
        self.engine = engine
        self.slots = settings.workers
        self.lease_seconds = settings.lease_seconds
        self.celery = create_celery(settings)
        self.swept_at = self.vouched_at = self.outage_at = time.monotonic()
        self.straying_since: dict[tuple[str, str], float] = {}
        self.wants_spare = False

    def note_outage(self) -> None:
        self.outage_at = time.monotonic()

    def run(self, team: list[Doing]) -> None:
        now = time.monotonic()
        if now - self.swept_at < SWEEP_SECONDS:
            return
        if now - self.vouched_at > self.lease_seconds / 4:
            workers.vouch_for(self.engine, [doing.name for doing in team])
            self.vouched_at = now
        # Whatever kept this process waiting, such as a lock, may have kept the heartbeats waiting too.
        if time.monotonic() - self.swept_at > RENEWAL_GRACE_SECONDS:
            self.note_outage()
        if now - self.outage_at > RENEWAL_GRACE_SECONDS:
            jobs.requeue_expired(self.engine)
        self.wants_spare = False
        if team:
            self.dispatch(team)
        self.swept_at = time.monotonic()

    def dispatch(self, team: list[Doing]) -> None:
        has_gpu = team[0].has_gpu
        backlog = claims.backlog(self.engine, has_gpu, self.lease_seconds, time.time() - MAKE_WAY_SECONDS)
        if any(doing.job is None for doing in team):
            # Any idle worker may get a message, whatever its sort, so each gets one.
            for _ in range(workers.count_idle(self.engine, self.lease_seconds) if backlog.count else 0):
                if not wake_worker(self.celery):
                    break
            return
        if len(team) < self.slots or any(doing.started_at is None for doing in team):
            return
        if workers.count_idle(self.engine, self.lease_seconds, schema.workers.c.has_gpu == has_gpu):
            return
        if backlog.held_up and parts.make_way(self.engine, [doing.name for doing in team], backlog.held_up):
            return
        whole = [doing for doing in team if doing.parent is None]
        are_long = all(doing.started_at < time.time() - LONG_JOB_SECONDS for doing in whole)
        # Started ahead of need, since it takes longer to warm up than a short fit does to run.
        self.wants_spare = are_long and (len(whole) == len(team) or bool(backlog.untried))
        if len(team) > self.slots and whole and backlog.untried:
            self.end_turn(max(whole, key=lambda doing: doing.started_at))

    def end_turn(self, latest: Doing) -> None:
        """The job that has least to lose goes back in the queue, once it has shown itself to be long."""
        if latest.attempt > 1 or latest.started_at < time.time() - TURN_SECONDS:
            jobs.put_back(self.engine, latest.job, latest.attempt)
            log.info("Job %s made way for a new one", latest.job, extra={"job": latest.job, "status": "queued"})

    def stuck_workers(self, team: list[Doing]) -> set[str]:
        """Those that have had time to notice a cancel or a lost lease, and compute on."""
        now = time.monotonic()
        straying = [(doing.name, doing.job) for doing in team if doing.job and doing.started_at is None]
        self.straying_since = {stray: self.straying_since.get(stray, now) for stray in straying}
        return {name for (name, _), since in self.straying_since.items() if now - since > STRAY_GRACE_SECONDS}
