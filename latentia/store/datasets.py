"""Tables to records and back."""

from dataclasses import asdict, dataclass, field
from hashlib import sha256

import pandas as pd
from sqlalchemy import Engine, exists, select

from latentia.caches import SizedCache
from latentia.errors import LimitError
from latentia.store import records, schema
from latentia.store.records import Record
from latentia.tables.events import describe_events
from latentia.tables.pictures import is_picture_column
from latentia.tables.reading import read_table
from latentia.tables.writing import from_stored, to_stored

# PostgreSQL sends bytes as hexadecimal text, in messages of 1 GiB at most.
MAX_STORED_BYTES = 500 * 10**6
LOADED = SizedCache[tuple[pd.DataFrame, int]](16, 200 * 10**6, lambda entry: entry[1], keeps_latest=False)


@dataclass(frozen=True)
class Origin:
    """What is known of a table that Latentia made."""

    rows_of: str | None = None  # the dataset whose rows the column `row` counts
    embeds: dict[str, list[str]] = field(default_factory=dict)  # the columns that each coordinate was computed from


def pack(frame: pd.DataFrame, name: str | None, notes: list[str], origin: Origin | None = None) -> Record:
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
        is_plain=False,
        origin=asdict(origin or Origin()),
        content=content,
    )


def pack_file(content: bytes, name: str | None) -> Record:
    """The hash is the file's own, so that its owner can check it with `sha256sum`."""
    table = read_table(content)
    has_pictures = any(is_picture_column(cells) for _, cells in table.frame.items())
    events = [] if has_pictures else describe_events(table.frame)
    is_plain = not events and "DV" not in map(str.upper, table.frame.columns)
    return pack(table.frame, name, table.notes + events) | {"sha256": sha256(content).hexdigest(), "is_plain": is_plain}


def load(engine: Engine, id: str) -> pd.DataFrame:
    def read() -> pd.DataFrame:
        return from_stored(records.fetch(engine, schema.datasets, id, ["content"])["content"])

    # Asked every time, because the dataset may be another workspace's, or another process may have deleted it.
    found = records.fetch(engine, schema.datasets, id, ["workspace", "sha256", "created_at"])
    # pandas copies on write, so nothing that the caller does reaches the cache.
    return LOADED.get((id, *found.values()), lambda: (frame := read(), size_of(frame)))[0].copy(deep=False)


def size_of(frame: pd.DataFrame) -> int:
    return int(frame.memory_usage(deep=True).sum())


def origin_of(engine: Engine, id: str) -> Origin:
    return Origin(**records.fetch(engine, schema.datasets, id, ["origin"])["origin"])


def sha256_of(engine: Engine, id: str) -> str:
    return records.fetch(engine, schema.datasets, id, ["sha256"])["sha256"]


def any_plain(engine: Engine) -> bool:
    with engine.connect() as connection:
        return bool(connection.scalar(select(exists().where(schema.datasets.c.is_plain))))
