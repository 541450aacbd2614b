"""What the tests of faults share: a job that takes a moment, and the check that it ended once and whole."""

from contextlib import contextmanager

from sqlalchemy import select

from latentia.store import schema
from tests.service.harness import SLOW_MODEL

LEASE_SECONDS = 6
REPLICATES = 500  # over a second's work for one core


class Probe:
    def __init__(self, service):
        self.service = service
        self.model = service.post("/v1/models", json={"model": {"family": "nlme", "code": SLOW_MODEL}}).json()["id"]
        self.expected = self.made_by(service.finish(self.start()))

    def post(self):
        body = {"dataset": "example", "replicates": REPLICATES, "seed": 1, "save_as": "probe"}
        return self.service.post(f"/v1/models/{self.model}/simulate", json=body)

    def start(self):
        return self.post().raise_for_status().json()

    def made_by(self, job):
        assert job["status"] == "succeeded", job
        return self.service.get(f"/v1/datasets/{job['dataset']}").json()["sha256"]

    @contextmanager
    def ending_once(self, attempts):
        """Whatever happens meanwhile, the job stores one dataset, the same as if nothing had."""
        self.service.await_idle_workers()
        datasets = self.service.totals()[0]
        job = self.start()
        yield job
        ended = self.service.finish(job)
        assert self.made_by(ended) == self.expected
        assert ended["attempt"] == attempts, ended
        self.service.await_idle_workers()
        assert self.service.totals()[0] == datasets + 1
        assert self.service.query(select(schema.job_inputs).where(schema.job_inputs.c.job == job["id"])) == []
