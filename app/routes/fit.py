from typing import Annotated

from fastapi import Body, Response

from app import examples
from app.access import guarded_router
from app.routes.jobs import STARTS_A_JOB, Prefer, start_job
from app.service import CurrentService
from worker.kinds.fit import FitRequest, prepare

router = guarded_router("fit")

EXAMPLE = examples.example({"dataset": examples.ID, "model": examples.SPEC})


@router.post("/fit", **STARTS_A_JOB)
async def fit_model(
    request: Annotated[FitRequest, Body(openapi_examples=EXAMPLE)], service: CurrentService, prefer: Prefer = ""
) -> Response:
    """Check the model against the data, and queue a job that fits it."""
    return await start_job(service, lambda: prepare(service.engine, request), prefer)
