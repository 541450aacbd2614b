"""One worker process: warm up, then run jobs, one at a time, whenever a message arrives."""

import logging
import threading

from sqlalchemy import Engine
from sqlalchemy.exc import DBAPIError

from latentia.store import claims, workers
from latentia.store.settings import Settings
from worker.attempt import Attempt
from worker.broker import WAKE, create_celery
from worker.devices import has_gpu
from worker.warmup import warm_up, warm_up_the_rest

log = logging.getLogger(__name__)


def run_worker(settings: Settings, engine: Engine, name: str) -> None:
    celery = create_celery(settings)
    served: list[str] = []
    on_gpu = has_gpu(settings.device)

    def run_next_job() -> bool:
        is_spare = workers.count_busy_teammates(engine, name) >= settings.workers
        if claim := claims.claim(
            engine, name, settings.lease_seconds, has_gpu=on_gpu, is_spare=is_spare, served=served
        ):
            served[:] = [*(workspace for workspace in served if workspace != claim.workspace), claim.workspace]
            Attempt(settings, engine, celery, claim).run()
        return claim is not None

    @celery.task(name=WAKE)
    def run_waiting_jobs() -> None:
        try:
            while run_next_job():
                pass
        except DBAPIError as error:
            log.warning("No job could be claimed: %s", error.orig)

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
    workers.register(engine, name, has_gpu=on_gpu)
    threading.Thread(target=warm_up_the_rest, args=(engine,), daemon=True).start()
    controller.start()
