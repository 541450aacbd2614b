"""A model as one file of JSON. Its first line names the format, and holds the hash of all that follows."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, FiniteFloat, ValidationError, field_validator
from sqlalchemy import Engine

from latentia.errors import InputError, LimitError
from latentia.families.specs import Spec, Strict
from latentia.store import models, records, schema
from latentia.store.database import to_json
from latentia.store.records import Record
from latentia.store.vetting import vetted

FORMAT = "latentia-model"
LONGEST_HEADER = 1000
# Parsed JSON takes many times the memory of its text. Arrays count as one value, in base64.
MAX_VALUES = 2_000_000
MAX_TEXT_BYTES = 50_000_000
MAX_ARRAYS = 100_000
MAX_DEPTH = 30
EXPORT_AGAIN = "Export the model again, and send that file unchanged."


class Header(BaseModel):
    format: Literal["latentia-model"]
    format_version: int
    sha256: str


class Provenance(BaseModel):
    model_config = ConfigDict(extra="allow")

    where: str | None = None
    scan_windows: dict[str, tuple[FiniteFloat, FiniteFloat]] = {}

    @field_validator("scan_windows")
    @classmethod
    def require_width(cls, windows: dict[str, tuple[float, float]]) -> dict[str, tuple[float, float]]:
        if any(low >= high for low, high in windows.values()):
            raise ValueError("A window is empty")
        return windows


class Content(Strict):
    spec: Spec
    provenance: Provenance
    state: str
    arrays: str


def export(engine: Engine, id: str) -> bytes:
    return write(records.fetch(engine, schema.models, id, ["format_version", *Content.model_fields]))


def write(record: Record) -> bytes:
    fields = {name: record[name] for name in Content.model_fields}
    body = to_json(fields | {"arrays": base64.b64encode(record["arrays"]).decode()}).encode()
    header = {"format": FORMAT, "format_version": record["format_version"], "sha256": sha256(body).hexdigest()}
    return to_json(header).encode().removesuffix(b"}") + b',"model":\n' + body + b"}\n"


def read(file: bytes) -> Record:
    """The record of a new model, which has no dataset."""
    header, body = opened(file)
    with refusing_faults():
        content = Content.model_validate_json(body)
        if len(body) - len(content.arrays) > MAX_TEXT_BYTES:
            raise LimitError(f"It holds more than {MAX_TEXT_BYTES:,} bytes beside its arrays.")
        arrays = base64.b64decode(content.arrays, validate=True)
        # Safetensors begins with the length of a JSON index, which has five strings for each array.
        if arrays.count(b'"', 8, 8 + int.from_bytes(arrays[:8], "little")) > 10 * MAX_ARRAYS:
            raise LimitError(f"It holds more than {MAX_ARRAYS:,} arrays.")
        stored = {"format_version": header.format_version, "state": content.state, "arrays": arrays}
        artifact = models.unpack_artifact(stored)
        provenance = content.provenance.model_dump(mode="json", exclude_unset=True)
        require_shallow([artifact.state, provenance], MAX_DEPTH)
        record = models.pack(vetted(content.spec, artifact))
        record["provenance"] = provenance | {"imported": {"sha256": header.sha256} | record["provenance"]}
        # Whatever the database would refuse is refused here.
        to_json(record | {"arrays": None})
    return record


def opened(file: bytes) -> tuple[Header, bytes]:
    """The checks that parse nothing large."""
    first_line = file[:LONGEST_HEADER].partition(b"\n")[0]
    try:
        header = Header.model_validate_json(first_line + b"null}")
    except ValidationError:
        raise InputError(
            "This is not a Latentia model file, or it has been reformatted. "
            "Send the very bytes that GET /v1/models/{id}/export gives."
        ) from None
    if header.format_version != models.FORMAT_VERSION:
        raise InputError(
            f"The file is in format {header.format_version}, and this version of Latentia reads format "
            f"{models.FORMAT_VERSION}. Upgrade Latentia."
        )
    body = file[len(first_line) + 1 :].rstrip().removesuffix(b"}")
    if sha256(body).hexdigest() != header.sha256:
        raise InputError(f"The file does not match its checksum: it was cut short, damaged or edited. {EXPORT_AGAIN}")
    # The state is text within the text, where an escape could hide a comma or a bracket.
    if sum(map(body.count, (b",", b"[", b"{", b"\\u002", b"\\u005", b"\\u007"))) > MAX_VALUES:
        raise LimitError(f"The file holds more than {MAX_VALUES:,} values beside its arrays. Fit a smaller model.")
    return header, body


def require_shallow(value: Any, depth: int) -> None:
    if isinstance(value, dict | list):
        if not depth:
            raise LimitError(f"It nests more than {MAX_DEPTH} deep.")
        for inner in value.values() if isinstance(value, dict) else value:
            require_shallow(inner, depth - 1)


@contextmanager
def refusing_faults() -> Iterator[None]:
    """The work within reads nothing but the file, so whatever goes wrong there is the file's fault."""
    try:
        yield
    except InputError as error:
        raise InputError(f"The model file cannot be used. {error}") from None
    except ValidationError as error:
        raise InputError(
            f"The model file has a field that this version of Latentia rejects. {models.first_fault(error)} "
            "If a later version wrote it, upgrade Latentia."
        ) from None
    except Exception as error:
        raise InputError(f"The model in the file does not run ({type(error).__name__}). {EXPORT_AGAIN}") from None
