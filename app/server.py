"""The FastAPI application, and the server around it."""

import logging
import socket
import threading
import time
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from sqlalchemy import Engine

from app import examples, problems
from app.routes import datasets, fit, health, jobs, models, verbs
from app.service import Service
from latentia.store.settings import Settings
from worker.broker import create_celery, wake_worker
from worker.warmup import warm_up

DESCRIPTION = """Fit, simulate and encode probabilistic models.

Press **Authorize** and paste the key that `latentia key` prints. The examples then run as they stand,
on a dataset and a model that both have the id `example`."""
log = logging.getLogger(__name__)


def create_app(service: Service) -> FastAPI:
    app = FastAPIOffline(
        title="Latentia",
        version=version("latentia"),
        description=DESCRIPTION,
        redoc_url=None,
        # By default, the page has its schema checked by a server on the internet.
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.state.service = service
    problems.install(app)
    for resource in (datasets, fit, jobs, models, verbs, health):
        app.include_router(resource.router)
    return app


def run_api(settings: Settings, engine: Engine, listener: socket.socket) -> None:
    service = Service(settings, engine, create_celery(settings), settings.key())
    config = uvicorn.Config(create_app(service), log_config=None, access_log=False, timeout_graceful_shutdown=2)
    host, port = listener.getsockname()[:2]
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    threading.Thread(target=become_ready, args=(service, url), daemon=True).start()
    uvicorn.Server(config).run(sockets=[listener])


def become_ready(service: Service, url: str) -> None:
    warm_up()
    examples.install(service.engine)
    # This opens the connection to the broker, which the first fit would otherwise wait for.
    wake_worker(service.celery)
    service.warm.set()
    while health.why_not_ready(service):
        time.sleep(0.2)
    log.info("Ready at %s. Try it at %s/docs, with the key that `latentia key` prints.", url, url)
