"""The FastAPI application, and the server around it."""

import logging
import socket
import threading
import time
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi_offline import FastAPIOffline
from sqlalchemy import Engine

from app import examples, problems
from app.keyring import Keyring
from app.replays import replay
from app.routes import (
    dashboard,
    datasets,
    fit,
    gallery,
    health,
    jobs,
    joins,
    library,
    metrics,
    models,
    reports,
    signin,
    transfer,
    verbs,
    views,
)
from app.service import Service
from latentia import local_service
from latentia.store.problems import SetupError
from latentia.store.settings import Settings
from worker.broker import create_celery, wake_worker
from worker.warmup import warm_up, warm_up_the_rest

DESCRIPTION = """Fit, simulate and encode probabilistic models.

Press **Authorize** and paste the key that `latentia key` prints. The examples then run as they stand,
on datasets and models whose ids start with `example`."""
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
    app.state.keyring = Keyring(service)
    # Handed over here because it builds on the routes, which build on the guard that calls it.
    app.state.replay = replay
    problems.install(app)
    if origins := service.settings.cors_origins:
        app.add_middleware(CORSMiddleware, origins, allow_methods=["*"], allow_headers=["*"], expose_headers=["*"])
    of_api = (datasets, joins, fit, jobs, transfer, models, verbs, reports, views, library, gallery)
    for resource in (*of_api, signin, health, metrics, dashboard):
        app.include_router(resource.router)
    return app


def run_api(settings: Settings, engine: Engine, listener: socket.socket, *, offers_link: bool = False) -> None:
    """`latentia api` offers no link: it is one of many behind a proxy, and more people read its output."""
    service = Service(settings, engine, create_celery(settings), settings.key())
    server = uvicorn.Server(
        uvicorn.Config(
            create_app(service),
            log_config=None,
            access_log=False,
            # Longer than clients and proxies keep an idle connection, or they may reuse one just as it closes.
            timeout_keep_alive=75,
            timeout_graceful_shutdown=2,
        )
    )
    threading.Thread(target=become_ready, args=(service, server, url_of(listener), offers_link), daemon=True).start()
    # A copy, so that the port stays this process's for as long as its announcement does.
    server.run(sockets=[listener.dup()])
    if not service.warm.is_set():
        raise SetupError("The API could not warm up.")


def become_ready(service: Service, server: uvicorn.Server, url: str, offers_link: bool) -> None:
    try:
        warm_up()
        examples.install(service.engine)
    except Exception:
        log.exception("The warm-up failed")
        # Ending gets the process restarted. Going on would leave it live but never ready.
        server.should_exit = True
        return
    # This opens the connection to the broker, which the first fit would otherwise wait for.
    wake_worker(service.celery)
    service.warm.set()
    while health.why_not_ready(service):
        time.sleep(0.2)
    local_service.announce(service.settings, url)
    if offers_link:
        signin.offer_link(url)
    log.info("Ready at %s. Try it at %s/docs, with the key that `latentia key` prints.", url, url)
    warm_up_the_rest(service.engine)


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
