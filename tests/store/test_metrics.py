import time

import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from app.server import create_app
from app.service import Service
from latentia.store import jobs, keys, records, schema, workspaces
from tests.fixtures.opening import KEY, settings_in
from tests.service.harness import problem


@pytest.fixture
def client(engine, tmp_path):
    return TestClient(create_app(Service(settings_in(tmp_path), engine, None, KEY)))


def scrape(client):
    reply = client.get("/metrics", headers={"Authorization": f"Bearer {KEY}"}).raise_for_status()
    samples = (sample for family in text_string_to_metric_families(reply.text) for sample in family.samples)
    return {(sample.name.removeprefix("latentia_"), *sample.labels.values()): sample.value for sample in samples}


def store(engine, kind, status, **fields):
    job = jobs.new_job(kind, {}) | {"status": status, **fields}
    records.insert(engine, schema.jobs, job)
    return job["id"]


def test_only_the_key_of_the_deployment_reads_metrics(client, engine):
    _, secret = keys.create(engine, workspaces.DEFAULT, None, read_only=False)
    problem(client.get("/metrics"), 401)
    problem(client.get("/metrics", headers={"Authorization": f"Bearer {secret}"}), 401)
    assert set(scrape(client).values()) == {0}


def test_metrics_describe_the_jobs_of_all_workspaces(client, engine):
    now, other = time.time(), workspaces.scoped(engine, "other")
    store(other, "fit", "queued", created_at=now - 5000)
    store(engine, "fit", "queued")
    search = store(engine, "search", "running")
    store(engine, "trial", "queued", parent=search, number=1, created_at=now - 9000)
    store(engine, "trial", "failed", parent=search, number=2, started_at=now - 1, finished_at=now)
    for seconds in (1, 3, 100_000):
        store(other, "fit", "succeeded", created_at=0, started_at=now - seconds, finished_at=now)
    store(engine, "fit", "failed", started_at=now - 7300, finished_at=now - 7200)
    failed = store(engine, "verb", "failed", started_at=now - 1, finished_at=now)
    store(engine, "verb", "cancelled", finished_at=now)
    for name, seen_at, job in (("idle", now, None), ("busy", now, search), ("dead", 0, None)):
        records.insert(engine, schema.workers, {"name": name, "host": "h", "pid": 1, "seen_at": seen_at, "job": job})

    found = {name: value for name, value in scrape(client).items() if value}
    assert 5000 <= found.pop(("oldest_queued_job_age_seconds",)) < 9000
    assert found == pytest.approx(
        {
            ("jobs", "fit", "queued"): 2,
            ("jobs", "search", "running"): 1,
            ("jobs", "trial", "queued"): 1,
            ("workers", "cpu", "idle"): 1,
            ("workers", "cpu", "busy"): 1,
            ("recent_jobs", "fit", "succeeded"): 3,
            ("recent_jobs", "verb", "failed"): 1,
            ("recent_jobs", "verb", "cancelled"): 1,
            ("recent_job_seconds", "fit", "0.5"): 3,
            ("recent_job_seconds", "fit", "0.95"): 3 + 0.9 * 99_997,
            ("recent_job_seconds", "fit", "1"): 100_000,
        }
    )
    records.remove(engine, schema.jobs, failed)
    assert scrape(client)["recent_jobs", "verb", "failed"] == 0
