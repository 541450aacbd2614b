"""Models to records and back. An artifact is JSON and safetensors, so that loading one runs no code."""

import json
import platform
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.metadata import version
from typing import Any

import numpy as np
import safetensors.numpy
from pydantic import TypeAdapter
from sqlalchemy import Engine

from latentia.errors import InputError
from latentia.families import family
from latentia.families.base import Artifact, Model
from latentia.families.specs import Spec
from latentia.store import records, schema
from latentia.store.problems import ConflictError
from latentia.store.records import Record

FORMAT_VERSION = 1
LOADED_MODELS = 64
SPEC: TypeAdapter[Spec] = TypeAdapter(Spec)


@dataclass(frozen=True)
class StoredModel:
    """A model, and the dataset and filter that it was fitted with, if it was."""

    model: Model
    dataset: str | None
    where: str | None


@cache
def software_versions() -> dict[str, str]:
    packages = ("latentia", "casadi", "llvmlite", "numba", "numpy", "pandas", "scipy", "torch")
    return {"python": platform.python_version()} | {package: version(package) for package in packages}


def define(spec: Spec, values: dict[str, float]) -> Record:
    """Pack a model at given values."""
    model_class = family(spec.family)
    if not hasattr(model_class, "define"):
        raise InputError(f"A {spec.family} model has no values until it is fitted. Use POST /v1/fit.")
    return pack(model_class.define(spec, values))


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


def pack_artifact(artifact: Artifact) -> Record:
    return {
        "format_version": FORMAT_VERSION,
        # Python's own dialect of JSON, in which an infinite bound or a NaN comes back as it went in.
        "state": json.dumps(artifact.state, default=lambda number: number.tolist()),
        "arrays": safetensors.numpy.save({name: np.asarray(a, order="C") for name, a in artifact.arrays.items()}),
    }


def unpack_artifact(record: Record) -> Artifact:
    if record["format_version"] != FORMAT_VERSION:
        raise ConflictError(
            f"The model is stored in format {record['format_version']}, and this version of Latentia reads format "
            f"{FORMAT_VERSION}. Upgrade Latentia."
        )
    return Artifact(json.loads(record["state"]), safetensors.numpy.load(record["arrays"]))


def load(engine: Engine, id: str) -> StoredModel:
    # Asked every time, because another process may have deleted the model.
    records.fetch(engine, schema.models, id, ["id"])
    return load_cached(engine, id)


@lru_cache(LOADED_MODELS)
def load_cached(engine: Engine, id: str) -> StoredModel:
    record = records.fetch(engine, schema.models, id, schema.models.c.keys())
    artifact = unpack_artifact(record)
    model = family(record["family"]).from_artifact(SPEC.validate_python(record["spec"]), artifact)
    return StoredModel(model, record["dataset"], record["provenance"].get("where"))
