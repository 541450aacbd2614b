"""Clients with keys of their own, a second API, and the requests that the OpenAPI page shows."""

import secrets
import socket
import threading
from contextlib import contextmanager
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Example:
    method: str
    path: str
    parameters: dict
    headers: dict
    body: object = None

    @property
    def lacks_id(self):
        """It takes one from an earlier reply."""
        return "{id}" in self.path and not self.parameters

    def send(self, client, **headers):
        body = {"content" if isinstance(self.body, str) else "json": self.body}
        return client.request(self.method, self.path.format(**self.parameters), headers=self.headers | headers, **body)


def examples_of(service):
    """At least one for every route."""
    for path, operations in service.get("/openapi.json").json()["paths"].items():
        for method, operation in operations.items():
            filled, bodies = {"path": {}, "header": {}}, [None]
            for parameter in operation.get("parameters", []):
                if "examples" in parameter:
                    filled[parameter["in"]][parameter["name"]] = next(iter(parameter["examples"].values()))["value"]
            if "requestBody" in operation:
                filled["header"]["Content-Type"], body = next(iter(operation["requestBody"]["content"].items()))
                bodies = [example["value"] for example in body["examples"].values()]
            for body in bodies:
                yield Example(method, path, filled["path"], filled["header"], body)
