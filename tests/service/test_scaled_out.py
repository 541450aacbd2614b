"""The commands of docker-compose.yml, with its environment, as processes on a real PostgreSQL and Redis."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest
import yaml

from latentia.store.settings import Settings
from tests.service.faults import LEASE_SECONDS, Probe
from tests.service.harness import (
    LATENTIA,
    THEOPHYLLINE,
    Service,
    environment,
    free_port,
    postgres_server,
    problem,
    process,
    redis,
    slow,
    until,
)
from worker.broker import create_celery, wake_worker

COMPOSE = (Path(__file__).parents[2] / "docker-compose.yml").read_text()
SERVICES = yaml.safe_load(COMPOSE)["services"]
SECRETS = {"POSTGRES_PASSWORD": "a password", "LATENTIA_API_KEY": "a key for tests"}


@pytest.fixture(scope="module")
def broker():
    with redis(free_port()) as server:
        yield server


@pytest.fixture(scope="module")
def postgres():
    with postgres_server() as server:
        user = SERVICES["postgres"]["environment"]["POSTGRES_USER"]
        with psycopg.connect(server.url, autocommit=True) as connection:
            connection.execute(f"CREATE USER {user}")
            connection.execute(f"CREATE DATABASE {user} OWNER {user}")
        yield server


@pytest.fixture(scope="module")
def inside(tmp_path_factory, postgres, broker):
    """How to run a command of one service. Only the addresses, the lease and the cores differ from a container's."""
    folder = tmp_path_factory.mktemp("scaled")

    def local(value):
        value = value.replace("@postgres/", f"@127.0.0.1:{postgres.port}/").replace("redis://redis", broker.url)
        return re.sub(r"\$\{(\w+):\?.*}", lambda secret: SECRETS[secret[1]], value)

    def options(name):
        own = {variable: local(value) for variable, value in SERVICES[name]["environment"].items()}
        return {"cwd": folder, "env": environment(lease_seconds=LEASE_SECONDS, cores=1) | own}

    yield options
    assert list(folder.iterdir()) == []


@pytest.fixture(scope="module")
def service(inside):
    def command_of(name):
        return [LATENTIA, *(word.replace("0.0.0.0", "127.0.0.1") for word in SERVICES[name]["command"])]

    subprocess.run(command_of("migrate"), check=True, **inside("migrate"))
    assert not is_worker_healthy(inside)
    port, variables = free_port(), inside("api")["env"]
    settings = Settings(database_url=variables["LATENTIA_DATABASE_URL"], api_key=SECRETS["LATENTIA_API_KEY"])
    with (
        process(command_of("worker"), **inside("worker")),
        process([*command_of("api"), "--port", port], **inside("api")) as api,
    ):
        client = Service(port, settings, api)
        client.await_idle_workers()
        yield client
        client.close()


@pytest.fixture(scope="module")
def probe(service):
    return Probe(service)


def is_worker_healthy(inside):
    _, _, *arguments = SERVICES["worker"]["healthcheck"]["test"]
    return subprocess.run([sys.executable, *arguments], **inside("worker")).returncode == 0


def test_no_secret_has_a_default():
    assert set(re.findall(r"\$\{(\w+)(..)", COMPOSE)) == {(name, ":?") for name in SECRETS}


def test_short_jobs_pass_a_long_one(service, inside):
    assert is_worker_healthy(inside)
    job = service.start_long_job()
    service.worker_of(job)
    dataset = service.upload(THEOPHYLLINE)
    for _ in range(3):
        model = service.fit(dataset=dataset)
    assert len(service.post(f"/v1/models/{model}/encode").json()["rows"]) == 12
    assert service.job(job)["status"] == "running"
    assert service.cancel(job)["status"] == "cancelled"


def test_a_job_accepted_while_redis_is_down_runs_when_it_returns_empty(probe, broker):
    broker.stop()
    with probe.ending_once(attempts=1):
        broker.start()


def test_a_message_delivered_many_times(probe, broker):
    with probe.ending_once(attempts=1), create_celery(Settings(broker_url=broker.url)) as celery:
        assert all(wake_worker(celery) for _ in range(10))


def test_postgresql_down_for_longer_than_a_lease_costs_no_work(service, probe, postgres):
    with probe.ending_once(attempts=1) as job:
        until(lambda: service.job(job)["progress"])
        postgres.stop()
        try:
            assert "database" in problem(probe.post(), 503)["detail"]
            problem(service.get("/health/ready"), 503)
            with pytest.raises(subprocess.TimeoutExpired):
                service.process.wait(LEASE_SECONDS + 1)
        finally:
            postgres.start()


@slow
def test_a_worker_paused_inside_its_commit_loses_its_locks(service, probe):
    with probe.ending_once(attempts=2) as job, psycopg.connect(service.settings.database_url) as connection:
        until(lambda: service.job(job)["progress"])
        connection.execute("LOCK datasets IN SHARE MODE")
        until(lambda: connection.execute("SELECT FROM pg_locks WHERE relation IS NOT NULL AND NOT granted").rowcount)
        os.kill(service.worker_of(job), signal.SIGSTOP)
