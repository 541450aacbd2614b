"""Faults of the processes that `latentia serve` runs. Those of PostgreSQL and Redis are in test_scaled_out.py."""

import os
import resource
import signal
import sys
from contextlib import contextmanager

import pytest
from sqlalchemy import select

from latentia.store import database, schema, workers
from tests.service.faults import LEASE_SECONDS, Probe
from tests.service.harness import (
    LATENTIA,
    children,
    environment,
    patients,
    pause,
    problem,
    process,
    running,
    serving,
    slow,
    sqlite_only,
    until,
)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Memory and file limits are Linux's.")
SETTINGS = {"lease_seconds": LEASE_SECONDS, "max_job_memory_bytes": 10**9, "max_queued_jobs": 5, "cores": 1}
NETWORK = {"family": "supervised", "targets": {"a": "normal"}, "ensemble": 2, "batch_size": 16}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("faults"), device="cpu", **SETTINGS) as own:
        yield own


@pytest.fixture(scope="module")
def probe(service):
    return Probe(service)


def test_a_worker_killed_in_mid_job(service, probe):
    with probe.ending_once(attempts=2) as job:
        os.kill(service.worker_of(job), signal.SIGKILL)


def test_a_worker_paused_past_its_lease_commits_nothing_when_it_wakes(service, probe):
    with probe.ending_once(attempts=2) as job:
        pause(service.settings, paused := service.worker_of(job))
        until(lambda: service.job(job)["attempt"] == 2)
        if running(paused):
            os.kill(paused, signal.SIGCONT)


@slow
def test_a_worker_paused_while_it_is_idle_is_replaced(service):
    service.await_idle_workers()
    os.kill(paused := service.workers()[0].pid, signal.SIGSTOP)
    until(lambda: not running(paused))


@slow
def test_the_api_killed(service, probe):
    with probe.ending_once(attempts=1):
        [api] = children(service.process.pid) - {worker.pid for worker in service.workers()}
        os.kill(api, signal.SIGKILL)
        until(lambda: api not in children(service.process.pid))


