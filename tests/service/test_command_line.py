import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.service.harness import SPEC, THEOPHYLLINE, children, command, patients, running, serving, slow, until


def test_help_imports_nothing_heavy(tmp_path):
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "app", "--help"], cwd=tmp_path, capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "serve" in run.stdout
    assert "typer" in imported
    assert not imported & {
        "numpy",
        "pandas",
        "pyarrow",
        "torch",
        "sqlalchemy",
        "fastapi",
        "celery",
        "httpx",
        "pydantic",
    }


def test_key_prints_the_key(service, tmp_path):
    printed = command(tmp_path, "key", "--data", service.settings.data).stdout.strip()
    assert f"Bearer {printed}" == service.headers["Authorization"]
    assert command(tmp_path, "key", data=service.settings.data).stdout.strip() == printed


def test_a_taken_port_is_explained(service, tmp_path):
    run = command(tmp_path, "serve", "--port", service.base_url.port)
    assert run.returncode == 1
    assert f"port {service.base_url.port}" in run.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("role", "settings", "named"),
    [
        ("key", {}, "latentia serve"),
        ("worker", {}, "latentia migrate"),
        ("worker", {"workers": "many"}, "LATENTIA_WORKERS"),
        ("worker", {"device": "gpu"}, "LATENTIA_DEVICE"),
        ("serve", {"device": "cuda:99"}, "LATENTIA_DEVICE is cuda:99"),
        ("migrate", {"database_url": "nonsense"}, "LATENTIA_DATABASE_URL"),
    ],
)
def test_a_faulty_setup_is_explained(tmp_path, role, settings, named):
    run = command(tmp_path, role, **settings)
    assert run.returncode == 1
    assert named in run.stderr
    assert "Traceback" not in run.stderr


@slow
def test_everything_survives_each_way_of_stopping_and_nothing_is_left_running(tmp_path):
    for name in ("app.py", "worker.py"):
        (tmp_path / name).write_text("raise SystemExit('The file of the user was imported.')")
    answers = []
    for attempt, stop in enumerate([signal.SIGKILL, signal.SIGTERM, signal.SIGINT], 1):
        with serving(tmp_path) as service:
            if attempt == 1:
                model, job = service.fit(dataset="example"), service.start_long_job()
            service.worker_of(job)
            assert service.job(job)["attempt"] == attempt
            answers.append((service.settings.key(), service.post(f"/v1/models/{model}/vpc", json={"seed": 1}).text))
            started = children(service.process.pid)
            assert len(started) == 3
            service.process.send_signal(stop)
            assert service.process.wait() == (-stop if stop == signal.SIGKILL else 0)
            until(lambda started=started: not any(map(running, started)))
    assert "observed" in answers[0][1]
    assert answers == answers[:1] * 3


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
@slow
def test_torch_is_loaded_for_a_plain_table_and_not_for_population_models(tmp_path):
    with serving(tmp_path, workers=1) as service:

        def have_torch():
            return ["libtorch" in Path(f"/proc/{pid}/maps").read_text() for pid in children(service.process.pid)]

        model = service.fit(dataset=service.upload(THEOPHYLLINE))
        service.run(f"/v1/models/{model}/encode", save_as="latents")
        service.run(f"/v1/models/{model}/bootstrap", samples=5)
        assert have_torch() == [False, False]
        service.upload(patients(20, seed=0))
        until(lambda: have_torch() == [True, True])


def test_a_killed_api_is_restarted_and_knows_a_retry(service):
    fit = {"json": {"dataset": "example", "model": SPEC}, "headers": {"Idempotency-Key": "before-the-kill"}}
    job = service.finish(service.post("/v1/fit", **fit).json())
    service.await_idle_workers()
    [api] = children(service.process.pid) - {worker.pid for worker in service.workers()}
    os.kill(api, signal.SIGKILL)
    until(lambda: api not in children(service.process.pid))
    until(lambda: service.get("/health/ready").is_success)
    assert service.post("/v1/fit", **fit).json() == job
    service.fit(dataset="example")
