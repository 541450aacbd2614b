"""The dataset and the model that let the examples of the OpenAPI page run as they stand."""

from contextlib import suppress
from typing import Any

from fastapi.openapi.models import Example
from sqlalchemy import Engine
from sqlalchemy.exc import IntegrityError

from latentia.store import datasets, models, records, schema
from worker.warmup import EXAMPLES

ID = "example"
TABLE = (EXAMPLES / "theophylline.csv").read_text()
SPEC = {"family": "nlme", "code": (EXAMPLES / "theophylline.model").read_text()}


def example(value: Any) -> dict[str, Example]:
    return {"theophylline": Example(value=value)}


def install(engine: Engine) -> None:
    made = {
        schema.datasets: datasets.pack_file(TABLE.encode(), "theophylline"),
        schema.models: models.define(models.SPEC.validate_python(SPEC), {}),
    }
    for table, record in made.items():
        # After the first start they are there already.
        with suppress(IntegrityError):
            records.insert(engine, table, record | {"id": ID})
