"""The roles apart, as docker-compose.yml runs them, on PostgreSQL and Redis."""

import pytest

from tests.service.harness import (
    LATENTIA,
    THEOPHYLLINE,
    command,
    environment,
    free_port,
    postgres,
    process,
    redis,
    serving,
)


@pytest.fixture(scope="module")
def redis_port():
    return free_port()


@pytest.fixture(scope="module")
def broker(redis_port):
    with redis(redis_port) as server:
        yield server


@pytest.fixture(scope="module")
def service(tmp_path_factory, broker, redis_port):
    folder = tmp_path_factory.mktemp("scaled")
    with postgres() as url:
        settings = {"database_url": url, "broker_url": f"redis://127.0.0.1:{redis_port}"}
        assert command(folder, "migrate", **settings).returncode == 0
        with (
            process([LATENTIA, "worker"], cwd=folder, env=environment(**settings)),
            serving(folder, "api", api_key="a key for tests", **settings) as api,
        ):
            api.await_idle_workers()
            yield api
    assert list(folder.iterdir()) == []


def test_short_jobs_pass_a_long_one(service):
    job = service.start_long_job()
    service.worker_of(job)
    dataset = service.upload(THEOPHYLLINE)
    for _ in range(3):
        model = service.fit(dataset=dataset)
    assert len(service.post(f"/v1/models/{model}/encode").json()["rows"]) == 12
    assert service.job(job)["status"] == "running"
    assert service.cancel(job)["status"] == "cancelled"
    service.await_idle_workers()


def test_a_job_accepted_while_redis_is_down_runs_when_it_returns(service, broker, redis_port):
    broker.terminate()
    broker.wait()
    reply = service.post("/v1/models/example/encode", json={"dataset": "example", "save_as": "late"})
    assert reply.status_code == 202
    with redis(redis_port):
        assert service.finish(reply.json())["status"] == "succeeded"
