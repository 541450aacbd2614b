from datetime import datetime
from typing import Annotated

from fastapi import Path, Query, Request, Response
from pydantic import BaseModel, Field

from app import examples, formats
from app.access import guarded_router
from app.routes.creating import create, read_file, takes_a_file
from app.routes.paging import Offset, Page, PagingQuery
from app.service import CurrentService
from latentia.families.base import Result
from latentia.families.specs import Strict
from latentia.runtime import Runtime
from latentia.store import datasets, records, schema
from latentia.store.records import Record
from latentia.tables.writing import MEDIA_TYPES
from worker.kinds.inputs import Name

router = guarded_router("datasets")

DatasetId = Annotated[str, Path(openapi_examples=examples.example(examples.ID))]
TAKES_A_TABLE = takes_a_file("text/csv", examples.TABLE)


class Dataset(BaseModel):
    id: str
    name: str | None
    created_at: datetime
    row_count: int
    columns: list[str]
    notes: list[str] = Field(description="What was found, dropped or reinterpreted.")
    sha256: str


class Naming(Strict):
    name: Name | None = Field(None, description="A label. By default, the name of a multipart file.")


class RowRange(Strict):
    offset: Offset = 0
    limit: int | None = Field(None, ge=0, lt=2**63, description="By default, all the rest.")


@router.post("/datasets", status_code=201, response_model=Dataset, openapi_extra=TAKES_A_TABLE)
async def upload_dataset(
    request: Request, naming: Annotated[Naming, Query()], service: CurrentService, response: Response
) -> Record:
    """Send a table as the body, or as the multipart field `file`."""
    content, filename = await read_file(request)
    name = naming.name or filename
    return await create(service, schema.datasets, lambda: datasets.pack_file(content, name), response)


@router.get("/datasets", response_model=Page[Dataset])
def list_datasets(paging: PagingQuery, service: CurrentService) -> Record:
    return records.page(service.engine, schema.datasets, paging.offset, paging.limit)


@router.get("/datasets/{id}", response_model=Dataset)
def get_dataset(id: DatasetId, service: CurrentService) -> Record:
    return records.fetch(service.engine, schema.datasets, id)


@router.get("/datasets/{id}/rows", responses={200: formats.documented(MEDIA_TYPES)})
def get_rows(
    id: DatasetId, rows: Annotated[RowRange, Query()], service: CurrentService, accept: formats.Accept = ""
) -> Response:
    format = formats.negotiate(accept, MEDIA_TYPES)
    frame = datasets.load(service.engine, id)
    part = frame.iloc[rows.offset :].iloc[: rows.limit]
    remedy = "Read it in parts with `offset` and `limit`."
    Runtime(max_result_rows=formats.max_rows(format), too_large_remedy=remedy).require_room_for(len(part))
    return formats.respond(Result(part, {"row_count": len(frame), "offset": rows.offset}), format)


@router.delete("/datasets/{id}", status_code=204)
def delete_dataset(id: str, service: CurrentService) -> None:
    """Refused while a model or an unfinished job needs it."""
    records.remove(service.engine, schema.datasets, id)
