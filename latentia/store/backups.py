"""Copies of a SQLite database. PostgreSQL has tools of its own."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

from sqlalchemy import URL, make_url, select

from latentia.store import database, schema, workers
from latentia.store.problems import SetupError
from latentia.store.settings import Settings


def back_up(settings: Settings, target: Path) -> None:
    source = database_file(settings, "pg_dump")
    if not source.is_file():
        raise SetupError(f"There is no database at {source}. Name the service's folder with --data.")
    if target.exists():
        raise SetupError(f"{target} exists, and is left as it is. Name a new file.")
    with drafted(target) as draft:
        copy(source, draft)


def restore(settings: Settings, source: Path) -> None:
    target = database_file(settings, "pg_restore")
    # SQLite would apply a stray journal to the restored file.
    if any(Path(f"{target}{suffix}").exists() for suffix in ("", "-wal", "-journal")):
        raise SetupError(f"{target.parent} holds a database, which is left as it is. Name a new folder with --data.")
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with drafted(target) as draft:
        copy(source, draft)
        bring_up_to_date(draft)


def database_file(settings: Settings, tool: str) -> Path:
    if not settings.database_url:
        return settings.data / "latentia.db"
    if not settings.database_url.startswith("sqlite"):
        raise SetupError(f"LATENTIA_DATABASE_URL names a database server. Use {tool}, as docs/storage.md shows.")
    return Path(make_url(settings.database_url).database or "")


@contextmanager
def drafted(target: Path) -> Iterator[Path]:
    """A file for its owner alone, which takes its name only once it is whole."""
    with NamedTemporaryFile(dir=target.parent, prefix=f".{target.name}.", delete=False) as file:
        draft = Path(file.name)
        try:
            yield draft
            os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def copy(source: Path, target: Path) -> None:
    """One consistent state, without the free pages in which deleted rows linger."""
    with closing(
        sqlite3.connect(f"{source.resolve().as_uri()}?mode=ro", database.SQLITE_BUSY_SECONDS, uri=True)
    ) as old:
        old.execute("SELECT version_num FROM alembic_version")
        old.execute("VACUUM INTO ?", [str(target)])


def bring_up_to_date(file: Path) -> None:
    engine = database.connect(Settings(database_url=str(URL.create("sqlite", database=str(file)))))
    try:
        database.migrate(engine)
        with engine.connect() as connection:
            names = connection.scalars(select(schema.workers.c.name)).all()
        # They are not of the new service, whose own workers can then take their jobs at once.
        for name in names:
            workers.retire(engine, name, lost=False)
    finally:
        engine.dispose()
