"""Real processes for tests: Latentia itself, PostgreSQL and Redis, each on a free port."""

import atexit
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import pandas as pd
import psycopg
import pytest
from sqlalchemy import select

from latentia.store import database, schema
from latentia.store.settings import Settings

LATENTIA = str(Path(sys.executable).parent / "latentia")
ON_POSTGRES = os.environ.get("TEST_BACKEND") == "postgresql"
BACK_ENDS = {}
slow = pytest.mark.skipif(not os.environ.get("SLOW_TESTS"), reason="Set SLOW_TESTS=1 to run it.")
sqlite_only = pytest.mark.skipif(ON_POSTGRES, reason="It concerns SQLite's files.")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def until(condition, seconds=240):
    """The first true value of `condition()`. The time allowed is for a first compilation on a busy machine."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "The condition never held."
        time.sleep(0.05)
    return value


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def children(pid):
    listed = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True).stdout
    return {int(child) for child in listed.split()}


def environment(**settings):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("LATENTIA_")}
    return inherited | {f"LATENTIA_{name.upper()}": str(value) for name, value in settings.items()}


def command(folder, *arguments, **settings):
    named = arguments[arguments.index("--data") + 1] if "--data" in arguments else settings.get("data", "latentia-data")
    settings = BACK_ENDS.get(folder / named, {}) | settings
    return subprocess.run(
        [LATENTIA, *map(str, arguments)], cwd=folder, env=environment(**settings), capture_output=True, text=True
    )


@contextmanager
def process(arguments, **options):
    with subprocess.Popen([str(argument) for argument in arguments], **options) as started:
        try:
            yield started
        finally:
            started.terminate()


def program(name):
    path = os.pathsep.join([os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))])
    if found := shutil.which(name, path=path):
        return found
    return (pytest.fail if os.environ.get("REQUIRE_SERVERS") else pytest.skip)(f"{name} is not installed")


class Postgres:
    """A server in `folder`, which may be stopped and started again."""

    def __init__(self, folder):
        self.port = free_port()
        self.url = f"postgresql://test@127.0.0.1:{self.port}/postgres"
        # PostgreSQL refuses to run as root.
        user = "nobody" if os.geteuid() == 0 else None
        if user:
            shutil.chown(folder, user)
        self.options = {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL}
        making = [program("initdb"), "-D", "db", "-U", "test", "-A", "trust", "-E", "UTF8", "-N"]
        subprocess.run(making, check=True, **self.options)

    def start(self):
        address = ["-h", "127.0.0.1", "-p", str(self.port)]
        self.process = subprocess.Popen([program("postgres"), "-D", "db", *address, "-k", ""], **self.options)
        until(
            lambda: (
                subprocess.run([program("pg_isready"), "-q", "-U", "test", "-d", "postgres", *address]).returncode == 0
            )
        )

    def stop(self):
        """With no checkpoint and no goodbye to its clients, like a crash."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()


@contextmanager
def postgres_server():
    with TemporaryDirectory() as folder:
        server = Postgres(folder)
        server.start()
        try:
            yield server
        finally:
            server.stop()


@contextmanager
def postgres():
    with postgres_server() as server:
        yield server.url


class Redis:
    def __init__(self, port):
        self.port = port
        self.url = f"redis://127.0.0.1:{port}"

    def start(self):
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", "", "--databases", "200"]
        self.process = subprocess.Popen([program("redis-server"), *options], stdout=subprocess.DEVNULL)
        until(lambda: listening(self.port))

    def stop(self):
        self.process.kill()
        self.process.wait()


@contextmanager
def redis(port):
    server = Redis(port)
    server.start()
    try:
        yield server
    finally:
        server.stop()


@cache
def shared_servers():
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(postgres()), stack.enter_context(redis(free_port())).url


