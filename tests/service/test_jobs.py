import json
import os
import signal
from hashlib import sha256

import pytest

from latentia.store import database, jobs
from tests.service.harness import SPEC, THEOPHYLLINE, pause, problem, running, until


def events(lines):
    fields = {}
    for line in lines:
        if line:
            name, _, value = line.partition(": ")
            fields[name] = value
        elif "data" in fields:
            yield fields.pop("event"), json.loads(fields.pop("data"))


def test_a_fit_is_queued_and_records_how_its_model_was_made(service, dataset):
    reply = service.post("/v1/fit", json={"dataset": dataset, "model": SPEC})
    assert (reply.status_code, reply.headers["location"]) == (202, f"/v1/jobs/{reply.json()['id']}")
    job = service.finish(reply.json())
    assert job["progress"]

    model = service.get(f"/v1/models/{job['model']}").json()
    assert model["summary"]["ofv"] == pytest.approx(109.37, abs=0.05)
    assert (model["dataset"], model["spec"]["code"]) == (dataset, SPEC["code"])
    assert model["provenance"]["seed"] == int(reply.headers["latentia-seed"])
    assert model["provenance"]["data_sha256"] == sha256(THEOPHYLLINE).hexdigest()
    assert {"latentia", "python", "torch"} <= model["provenance"]["software"].keys()

    assert service.delete(f"/v1/jobs/{job['id']}").status_code == 204
    assert service.get(f"/v1/models/{job['model']}").status_code == 200


def test_inline_rows_fit_like_their_file(service, dataset, model):
    inline = service.fit(rows=service.get(f"/v1/datasets/{dataset}/rows").json()["rows"], seed=1)
    scores = [service.post(f"/v1/models/{id}/score").json()["rows"] for id in (model, inline)]
    assert scores[0] == scores[1]


def test_a_fault_that_only_computing_reveals_fails_the_job_with_a_problem(service):
    code = "param a = 1\nlatent eta ~ Normal(var=1)\nx' = exp(eta) * x^2\nobserve DV ~ Normal(x, sd=a)"
    model = service.post("/v1/models", json={"model": {"family": "nlme", "code": code}}).json()["id"]
    body = {"dataset": "example", "save_as": "explosion"}
    reply = service.post(f"/v1/models/{model}/simulate", json=body, headers={"Prefer": "wait=200"})
    job = reply.json()
    assert (reply.status_code, job["status"], job["dataset"]) == (200, "failed", None)
    assert job["error"]["status"] == 422
    assert "subject" in job["error"]["detail"].lower()


def test_events_follow_a_job_to_its_end(service):
    job = service.start_long_job()
    seen = []
    with service.stream("GET", f"/v1/jobs/{job['id']}/events") as stream:
        assert stream.headers["content-type"].startswith("text/event-stream")
        for name, state in events(stream.iter_lines()):
            seen.append((name, state["status"]))
            if state["status"] == "running":
                service.cancel(job)
    assert seen[-2:] == [("progress", "running"), ("end", "cancelled")]


def test_a_long_job_holds_its_inputs_blocks_no_short_one_and_stops_when_cancelled(service):
    service.await_idle_workers()
    dataset = service.upload(THEOPHYLLINE)
    job = service.start_long_job(dataset)
    worker = service.worker_of(job)
    service.fit(dataset="example")
    assert service.get(f"/v1/jobs/{job['id']}", headers={"Prefer": "wait=0.1"}).json()["status"] == "running"
    paths = [f"/v1/jobs/{job['id']}", f"/v1/models/{job['needs']}", f"/v1/datasets/{dataset}"]
    for path in paths:
        assert job["id"] in problem(service.delete(path), 409)["detail"]

    assert service.cancel(job)["status"] == "cancelled"
    service.await_idle_workers()
    assert running(worker)
    assert [service.delete(path).status_code for path in paths] == [204] * 3


def test_a_job_whose_message_was_lost_still_runs(service):
    engine = database.connect(service.settings)
    job = jobs.submit(engine, jobs.Order("fit", {"dataset": "example", "model": SPEC, "seed": 1}))
    engine.dispose()
    assert service.finish(job)["status"] == "succeeded"


def test_a_killed_workers_job_moves_on_and_a_worker_deaf_to_cancel_is_replaced(service):
    job = service.start_long_job()
    os.kill(service.worker_of(job), signal.SIGKILL)
    until(lambda: service.job(job)["attempt"] == 2)

    deaf = service.worker_of(job)
    pause(service.settings, deaf)
    service.cancel(job)
    until(lambda: not running(deaf))
    service.await_idle_workers()
    assert service.job(job)["status"] == "cancelled"
