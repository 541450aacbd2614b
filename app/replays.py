"""The reply to a request that has been carried out before."""

from anyio import to_thread
from fastapi import Response

from app.routes.datasets import Dataset
from app.routes.jobs import read_job, reply_of, wait_for
from app.routes.models import Model
from app.service import Service
from latentia.errors import NotFoundError
from latentia.store import records, schema
from latentia.store.problems import ConflictError
from latentia.store.records import Record


async def replay(service: Service, receipt: Record, prefer: str | None) -> Response:
    table, id = schema.metadata.tables[receipt["resource"]], receipt["record"]
    headers = {"Location": f"/v1/{table.name}/{id}", "Idempotent-Replayed": "true"}
    try:
        if table is not schema.jobs:
            record = await to_thread.run_sync(records.fetch, service.engine, table, id)
            described = (Dataset if table is schema.datasets else Model).model_validate(record)
            return Response(described.model_dump_json(), 201, headers, "application/json")
        queued = await to_thread.run_sync(records.fetch, service.engine, table, id, ["request"])
        job = await wait_for(service, await to_thread.run_sync(read_job, id, service), prefer)
    except NotFoundError:
        raise ConflictError(
            f"This request made the {records.noun(table)} {id}, which has since been deleted. "
            "To make another, send a new `Idempotency-Key`."
        ) from None
    reply = reply_of(job, queued["request"])
    reply.headers.update(headers)
    return reply
