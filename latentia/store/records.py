"""What datasets, models and jobs have in common: they are found by id, listed and deleted."""

import secrets
import time
from collections.abc import Iterable
from functools import cache
from typing import Any

from sqlalchemy import Column, ColumnElement, Engine, Executable, Table, bindparam, delete, func, select
from sqlalchemy.exc import IntegrityError

from latentia.errors import NotFoundError
from latentia.store import schema, workspaces
from latentia.store.problems import ConflictError

Record = dict[str, Any]
BULKY_COLUMNS = {"content", "state", "arrays", "request", "attachment"}


def new(**fields: Any) -> Record:
    return {"id": secrets.token_hex(8), "created_at": time.time(), **fields}


def insert(engine: Engine, table: Table, record: Record) -> None:
    with engine.begin() as connection:
        connection.execute(table.insert(), record)


def fetch(engine: Engine, table: Table, id: str, columns: Iterable[str] = ()) -> Record:
    """The named columns of one record; by default, all but the bulky ones."""
    query, asked = finding(table, *columns), {"id": id, "workspace": workspaces.of(engine)}
    # PostgreSQL raises on a NUL in a parameter.
    if id.isprintable():
        with engine.connect() as connection:
            if row := connection.execute(query, asked).first():
                return row._asdict()
    raise NotFoundError(f"There is no {noun(table)} {id[:80]!r}. GET /v1/{table.name} lists those that exist.")


@cache
def finding(table: Table, *columns: str) -> Executable:
    """Built once, since that takes longer than running it."""
    chosen = [table.c[name] for name in columns] or light_columns(table)
    is_visible = (table.c.workspace == bindparam("workspace")) | (table.c.workspace == workspaces.SHARED)
    return select(*chosen).where(table.c.id == bindparam("id"), is_visible)


def page(engine: Engine, table: Table, offset: int, limit: int, *conditions: ColumnElement[bool]) -> Record:
    conditions += (table.c.workspace == workspaces.of(engine),)
    newest_first = select(*light_columns(table)).where(*conditions).order_by(table.c.created_at.desc(), table.c.id)
    with engine.connect() as connection:
        items = [row._asdict() for row in connection.execute(newest_first.offset(offset).limit(limit))]
        return {"items": items, "total": connection.scalar(select(func.count()).select_from(table).where(*conditions))}


def remove(engine: Engine, table: Table, id: str) -> None:
    if fetch(engine, table, id, ["workspace"])["workspace"] != workspaces.of(engine):
        raise ConflictError(f"The {noun(table)} {id} is an example that all workspaces share, and cannot be deleted.")
    try:
        with engine.begin() as connection:
            connection.execute(delete(table).where(table.c.id == id))
    except IntegrityError:
        raise ConflictError(f"The {noun(table)} {id} is in use. {' '.join(remedies(engine, table, id))}") from None


def remedies(engine: Engine, table: Table, id: str) -> list[str]:
    users = {"Wait for or cancel the jobs that need it": (schema.job_inputs.c.job, schema.job_inputs.c[noun(table)])}
    if table is schema.datasets:
        users["Delete the models that were fitted to it"] = (schema.models.c.id, schema.models.c.dataset)
    with engine.connect() as connection:
        return [
            f"{remedy}: {', '.join(ids)}."
            for remedy, (user, used) in users.items()
            if (ids := connection.scalars(select(user).where(used == id).limit(20)).all())
        ]


def light_columns(table: Table) -> list[Column[Any]]:
    return [column for column in table.c if column.name not in BULKY_COLUMNS]


def noun(table: Table) -> str:
    return table.name.removesuffix("s")
