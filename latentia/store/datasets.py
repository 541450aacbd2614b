"""Tables to records and back."""

from hashlib import sha256

import pandas as pd
from sqlalchemy import Engine

from latentia.errors import LimitError
from latentia.store import records, schema
from latentia.store.records import Record
from latentia.tables.events import describe_events
from latentia.tables.reading import read_table
from latentia.tables.writing import from_stored, to_stored

# PostgreSQL sends bytes as hexadecimal text, in messages of 1 GiB at most.
MAX_STORED_BYTES = 500 * 10**6


def pack(frame: pd.DataFrame, name: str | None, notes: list[str]) -> Record:
    content = to_stored(frame)
    if len(content) > MAX_STORED_BYTES:
        raise LimitError(
            f"The table takes {len(content):,} bytes, and a dataset holds {MAX_STORED_BYTES:,}. Split it into parts."
        )
    return records.new(
        name=name,
        row_count=len(frame),
        columns=list(frame.columns),
        notes=notes,
        sha256=sha256(content).hexdigest(),
        content=content,
    )


def pack_file(content: bytes, name: str | None) -> Record:
    """The hash is the file's own, so that its owner can check it with `sha256sum`."""
    table = read_table(content)
    return pack(table.frame, name, table.notes + describe_events(table.frame)) | {"sha256": sha256(content).hexdigest()}


def load(engine: Engine, id: str) -> pd.DataFrame:
    return from_stored(records.fetch(engine, schema.datasets, id, ["content"])["content"])
