import re
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, Literal

import anyio
from anyio import to_thread
from fastapi import Depends, Header, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import BaseModel, Field

from app import examples
from app.access import guarded_router
from app.formats import fact_headers
from app.problems import Problem
from app.routes.paging import Page, PagingQuery
from app.service import CurrentService, Service
from latentia.errors import NotFoundError
from latentia.store import jobs, parts, records, schema
from latentia.store.problems import ConflictError
from latentia.store.records import Record
from worker.broker import wake_worker

router = guarded_router("jobs")

MAX_WAIT_SECONDS = 600
SHORTEST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.002, 0.25
# The OpenAPI page would send a default of "" in place of the example.
Prefer = Annotated[
    str | None,
    Header(
        description="`wait=N` waits up to N seconds for the job to end.", openapi_examples=examples.example("wait=30")
    ),
]


class Job(BaseModel):
    id: str
    kind: str
    status: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    progress: dict[str, Any]
    attempt: int = Field(description="How many times a worker has started it.")
    created_at: datetime
    started_at: datetime | None = None
    finished_at: datetime | None = None
    model: str | None = Field(None, description="The id of the model that it made.")
    dataset: str | None = Field(None, description="The id of the dataset that it made.")
    report: dict[str, Any] | None = Field(
        None, description="What `assess` or `bootstrap` found, or a verb's `warnings`."
    )
    error: Problem | None = None


STARTS_A_JOB: dict[str, Any] = {
    "status_code": 202,
    "response_model": Job,
    "responses": {200: {"model": Job, "description": "It ended"}},
}


async def start_job(service: Service, prepare: Callable[[], jobs.Order], prefer: str | None) -> Response:
    """The reply of every route that queues a job."""

    def submit() -> Record:
        limit = service.settings.max_queued_jobs
        # Also before the checks, which may take seconds.
        with service.engine.connect() as connection:
            jobs.require_room(connection, limit)
        job = jobs.submit(service.engine, prepare(), limit)
        wake_worker(service.celery)
        return job

    submitted = await to_thread.run_sync(submit, limiter=service.intake)
    return reply_of(await wait_for(service, Job(**submitted), prefer), submitted["request"])


def reply_of(job: Job, request: Record) -> Response:
    headers = {"Location": f"/v1/jobs/{job.id}", **fact_headers({"seed": request.get("seed")})}
    return Response(job.model_dump_json(), 202 if job.status in jobs.UNFINISHED else 200, headers, "application/json")


async def wait_for(service: Service, job: Job, prefer: str | None) -> Job:
    wait = re.search(r'\bwait\s*=\s*"?(\d+(\.\d+)?)', prefer or "", re.IGNORECASE)
    if not wait or job.status not in jobs.UNFINISHED:
        return job
    start = time.monotonic()
    while time.monotonic() - start < min(float(wait[1]), MAX_WAIT_SECONDS):
        await pause_after(start)
        # Without its parts' progress, which matters only if the time runs out.
        record = await to_thread.run_sync(records.fetch, service.engine, schema.jobs, job.id)
        if record["status"] not in jobs.UNFINISHED:
            return Job(**record)
    return await to_thread.run_sync(read_job, job.id, service)


async def changes(service: Service, job: Job) -> AsyncIterator[Job]:
    """Each new state of a job, until it ends."""
    start = time.monotonic()
    while job.status in jobs.UNFINISHED:
        await pause_after(start)
        if (latest := await to_thread.run_sync(read_job, job.id, service)) != job:
            job = latest
            yield job


async def pause_after(start: float) -> None:
    """The pause grows with the wait, so that a short job is seen to end at once and a long one costs little."""
    await anyio.sleep(min(max(SHORTEST_PAUSE_SECONDS, (time.monotonic() - start) / 50), LONGEST_PAUSE_SECONDS))


def read_job(id: str, service: CurrentService) -> Job:
    record = records.fetch(service.engine, schema.jobs, id)
    if record["parent"] is not None:
        raise NotFoundError(f"{id} is a part of the job {record['parent']}. Ask for that.")
    return Job(**parts.with_their_progress(service.engine, record))


NamedJob = Annotated[Job, Depends(read_job)]


@router.get("/jobs", response_model=Page[Job])
def list_jobs(paging: PagingQuery, service: CurrentService) -> Record:
    page = records.page(service.engine, schema.jobs, paging.offset, paging.limit, schema.jobs.c.parent.is_(None))
    return page | {"items": [parts.with_their_progress(service.engine, job) for job in page["items"]]}


@router.get("/jobs/{id}")
async def get_job(job: NamedJob, service: CurrentService, prefer: Prefer = None) -> Job:
    return await wait_for(service, job, prefer)


@router.get("/jobs/{id}/events", response_class=EventSourceResponse)
async def follow_job(job: NamedJob, service: CurrentService) -> AsyncIterator[ServerSentEvent]:
    """The job now and at each change, as `progress` events, and last as an `end` event."""
    yield event_of(job)
    # The job may be cancelled and deleted between two looks, when it is too late for a 404.
    with suppress(NotFoundError):
        async for change in changes(service, job):
            yield event_of(change)


def event_of(job: Job) -> ServerSentEvent:
    return ServerSentEvent(data=job, event="progress" if job.status in jobs.UNFINISHED else "end")


@router.post("/jobs/{id}/cancel")
def cancel_job(job: NamedJob, service: CurrentService) -> Job:
    """A job that has already ended stays as it is."""
    jobs.cancel(service.engine, job.id)
    return read_job(job.id, service)


@router.delete("/jobs/{id}", status_code=204)
def delete_job(job: NamedJob, service: CurrentService) -> None:
    """Forget a job that has ended. What it made is kept."""
    if job.status in jobs.UNFINISHED:
        raise ConflictError(f"The job {job.id} is {job.status}. Wait for it or cancel it first.")
    records.remove(service.engine, schema.jobs, job.id)
