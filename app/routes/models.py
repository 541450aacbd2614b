from datetime import datetime
from typing import Annotated, Any

from fastapi import Body, Path, Response
from pydantic import BaseModel, Field

from app import examples, formats
from app.access import OPEN_TO_READERS, guarded_router
from app.routes.creating import create
from app.routes.paging import Page, PagingQuery
from app.service import CurrentService
from latentia.families.nlme.comparison import compare
from latentia.families.specs import Spec, Strict
from latentia.store import models, records, schema
from latentia.store.records import Record
from latentia.tables.writing import MEDIA_TYPES

router = guarded_router("models")

ModelId = Annotated[str, Path(openapi_examples=examples.example(examples.ID))]
FittedId = Annotated[str, Path(openapi_examples=examples.example(examples.FITTED))]
EXAMPLE = examples.example({"model": examples.SPEC, "values": {"sigma": 0.5}})
RIVALS = examples.example({"models": [examples.FITTED, examples.RIVAL]})


class Definition(Strict):
    model: Spec
    values: dict[str, float] = Field({}, description="Parameter values, in place of the start values.")


class Comparison(Strict):
    models: list[str] = Field(min_length=2, max_length=50, description="Ids. Each is tested against the first.")


class Model(BaseModel):
    id: str
    created_at: datetime
    family: str
    spec: dict[str, Any]
    summary: dict[str, Any]
    columns: list[str] = Field(description="The columns that its data must have.")
    verbs: list[str]
    dataset: str | None = Field(description="The id of the dataset that it was fitted to.")
    provenance: dict[str, Any] = Field(description="Software versions; for a fit, the data's hash, filter and seed.")
    format_version: int


@router.post("/models", status_code=201, response_model=Model)
async def define_model(
    definition: Annotated[Definition, Body(openapi_examples=EXAMPLE)], service: CurrentService, response: Response
) -> Record:
    """Make a model at given values, with no fit."""
    return await create(service, schema.models, lambda: models.define(definition.model, definition.values), response)


@router.post("/models/compare", responses={200: formats.documented(MEDIA_TYPES)}, openapi_extra=OPEN_TO_READERS)
def compare_models(
    comparison: Annotated[Comparison, Body(openapi_examples=RIVALS)],
    service: CurrentService,
    accept: formats.Accept = "",
) -> Response:
    """Likelihood ratios, AIC and BIC of population models that were fitted to the same data by the same method."""
    format = formats.negotiate(accept, MEDIA_TYPES)
    return formats.respond(compare({id: models.load(service.engine, id).model for id in comparison.models}), format)


@router.get("/models", response_model=Page[Model])
def list_models(paging: PagingQuery, service: CurrentService) -> Record:
    return records.page(service.engine, schema.models, paging.offset, paging.limit)


@router.get("/models/{id}", response_model=Model)
def get_model(id: ModelId, service: CurrentService) -> Record:
    return records.fetch(service.engine, schema.models, id)


@router.delete("/models/{id}", status_code=204)
def delete_model(id: str, service: CurrentService) -> None:
    """Refused while an unfinished job needs it."""
    records.remove(service.engine, schema.models, id)
