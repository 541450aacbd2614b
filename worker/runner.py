"""One worker process: warm up, then run jobs, one at a time, whenever a message arrives."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Any

from celery import Celery
from sqlalchemy import Engine
from sqlalchemy.exc import OperationalError

from latentia.errors import LatentiaError
from latentia.runtime import Runtime
from latentia.store import jobs, parts, workers, workspaces
from latentia.store.settings import Settings
from worker.broker import WAKE, create_celery, wake_worker
from worker.devices import BEST, threads_for
from worker.kinds import KINDS
from worker.warmup import warm_up, warm_up_the_rest

HEARTBEAT_SECONDS = 0.25
log = logging.getLogger(__name__)


def run_worker(settings: Settings, engine: Engine, name: str) -> None:
    celery = create_celery(settings)

    @celery.task(name=WAKE)
    def run_waiting_jobs() -> None:
        while claim := jobs.claim(engine, name, settings.lease_seconds):
            Attempt(settings, engine, celery, claim).run()

    warm_up()
    # The solo pool, because forking is unsafe with CUDA and OpenMP. The bare controller leaves signals and
    # logging alone: stopping a worker is the supervisor's business.
    controller = celery.WorkController(
        hostname=name,
        pool_cls="solo",
        concurrency=1,
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
    )
    workers.register(engine, name)
    threading.Thread(target=warm_up_the_rest, args=(engine,), daemon=True).start()
    controller.start()


class Attempt:
    def __init__(self, settings: Settings, engine: Engine, celery: Celery, claim: jobs.Claim) -> None:
        self.engine = workspaces.scoped(engine, claim.workspace)
        self.celery = celery
        self.claim = claim
        self.lease_seconds = settings.lease_seconds
        self.progress: dict[str, Any] = {}
        sharing = max(1, workers.count_busy_here(engine, settings.lease_seconds))
        threads = threads_for(claim, settings.cores, sharing)
        self.runtime = Runtime(threads=threads, device=settings.device or BEST, on_progress=self.note)

    def note(self, progress: dict[str, Any]) -> None:
        """Only the heartbeat writes progress, so that reporting it never holds up the computation."""
        self.progress = progress

    def run(self) -> None:
        start = time.perf_counter()
        with self.heartbeat():
            try:
                ending = self.commit(resolve_name(KINDS[self.claim.kind])(self.engine, self.claim, self.runtime))
            except OperationalError:
                # The database's fault, not the job's: its lease will run out, and it will be tried again.
                raise
            except Exception as error:
                if not isinstance(error, LatentiaError):
                    log.exception("Job %s met an unexpected error", self.claim.id)
                ending = "failed" if jobs.fail(self.engine, self.claim, error) else "was dropped"
        log.info("Job %s (%s) %s after %.3f s", self.claim.id, self.claim.kind, ending, time.perf_counter() - start)

    def commit(self, outcome: jobs.Outcome | parts.Split) -> str:
        if isinstance(outcome, jobs.Outcome):
            return "succeeded" if jobs.succeed(self.engine, self.claim, outcome, self.progress) else "was dropped"
        if not parts.split(self.engine, self.claim, outcome, self.progress):
            return "was dropped"
        for _ in range(min(len(outcome.requests), workers.count_idle(self.engine, self.lease_seconds))):
            wake_worker(self.celery)
        return f"was split into {len(outcome.requests)}"

    @contextmanager
    def heartbeat(self) -> Iterator[None]:
        ended = threading.Event()

        def beat() -> None:
            while not ended.wait(HEARTBEAT_SECONDS):
                try:
                    if not jobs.renew(self.engine, self.claim, self.lease_seconds, self.progress):
                        self.runtime.cancel()
                except OperationalError as error:
                    log.warning("The lease of job %s was not renewed: %s", self.claim.id, error.orig)

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            ended.set()
