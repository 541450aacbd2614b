"""The bundled examples, each one request away from a fitted model."""

from typing import Annotated

from fastapi import Path, Response
from pydantic import BaseModel, Field

from app import examples
from app.access import guarded_router
from app.routes.jobs import STARTS_A_JOB, Prefer, start_job
from app.service import CurrentService
from latentia.errors import NotFoundError
from latentia.examples import EXAMPLES
from latentia.store import datasets, models
from latentia.store.jobs import Order
from worker.devices import wants_gpu

router = guarded_router("examples")


class BundledExample(BaseModel):
    name: str
    title: str
    description: str
    credit: str = Field(description="Whose data they are.")
    family: str


class BundledExamples(BaseModel):
    items: list[BundledExample]


@router.get("/examples")
def list_examples() -> BundledExamples:
    """Data that come with Latentia, each with a model."""
    items = [BundledExample(name=name, family=own.spec["family"], **vars(own)) for name, own in EXAMPLES.items()]
    return BundledExamples(items=items)


@router.post("/examples/{name}", **STARTS_A_JOB)
async def fit_example(
    name: Annotated[str, Path(openapi_examples=examples.example("theophylline"))],
    service: CurrentService,
    prefer: Prefer = None,
) -> Response:
    """Store the example's data as a dataset of yours, and queue its fit."""
    if (example := EXAMPLES.get(name)) is None:
        raise NotFoundError(f"There is no example {name[:80]!r}. Choose among {', '.join(EXAMPLES)}.")

    def prepare() -> Order:
        dataset = datasets.pack_file(example.read(), example.data_name)
        dataset["notes"].append(f"Credit: {example.credit}")
        queued = {"dataset": dataset["id"], "model": example.spec, "seed": 1}
        on_gpu = wants_gpu(models.SPEC.validate_python(example.spec))
        return Order("fit", queued, datasets=[dataset["id"]], new_dataset=dataset, wants_gpu=on_gpu)

    return await start_job(service, prepare, prefer)
