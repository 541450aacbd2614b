"""A model to one file, and back."""

from urllib.parse import quote

from anyio import to_thread
from fastapi import Request, Response

from app import examples
from app.access import guarded_router
from app.routes.datasets import FILE, UPLOAD_BODY, read_file
from app.routes.models import Model, ModelId
from app.service import CurrentService
from latentia.store import model_files, models, records, schema
from latentia.store.records import Record

router = guarded_router("models")

EXAMPLE = model_files.write(models.define(models.SPEC.validate_python(examples.SPEC), {})).decode()
FORM = "multipart/form-data"
IMPORT_BODY = {
    "required": True,
    "content": {
        "text/plain": {"schema": {"type": "string"}, "examples": examples.example(EXAMPLE)},
        "application/octet-stream": {"schema": FILE},
        FORM: UPLOAD_BODY["content"][FORM],  # type: ignore[index]
    },
}


class ModelFile(Response):
    # Not `application/json`, which clients would parse and write anew, rounding numbers and breaking the checksum.
    media_type = "application/octet-stream"


@router.get(
    "/models/{id}/export",
    response_class=ModelFile,
    responses={200: {"content": {ModelFile.media_type: {"schema": FILE}}}},
)
def export_model(id: ModelId, service: CurrentService) -> Response:
    """The model as one file, without its dataset."""
    attachment = {"Content-Disposition": f'attachment; filename="{quote(id)}.latentia"'}
    return ModelFile(model_files.export(service.engine, id), headers=attachment)


@router.post("/models/import", status_code=201, response_model=Model, openapi_extra={"requestBody": IMPORT_BODY})
async def import_model(request: Request, service: CurrentService, response: Response) -> Record:
    """Send an exported file as the body, or as the multipart field `file`. The new model has no dataset."""
    file, _ = await read_file(request)
    record = await to_thread.run_sync(model_files.read, file, limiter=service.computations)
    await to_thread.run_sync(records.insert, service.engine, schema.models, record)
    response.headers["Location"] = f"/v1/models/{record['id']}"
    return record
