from typing import Annotated

from fastapi import Body, Response
from fastapi.openapi.models import Example

from app import examples
from app.access import guarded_router
from app.routes.jobs import STARTS_A_JOB, Prefer, start_job
from app.service import CurrentService
from worker.kinds.fit import FitRequest, prepare

router = guarded_router("fit")

PEOPLE = {"dataset": examples.PEOPLE, "seed": 1}
PREDICTOR = {"family": "supervised", "targets": {"CRCL": "normal"}}
SEARCH = {"method": "bayesian", "trials": 6, "space": {"latent_dim": [1, 2, 3], "noise": ["isotropic", "diagonal"]}}
EXAMPLES = {
    "population model": {"dataset": examples.ID, "model": examples.SPEC},
    "from the library": {"dataset": examples.ID, "model": {"family": "nlme", "library": "oral-1cmt"}},
    "from another fit": {"dataset": examples.ID, "model": examples.RIVAL_SPEC, "start_from": examples.FITTED},
    "supervised": PEOPLE | {"model": PREDICTOR, "validation": {"fraction": 0.2}},
    "search": PEOPLE | {"model": {"family": "ppca"}, "search": SEARCH},
}
SHOWN = {name: Example(value=body) for name, body in EXAMPLES.items()}


@router.post("/fit", **STARTS_A_JOB)
async def fit_model(
    request: Annotated[FitRequest, Body(openapi_examples=SHOWN)], service: CurrentService, prefer: Prefer = None
) -> Response:
    """Check the model against the data, and queue a job that fits it."""
    return await start_job(service, lambda: prepare(service.engine, request), prefer)
