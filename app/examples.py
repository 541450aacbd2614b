"""The datasets and the models that let the examples of the OpenAPI page run as they stand."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from fastapi.openapi.models import Example
from sqlalchemy import Engine, Table
from sqlalchemy.exc import IntegrityError

from latentia.errors import NotFoundError
from latentia.runtime import Runtime
from latentia.store import datasets, models, records, schema, workspaces
from latentia.store.records import Record
from worker.kinds.fit import fitted
from worker.warmup import EXAMPLES

ID = "example"
FITTED = "example-fit"
RIVAL = "example-rival"
PEOPLE = "example-people"
NETWORK = "example-network"
TABLE = (EXAMPLES / "theophylline.csv").read_text()
SPEC = {"family": "nlme", "code": (EXAMPLES / "theophylline.model").read_text()}
RIVAL_SPEC = SPEC | {"code": "param slope = 0.1 positive\n" + SPEC["code"].replace("sd=sigma", "sd=sigma + slope * cp")}
FITTED_PEOPLE, HELD_OUT_PEOPLE = "ID <= 150", "ID > 150"
NETWORK_CODE = "covariate WT\nnetwork effect(1 -> 4 -> 1)\n" + SPEC["code"].replace("(eta_v)", "(eta_v + effect(WT))")
# Each is fitted when a path first names it. Few want them, and at the start everyone would wait, for torch too.
LATE_MODELS: dict[str, tuple[str, dict[str, Any], str | None]] = {
    PEOPLE: (PEOPLE, {"family": "ppca"}, FITTED_PEOPLE),
    NETWORK: (ID, SPEC | {"code": NETWORK_CODE, "method": "focei"}, None),
}


def example(value: Any) -> dict[str, Example]:
    return {"example": Example(value=value)}


def made_up_people() -> pd.DataFrame:
    count, rng = 200, np.random.default_rng(0)
    size, age = rng.standard_normal((2, count))
    noise = rng.standard_normal((3, count))
    measures = {
        "AGE": 55 + 12 * age,
        "HEIGHT": 170 + 8 * size + 4 * noise[0],
        "WEIGHT": 75 + 10 * size + 6 * noise[1],
        "CRCL": 95 + 9 * size - 14 * age + 10 * noise[2],
    }
    people = pd.DataFrame(measures, index=pd.RangeIndex(1, count + 1)).round(1)
    people.insert(0, "ID", people.index.astype("str"))
    return people


def install(engine: Engine) -> None:
    ensure(engine, schema.datasets, ID, lambda: datasets.pack_file(TABLE.encode(), "theophylline"))
    ensure(engine, schema.datasets, PEOPLE, lambda: datasets.pack(made_up_people(), "made-up people", []))
    ensure(engine, schema.models, ID, lambda: models.define(models.SPEC.validate_python(SPEC), {}))
    ensure(engine, schema.models, FITTED, lambda: fit(engine, ID, SPEC))
    ensure(engine, schema.models, RIVAL, lambda: fit(engine, ID, RIVAL_SPEC))


def install_late_model(engine: Engine, id: str) -> None:
    ensure(engine, schema.models, id, lambda: fit(engine, *LATE_MODELS[id]))


def fit(engine: Engine, dataset: str, spec: dict[str, Any], where: str | None = None) -> Record:
    queued = {"dataset": dataset, "model": spec, "where": where, "seed": 1}
    return fitted(engine, queued, models.SPEC.validate_python(spec), Runtime())


def ensure(engine: Engine, table: Table, id: str, make: Callable[[], Record]) -> None:
    try:
        records.fetch(engine, table, id, ["id"])
    except NotFoundError:
        # Another API may be making it too.
        with suppress(IntegrityError):
            records.insert(workspaces.scoped(engine, workspaces.SHARED), table, make() | {"id": id})
