"""The verbs that run as a job and leave a `report`, or a model that holds one."""

from typing import Annotated

from fastapi import Body, Path, Response

from app import examples
from app.access import guarded_router
from app.routes.jobs import STARTS_A_JOB, Prefer, start_job
from app.routes.models import FittedId
from app.service import CurrentService
from worker.kinds import assess, bootstrap, encoder

router = guarded_router("verbs")

HELD_OUT = examples.example({"dataset": examples.PEOPLE, "where": examples.HELD_OUT_PEOPLE, "seed": 1})
RESAMPLES = examples.example({"samples": 20, "seed": 1})
SEEDED = examples.example({"seed": 1})
NO_BODY = encoder.EncoderRequest.model_validate({})


@router.post("/models/{id}/assess", **STARTS_A_JOB)
async def assess_model(
    id: Annotated[str, Path(openapi_examples=examples.example(examples.PEOPLE))],
    request: Annotated[assess.AssessRequest, Body(openapi_examples=HELD_OUT)],
    service: CurrentService,
    prefer: Prefer = None,
) -> Response:
    """Score predictions, or the realism and privacy of synthetic data, on rows that the model was not fitted to."""
    return await start_job(service, lambda: assess.prepare(service.engine, id, request), prefer)


@router.post("/models/{id}/bootstrap", **STARTS_A_JOB)
async def bootstrap_model(
    id: FittedId,
    request: Annotated[bootstrap.BootstrapRequest, Body(openapi_examples=RESAMPLES)],
    service: CurrentService,
    prefer: Prefer = None,
) -> Response:
    """Refit a population model to resamples of its subjects, on all the workers."""
    return await start_job(service, lambda: bootstrap.prepare(service.engine, id, request), prefer)


@router.post("/models/{id}/encoder", **STARTS_A_JOB)
async def train_encoder(
    id: FittedId,
    service: CurrentService,
    request: Annotated[encoder.EncoderRequest, Body(openapi_examples=SEEDED)] = NO_BODY,
    prefer: Prefer = None,
) -> Response:
    """Make a copy of a population model that can `encode` by `amortized`, for subjects like the data's."""
    return await start_job(service, lambda: encoder.prepare(service.engine, id, request), prefer)
