"""What a request with an idempotency key made, written in the transaction that stores it."""

import time
from typing import Any

from sqlalchemy import ColumnElement, Connection, CursorResult, Engine, Insert, delete, event, select

from latentia.store import workspaces
from latentia.store.records import Record
from latentia.store.schema import datasets, jobs, models, receipts


def find(engine: Engine, key: str) -> Record | None:
    with engine.connect() as connection:
        row = connection.execute(select(receipts).where(is_named(engine, key))).first()
    return row._asdict() if row else None


def issuing(engine: Engine, key: str, fingerprint: str) -> Engine:
    """An engine for one request. If the key has a receipt already, storing fails with an `IntegrityError`."""
    own = engine.execution_options()
    receipt = {"workspace": workspaces.of(engine), "key": key, "fingerprint": fingerprint, "created_at": time.time()}
    made: list[str] = []

    @event.listens_for(own, "after_execute", named=True)
    def issue(conn: Connection, clauseelement: object, result: CursorResult[Any], **_: Any) -> None:
        if isinstance(clauseelement, Insert) and clauseelement.table in (datasets, models, jobs):
            # The last record is the result: a fit stores its inline rows before its job.
            conn.execute(delete(receipts).where(is_named(engine, key), receipts.c.record.in_(made)))
            made.extend(result.inserted_primary_key or ())
            conn.execute(receipts.insert(), receipt | {"resource": clauseelement.table.name, "record": made[-1]})

    return own


def is_named(engine: Engine, key: str) -> ColumnElement[bool]:
    return (receipts.c.workspace == workspaces.of(engine)) & (receipts.c.key == key)
