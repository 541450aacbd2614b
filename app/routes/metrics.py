"""The queue and the workers, for Prometheus."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Depends, HTTPException, Response
from fastapi.security import HTTPAuthorizationCredentials
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import GaugeMetricFamily as Gauge

from app.access import BEARER
from app.problems import DOCUMENTED_PROBLEMS
from app.service import CurrentService, Service
from latentia.store import jobs, monitoring, schema, workers
from worker.kinds import KINDS

router = APIRouter(tags=["health"], responses=DOCUMENTED_PROBLEMS)

RECENT_SECONDS = 3600
ENDINGS = ("succeeded", "failed", "cancelled")
QUANTILES = (0.5, 0.95, 1.0)


class Exposition(Response):
    media_type = CONTENT_TYPE_PLAIN_0_0_4


@dataclass(frozen=True)
class Collector:
    """Only gauges: a counter that was read from the jobs table would fall whenever a job was deleted."""

    service: Service

    def collect(self) -> Iterator[Gauge]:
        yield from self.queue()
        yield self.workers()
        yield from self.recent_jobs()

    def queue(self) -> Iterator[Gauge]:
        counts = monitoring.unfinished(self.service.engine)
        depth = Gauge("latentia_jobs", "Unfinished jobs and parts of jobs.", labels=["kind", "status"])
        for labels in product(KINDS, jobs.UNFINISHED):
            depth.add_metric(labels, counts.get(labels, 0))
        yield depth
        wait = monitoring.longest_wait(self.service.engine)
        yield Gauge("latentia_oldest_queued_job_age_seconds", "Since the oldest queued job was accepted.", wait)

    def workers(self) -> Gauge:
        gauge, own = Gauge("latentia_workers", "Live workers.", labels=["device", "state"]), schema.workers.c
        devices, states = (
            {"cpu": ~own.has_gpu, "gpu": own.has_gpu},
            {"idle": own.job.is_(None), "busy": own.job.is_not(None)},
        )
        engine, lease = self.service.engine, self.service.settings.lease_seconds
        for device, state in product(devices, states):
            gauge.add_metric([device, state], workers.count_alive(engine, lease, devices[device], states[state]))
        return gauge

    def recent_jobs(self) -> Iterator[Gauge]:
        times = monitoring.ended(self.service.engine, RECENT_SECONDS)
        counts = Gauge("latentia_recent_jobs", "Jobs that ended in the last hour.", labels=["kind", "status"])
        for labels in product(KINDS, ENDINGS):
            counts.add_metric(labels, len(times.get(labels, [])))
        yield counts
        about = "Run time of the jobs that succeeded in the last hour."
        seconds = Gauge("latentia_recent_job_seconds", about, labels=["kind", "quantile"])
        for kind, quantile in product(KINDS, QUANTILES):
            if own := times.get((kind, "succeeded")):
                seconds.add_metric([kind, f"{quantile:g}"], float(np.quantile(own, quantile)))
        yield seconds


@router.get("/metrics", response_class=Exposition)
def metrics(
    service: CurrentService, given: Annotated[HTTPAuthorizationCredentials | None, Depends(BEARER)]
) -> Response:
    """Prometheus metrics. They span all workspaces, so only the service's own key may read them."""
    if given is None or not secrets.compare_digest(given.credentials.encode(), service.key.encode()):
        detail = "Metrics need the service's own key, which `latentia key` prints. Send `Authorization: Bearer KEY`."
        raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
    return Exposition(generate_latest(Collector(service)))