@contextmanager
def no_room_for(pids):
    """Every write to a file fails, as on a full disk, which only root could set up."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    for pid in pids:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, before[1]))
    try:
        yield
    finally:
        for pid in filter(running, pids):
            resource.prlimit(pid, resource.RLIMIT_FSIZE, before)


@sqlite_only
def test_a_full_disk_refuses_new_work_and_holds_a_result_until_there_is_room(service, probe):
    with probe.ending_once(attempts=1) as job:
        service.worker_of(job)
        jobs = service.totals()[2]
        with no_room_for([service.process.pid, *children(service.process.pid)]):
            for reply in (probe.post(), service.post("/v1/datasets", content="a,b\n1,2\n")):
                assert "full" in problem(reply, 503)["detail"]
            waited = service.get(f"/v1/jobs/{job['id']}", headers={"Prefer": f"wait={LEASE_SECONDS + 1}"})
            assert (waited.json()["status"], service.totals()[2]) == ("running", jobs)
    assert probe.made_by(service.finish(probe.start())) == probe.expected


@slow
def test_a_job_that_crashes_its_worker_every_time_fails_with_the_signal(service, probe):
    with probe.ending_once(attempts=1) as bystander:
        service.worker_of(bystander)
        job = service.start_long_job()
        for attempt in (1, 2, 3):
            until(lambda attempt=attempt: service.job(job)["attempt"] == attempt)
            os.kill(service.worker_of(job), signal.SIGSEGV)
        ended = service.finish(job)
    assert (ended["status"], ended["dataset"], ended["error"]["status"]) == ("failed", None, 500)
    assert "3 times" in ended["error"]["detail"]
    assert "Segmentation fault" in ended["error"]["detail"]


def test_a_job_that_runs_out_of_memory_fails_at_once_and_alone(service, probe):
    with probe.ending_once(attempts=1):
        body = {"dataset": "example", "replicates": 100_000, "outputs": ["ka", "ke", "v"], "save_as": "huge"}
        ended = service.finish(service.post("/v1/models/example/simulate", json=body).raise_for_status().json())
    assert (ended["status"], ended["attempt"], ended["dataset"], ended["error"]["status"]) == ("failed", 1, None, 507)
    assert "LATENTIA_MAX_JOB_MEMORY_BYTES" in ended["error"]["detail"]


@slow
def test_a_short_fit_passes_long_jobs_that_fill_every_worker_and_the_queue_has_a_limit(service):
    service.await_idle_workers()
    first = [service.start_long_job() for _ in range(2)]
    pids = [service.worker_of(job) for job in first]
    third = service.start_long_job()
    service.worker_of(third)
    service.fit(dataset="example")
    assert [(service.job(job)["attempt"], service.worker_of(job)) for job in first] == [(1, pid) for pid in pids]
    until(lambda: service.job(third)["attempt"] == 2)

    more = [service.start_long_job() for _ in range(2)]
    refused = service.post("/v1/models/example/encode", json={"dataset": "example", "save_as": "sixth"})
    assert "5 unfinished jobs" in problem(refused, 429)["detail"]
    assert [service.cancel(job)["status"] for job in [*more, third, *first]] == ["cancelled"] * 5


@slow
def test_everything_killed_at_once_and_a_training_resumes_from_its_checkpoint(tmp_path):
    settings = {"lease_seconds": LEASE_SECONDS, "checkpoint_seconds": 0.2, "workers": 1, "cores": 1}
    with serving(tmp_path, **settings) as service:
        dataset = service.upload(patients(200, seed=1))
        request = {"dataset": dataset, "model": NETWORK | {"epochs": 300, "patience": 300}, "seed": 1}
        unbroken, job = service.fit(**request), service.post("/v1/fit", json=request).json()
        until(lambda: len(service.query(select(schema.checkpoints.c.name))) == 2)
        everything = [service.process.pid, *children(service.process.pid)]
        # Paused first, so that none can tidy up after another.
        for fatal in (signal.SIGSTOP, signal.SIGKILL):
            for pid in everything:
                os.kill(pid, fatal)
    with serving(tmp_path, **settings) as service:
        until(lambda: service.job(job)["attempt"] == 2)
        until(lambda: "epoch" in service.job(job)["progress"])
        progress = service.job(job)["progress"]
        assert (progress["member"], progress["resumed_after_epoch"] > 0) == (2, True)
        ended = service.finish(job)
        assert (ended["status"], ended["attempt"], service.totals()[1]) == ("succeeded", 2, 2)
        stored = select(schema.models.c.arrays).where(schema.models.c.id.in_([unbroken, ended["model"]]))
        assert len(set(service.query(stored))) == 1
        assert service.model(ended["model"])["summary"] == service.model(unbroken)["summary"]
        assert service.query(select(schema.checkpoints)) == []


@slow
def test_networks_wait_for_a_gpu_worker_while_one_is_alive(tmp_path):
    with serving(tmp_path, workers=1, device="cpu", lease_seconds=600) as service:
        engine = database.connect(service.settings)
        workers.register(engine, "stand-in", has_gpu=True)
        request = {"dataset": service.upload(patients(50, seed=1)), "model": NETWORK | {"epochs": 1}}
        fit, search = (service.post("/v1/fit", json=request | more).json() for more in ({}, {"search": {"trials": 2}}))
        encoder = service.post("/v1/models/example/encoder", json={"dataset": "example"}).json()
        service.fit(dataset="example")
        assert [service.job(job)["status"] for job in (fit, search, encoder)] == ["queued", "running", "queued"]
        assert (service.job(search)["progress"]["parts_done"], service.job(search)["progress"]["running"]) == (0, [])
        service.cancel(encoder)
        workers.retire(engine, "stand-in", lost=True)
        engine.dispose()
        assert [service.finish(job)["status"] for job in (fit, search)] == ["succeeded"] * 2


@slow
def test_children_that_crash_at_their_start_are_restarted_ever_more_slowly(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys, time\n"
        "for role in {'supervised-api', 'supervised-worker'} & set(sys.orig_argv):\n"
        "    print(time.time(), file=open(role, 'a'), flush=True)\n"
        "    os._exit(3)\n"
    )
    broken = environment(workers=1) | {"PYTHONPATH": str(tmp_path)}
    with process([LATENTIA, "serve", "--port", 0], cwd=tmp_path, env=broken):
        for role in ("supervised-api", "supervised-worker"):
            log = tmp_path / role
            until(lambda log=log: log.exists() and len(log.read_text().split()) >= 5)
            starts = [float(line) for line in log.read_text().split()]
            assert starts[4] - starts[3] >= 4
