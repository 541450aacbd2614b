"""How a file is received, and how a new dataset or model is stored."""

from collections.abc import Callable
from typing import Any

from anyio import to_thread
from fastapi import Request, Response
from sqlalchemy import Table
from starlette.datastructures import UploadFile

from app import examples
from app.service import Service
from latentia.errors import InputError
from latentia.store import records
from latentia.store.records import Record

FILE = {"type": "string", "format": "binary"}


def takes_a_file(text_type: str, example: str) -> dict[str, Any]:
    """The `openapi_extra` of a route that calls `read_file`."""
    content = {
        text_type: {"schema": {"type": "string"}, "examples": examples.example(example)},
        "application/octet-stream": {"schema": FILE},
        "multipart/form-data": {"schema": {"type": "object", "properties": {"file": FILE}, "required": ["file"]}},
    }
    return {"requestBody": {"required": True, "content": content}}


async def read_file(request: Request) -> tuple[bytes, str | None]:
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return await request.body(), None
    async with request.form() as form:
        file = form.get("file")
        if not isinstance(file, UploadFile) or len(form.multi_items()) > 1:
            raise InputError("The form must hold one file, in the field `file`, as in `curl -F file=@data.csv`.")
        return await file.read(), "".join(filter(str.isprintable, file.filename or ""))[:200] or None


async def create(service: Service, table: Table, pack: Callable[[], Record], response: Response) -> Record:
    """Store what `pack` makes, and give it as a GET would."""

    def store() -> Record:
        record = pack()
        records.insert(service.engine, table, record)
        return records.fetch(service.engine, table, record["id"])

    stored = await to_thread.run_sync(store, limiter=service.intake)
    response.headers["Location"] = f"/v1/{table.name}/{stored['id']}"
    return stored
