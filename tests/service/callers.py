"""Clients with keys of their own, and a second API."""

import secrets
import socket
import threading
from contextlib import contextmanager

import httpx
import uvicorn

from app.server import create_app
from app.service import Service as Shared
from latentia.store import database, keys
from tests.service.harness import Service, until
from worker.broker import create_celery


class Caller(Service):
    def __init__(self, url, secret):
        headers = {"Authorization": f"Bearer {secret}"}
        httpx.Client.__init__(self, base_url=url, headers=headers, timeout=240, trust_env=False, verify=False)
        self.secret = secret
        self.key_id = secret.partition(".")[0]


@contextmanager
def engine_of(service):
    engine = database.connect(service.settings)
    yield engine
    engine.dispose()


def caller(service, workspace=None, **options):
    """By default, in a new workspace."""
    with engine_of(service) as engine:
        _, secret = keys.create(engine, workspace or secrets.token_hex(4), **options)
    return Caller(service.base_url, secret)


@contextmanager
def second_api(service, **changes):
    """The address of an API in this process, on the same database."""
    settings = service.settings.model_copy(update=changes)
    with engine_of(service) as engine, socket.create_server(("127.0.0.1", 0)) as listener:
        app = create_app(Shared(settings, engine, create_celery(settings), settings.key()))
        server = uvicorn.Server(uvicorn.Config(app, log_config=None))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        until(lambda: server.started)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()