def back_end_of(data):
    """With TEST_BACKEND=postgresql, each data folder that a service has used stands for a database and a broker."""
    if ON_POSTGRES and data not in BACK_ENDS:
        (database_url, broker_url), number = shared_servers(), len(BACK_ENDS)
        with psycopg.connect(database_url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE test{number}")
        database_url = database_url.removesuffix("postgres") + f"test{number}"
        BACK_ENDS[data] = {"database_url": database_url, "broker_url": f"{broker_url}/{number}"}
    return BACK_ENDS.get(data, {})


def pause(settings, pid):
    """Holding SQLite's write lock meanwhile, since a process that was paused with it would block all others."""
    engine = database.connect(settings)
    with engine.begin() as connection:
        connection.exec_driver_sql("LOCK jobs" if settings.database_url else "BEGIN EXCLUSIVE")
        os.kill(pid, signal.SIGSTOP)
    engine.dispose()


class Service(httpx.Client):
    """A client of a running Latentia, with the steps that many tests share."""

    def __init__(self, port, settings, main_process):
        super().__init__(base_url=f"http://127.0.0.1:{port}", timeout=240, trust_env=False)
        self.settings = settings
        self.process = main_process
        until(lambda: main_process.poll() is not None or (listening(port) and self.get("/health/ready").is_success))
        self.headers["Authorization"] = f"Bearer {settings.key()}"

    def query(self, statement):
        engine = database.connect(self.settings)
        with engine.connect() as connection:
            rows = connection.execute(statement).all()
        engine.dispose()
        return rows

    def workers(self):
        """The busy ones first."""
        return self.query(select(schema.workers).order_by(schema.workers.c.job.is_(None)))

    def worker_of(self, job):
        return until(lambda: [worker.pid for worker in self.workers() if worker.job == job["id"]])[0]

    def await_idle_workers(self):
        until(lambda: [worker.job is None and running(worker.pid) for worker in self.workers()] == [True, True])

    def totals(self):
        return [self.get(f"/v1/{resource}").json()["total"] for resource in ("datasets", "models", "jobs")]

    def job(self, job):
        return self.get(f"/v1/jobs/{job['id']}").json()

    def finish(self, job):
        return self.get(f"/v1/jobs/{job['id']}", headers={"Prefer": "wait=200"}).json()

    def cancel(self, job):
        return self.post(f"/v1/jobs/{job['id']}/cancel").json()

    def upload(self, content):
        return self.post("/v1/datasets", content=content).raise_for_status().json()["id"]

    def fit(self, **body):
        return self.run("/v1/fit", **{"model": SPEC} | body)["model"]

    def run(self, path, **body):
        """The job that this request starts, once it has succeeded."""
        reply = self.post(path, json=body, headers={"Prefer": "wait=200"})
        assert reply.json()["status"] == "succeeded", reply.text
        return reply.json()

    def table(self, model, verb, **body):
        reply = self.post(f"/v1/models/{model}/{verb}", json=body)
        assert reply.status_code == 200, reply.text
        return pd.DataFrame(reply.json()["rows"])

    def rows(self, dataset):
        return pd.DataFrame(self.get(f"/v1/datasets/{dataset}/rows").json()["rows"])

    def model(self, model):
        return self.get(f"/v1/models/{model}").json()

    def start_long_job(self, dataset="example"):
        """A job that would outlast any test, but needs little memory."""
        model = self.post("/v1/models", json={"model": {"family": "nlme", "code": SLOW_MODEL}}).json()
        body = {"dataset": dataset, "replicates": 20_000, "save_as": "long"}
        job = self.post(f"/v1/models/{model['id']}/simulate", json=body).raise_for_status().json()
        return job | {"needs": model["id"]}


@contextmanager
def serving(folder, role="serve", **settings):
    port, data = free_port(), folder / settings.get("data", "latentia-data")
    # A folder that a command has filled, say by restoring a backup, stays on SQLite.
    if "database_url" not in settings and not (data / "latentia.db").exists():
        settings = back_end_of(data) | settings
    with process([LATENTIA, role, "--port", port], cwd=folder, env=environment(**settings)) as started:
        known = Settings(**{"data": folder / "latentia-data", "database_url": None, "api_key": None} | settings)
        service = Service(port, known, started)
        yield service
        service.close()


def patients(count, seed):
    """A table with no ID, whose measures and label all follow from one hidden severity."""
    rng = np.random.default_rng(seed)
    severity = rng.standard_normal(count)
    measures = severity[:, None] * [10, -2, 1, 5] + rng.standard_normal((count, 4)) * [3, 0.6, 0.3, 1.5] + 50
    frame = pd.DataFrame(measures.round(2), columns=MEASURES).assign(sick=np.where(severity > 0, "yes", "no"))
    return frame.to_csv(index=False)


def problem(reply, status=422):
    assert (reply.status_code, reply.headers["content-type"]) == (status, "application/problem+json"), reply.text
    body = reply.json()
    assert body["status"] == status
    assert {"type", "title", "detail"} <= body.keys()
    return body


EXAMPLES = Path(__file__).parents[2] / "latentia" / "examples"
THEOPHYLLINE = (EXAMPLES / "theophylline.csv").read_bytes()
SPEC = {"family": "nlme", "code": (EXAMPLES / "theophylline.model").read_text()}
MEASURES = ["a", "b", "c", "d"]
SLOW_MODEL = """
param sigma = 1 positive
latent eta ~ Normal(var=0.01)
x' = 50 * exp(eta) * cos(100 * t) - 0.01 * x
observe DV ~ Normal(x, sd=sigma)
"""
