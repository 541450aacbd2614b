"""Models to records and back. An artifact is JSON and safetensors, so that loading one runs no code."""

import json
import platform
import threading
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.metadata import version
from typing import Any

import numpy as np
import safetensors.numpy
from pydantic import TypeAdapter, ValidationError
from sqlalchemy import Engine

from latentia.caches import SizedCache
from latentia.errors import InputError
from latentia.families import FAMILIES, family
from latentia.families.base import Artifact, Model
from latentia.families.specs import Spec
from latentia.store import records, schema
from latentia.store.database import to_json
from latentia.store.problems import ConflictError
from latentia.store.records import Record
from latentia.tables.scans import Window

FORMAT_VERSION = 1
LOADED_MODELS = 64
LOADED_BYTES = 10**9
SPEC: TypeAdapter[Spec] = TypeAdapter(Spec)
# Each is otherwise imported when it is first used.
LATE_MODULES = ("latentia.checks.clustering", "latentia.checks.predictive", "latentia.checks.synthetic", "optuna")
IMPORTING = threading.Lock()


@dataclass(frozen=True)
class StoredModel:
    """A model, and the dataset and filter that it was fitted with, if it was."""

    model: Model
    dataset: str | None
    where: str | None
    windows: dict[str, Window]  # of the scans that it was fitted to
    size: int  # in bytes, as stored


@cache
def model_class(name: str) -> type[Model]:
    if name != "nlme":
        with IMPORTING:
            load_torch_families()
    return family(name)


@cache
def load_torch_families() -> None:
    """All at once, since threads that import one large library by different doors can each get half a module."""
    for module in LATE_MODULES:
        import_module(module)
    for name in sorted(FAMILIES.keys() - {"nlme"}):
        family(name).warm_up()


@cache
def software_versions() -> dict[str, str]:
    packages = ("latentia", "casadi", "llvmlite", "numba", "numpy", "pandas", "scipy", "torch")
    return {"python": platform.python_version()} | {package: version(package) for package in packages}


def define(spec: Spec, values: dict[str, float]) -> Record:
    """Pack a model at given values."""
    chosen = model_class(spec.family)
    if not hasattr(chosen, "define"):
        raise InputError(f"A {spec.family} model has no values until it is fitted. Use POST /v1/fit.")
    return pack(chosen.define(spec, values))


def pack(model: Model, dataset: str | None = None, **provenance: Any) -> Record:
    return records.new(
        family=model.spec.family,
        dataset=dataset,
        spec=model.spec.model_dump(mode="json"),
        summary=model.summary,
        columns=model.columns,
        verbs=model.verbs,
        provenance=provenance | {"software": software_versions()},
        **pack_artifact(model.to_artifact()),
    )


def to_bytes(record: Record) -> bytes:
    """A packed model, for a part to hand over. JSON holds no NUL, which can therefore end it."""
    return to_json(record | {"arrays": None}).encode() + b"\0" + record["arrays"]


def from_bytes(content: bytes) -> Record:
    fields, _, arrays = content.partition(b"\0")
    return json.loads(fields) | {"arrays": arrays} | records.new()


def pack_artifact(artifact: Artifact) -> Record:
    return {
        "format_version": FORMAT_VERSION,
        "state": exact_json(artifact.state),
        "arrays": safetensors.numpy.save({name: np.asarray(a, order="C") for name, a in artifact.arrays.items()}),
    }


def exact_json(value: Any) -> str:
    """Python's own dialect of JSON, in which an infinite bound or a NaN comes back as it went in."""
    return json.dumps(value, default=lambda number: number.tolist())


def unpack_artifact(record: Record) -> Artifact:
    if record["format_version"] != FORMAT_VERSION:
        raise ConflictError(
            f"The model is stored in format {record['format_version']}, and this version of Latentia reads format "
            f"{FORMAT_VERSION}. Upgrade Latentia."
        )
    return Artifact(json.loads(record["state"]), safetensors.numpy.load(record["arrays"]))


LOADED: SizedCache[StoredModel] = SizedCache(LOADED_MODELS, LOADED_BYTES, lambda stored: stored.size)


def load(engine: Engine, id: str) -> StoredModel:
    # Asked every time, because the model may be another workspace's, or another process may have deleted it.
    found = records.fetch(engine, schema.models, id, ["id", "workspace", "created_at"])
    return LOADED.get(
        tuple(found.values()), lambda: unpack(records.fetch(engine, schema.models, id, schema.models.c.keys()))
    )


def unpack(record: Record) -> StoredModel:
    artifact = unpack_artifact(record)
    try:
        spec = SPEC.validate_python(record["spec"])
    except ValidationError as error:
        raise ConflictError(
            f"Model {record['id']} was stored with a spec that this version of Latentia rejects. {first_fault(error)} "
            "Fit it again, or use the version in its `provenance`."
        ) from None
    model, provenance = model_class(spec.family).from_artifact(spec, artifact), record["provenance"]
    size = len(record["state"]) + len(record["arrays"])
    return StoredModel(model, record["dataset"], provenance.get("where"), provenance.get("scan_windows", {}), size)


def first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    place = ".".join(map(str, fault["loc"]))[:100]
    return f"`{place}`: {fault['msg'][:200]}." if place else f"{fault['msg'][:200]}."
