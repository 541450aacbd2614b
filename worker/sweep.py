"""The upkeep of the queue, which makes up for dead workers and lost messages."""

import time

from sqlalchemy import Engine

from latentia.store import jobs, parts, workers
from latentia.store.settings import Settings
from worker.broker import create_celery, wake_worker

STRAY_GRACE_SECONDS = 3
# Long enough for a short part to end by itself, so that its work is not thrown away.
MAKE_WAY_SECONDS = 1


class Sweep:
    def __init__(self, settings: Settings, engine: Engine) -> None:
        self.engine = engine
        self.lease_seconds = settings.lease_seconds
        self.celery = create_celery(settings)
        self.vouched_at = time.monotonic()
        self.straying_since: dict[tuple[str, str], float] = {}

    def run(self, living_workers: list[str]) -> None:
        if time.monotonic() - self.vouched_at > self.lease_seconds / 4:
            workers.vouch_for(self.engine, living_workers)
            self.vouched_at = time.monotonic()
        jobs.requeue_expired(self.engine)
        if queued := jobs.count_claimable(self.engine):
            parts.make_way(self.engine, time.time() - MAKE_WAY_SECONDS, self.lease_seconds)
            for _ in range(min(queued, workers.count_idle(self.engine, self.lease_seconds))):
                wake_worker(self.celery)

    def stuck_workers(self) -> set[str]:
        """Those that have had time to notice a cancel or a lost lease, and compute on."""
        now = time.monotonic()
        self.straying_since = {stray: self.straying_since.get(stray, now) for stray in workers.straying(self.engine)}
        return {name for (name, _), since in self.straying_since.items() if now - since > STRAY_GRACE_SECONDS}
