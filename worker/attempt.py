"""One run of a claimed job, from its first heartbeat to its commit."""

import logging
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pkgutil import resolve_name
from typing import Any

from celery import Celery
from sqlalchemy import Engine
from sqlalchemy.exc import DBAPIError

from latentia.errors import LatentiaError
from latentia.inference.checkpoints import Checkpoints
from latentia.runtime import Runtime
from latentia.store import checkpoints, database, jobs, parts, workers, workspaces
from latentia.store.problems import OutOfMemoryError, StorageError
from latentia.store.settings import Settings
from worker.broker import wake_worker
from worker.devices import BEST, threads_for
from worker.kinds import KINDS

HEARTBEAT_SECONDS = 0.25
RETRY_SECONDS = 1
# How long a database that answers may refuse a result, before the job is failed.
REFUSAL_LEASES = 10
Ending = jobs.Outcome | parts.Split | Exception
log = logging.getLogger(__name__)


class Attempt:
    def __init__(self, settings: Settings, engine: Engine, celery: Celery, claim: jobs.Claim) -> None:
        self.engine = workspaces.scoped(engine, claim.workspace)
        self.celery = celery
        self.claim = claim
        self.settings = settings
        self.progress: dict[str, Any] = {}
        read = partial(checkpoints.read, self.engine, claim)
        self.runtime = Runtime(
            device=settings.device or BEST,
            on_progress=self.note,
            checkpoints=Checkpoints(read, self.write_checkpoint, settings.checkpoint_seconds),
        )

    def run(self) -> None:
        start = time.perf_counter()
        with self.heartbeat():
            status = self.commit_patiently(self.compute())
        seconds = round(time.perf_counter() - start, 3)
        facts = {"job": self.claim.id, "kind": self.claim.kind, "status": status, "seconds": seconds}
        log.info("Job %s (%s): %s after %.3f s", *facts.values(), extra=facts)

    def compute(self) -> Ending:
        try:
            sharing = partial(workers.count_busy_here, self.engine, self.settings.lease_seconds)
            runtime = replace(self.runtime, threads=threads_for(self.claim, self.settings.cores, sharing))
            return resolve_name(KINDS[self.claim.kind])(self.engine, self.claim, runtime)
        except MemoryError:
            return OutOfMemoryError("It asked for more than its machine or its GPU has free.")
        except Exception as error:
            if not isinstance(error, LatentiaError) and not database.is_outage(error):
                log.exception("Job %s met an unexpected error", self.claim.id, extra={"job": self.claim.id})
            return error

    def note(self, progress: dict[str, Any]) -> None:
        """Only the heartbeat writes progress, so that reporting it never holds up the computation."""
        self.progress = progress

    def write_checkpoint(self, snapshots: Mapping[str, bytes]) -> bool:
        try:
            return checkpoints.write(self.engine, self.claim, snapshots)
        except DBAPIError as error:
            self.warn("Job %s goes on without a new checkpoint: %s", error)
            return False

    def commit_patiently(self, ending: Ending) -> str:
        """The result is held while the database is away or full, since it may have taken a day."""
        refusals, has_warned = 0, False
        while True:
            try:
                return self.commit(ending)
            except Exception as error:
                if database.is_outage(error):
                    if not has_warned:
                        self.warn("Job %s cannot be ended yet: %s", error)
                    has_warned = True
                    refusals += database.answers(self.engine)
                    time.sleep(RETRY_SECONDS)
                    if refusals * RETRY_SECONDS > REFUSAL_LEASES * self.settings.lease_seconds:
                        ending = StorageError()
                elif isinstance(ending, Exception):
                    raise
                else:
                    log.exception("The result of job %s is unfit to store", self.claim.id, extra={"job": self.claim.id})
                    ending = error

    def commit(self, ending: Ending) -> str:
        if database.is_outage(ending):
            jobs.put_back(self.engine, self.claim.id, self.claim.attempt, lost="could not read from the database")
            return "queued"
        if isinstance(ending, Exception):
            return "failed" if jobs.fail(self.engine, self.claim, ending) else "dropped"
        if isinstance(ending, jobs.Outcome):
            return "succeeded" if jobs.succeed(self.engine, self.claim, ending, self.progress) else "dropped"
        if not parts.split(self.engine, self.claim, ending, self.progress):
            return "dropped"
        for _ in range(min(len(ending.requests), workers.count_idle(self.engine, self.settings.lease_seconds))):
            wake_worker(self.celery)
        return "split"

    @contextmanager
    def heartbeat(self) -> Iterator[None]:
        ended = threading.Event()

        def beat() -> None:
            is_failing = False
            while not ended.wait(HEARTBEAT_SECONDS):
                try:
                    if not jobs.renew(self.engine, self.claim, self.settings.lease_seconds, self.progress):
                        self.runtime.cancel()
                    is_failing = False
                except DBAPIError as error:
                    if not is_failing:
                        self.warn("The lease of job %s was not renewed: %s", error)
                    is_failing = True

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            ended.set()

    def warn(self, message: str, error: Exception) -> None:
        log.warning(message, self.claim.id, error, extra={"job": self.claim.id})
