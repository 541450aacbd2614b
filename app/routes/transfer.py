"""A model to one file, and back."""

from urllib.parse import quote

from fastapi import Request, Response

from app import examples
from app.access import guarded_router
from app.routes.creating import FILE, create, read_file, takes_a_file
from app.routes.models import Model, ModelId
from app.service import CurrentService
from latentia.store import model_files, models, schema
from latentia.store.records import Record

router = guarded_router("models")

EXAMPLE = model_files.write(models.define(models.SPEC.validate_python(examples.SPEC), {})).decode()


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


@router.post("/models/import", status_code=201, response_model=Model, openapi_extra=takes_a_file("text/plain", EXAMPLE))
async def import_model(request: Request, service: CurrentService, response: Response) -> Record:
    """Send an exported file as the body, or as the multipart field `file`. The new model has no dataset."""
    file, _ = await read_file(request)
    return await create(service, schema.models, lambda: model_files.read(file), response)
