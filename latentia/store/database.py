"""Connecting and migrating: all that differs between SQLite and PostgreSQL."""

import sqlite3
from pathlib import Path
from typing import Any

import orjson
from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import URL, ColumnElement, Double, Engine, create_engine, event, literal_column, make_url
from sqlalchemy.exc import DBAPIError, OperationalError

from latentia.store.problems import SetupError
from latentia.store.settings import Settings

MIGRATIONS = Path(__file__).parent / "migrations"
SQLITE_BUSY_SECONDS = 60
MIGRATION_LOCK = {"sqlite": "BEGIN IMMEDIATE", "postgresql": "SELECT pg_advisory_xact_lock(hashtext('latentia'))"}
CLOCK = {
    "sqlite": "((julianday('now') - 2440587.5) * 86400)",
    "postgresql": "date_part('epoch', clock_timestamp())",
}


def connect(settings: Settings) -> Engine:
    if settings.database_url:
        url = make_url(settings.database_url)
    else:
        url = URL.create("sqlite", database=str(settings.private_file("latentia.db")))
    if url.get_backend_name() not in CLOCK:
        raise SetupError("LATENTIA_DATABASE_URL must start with postgresql:// or sqlite://.")
    # Parameters are hidden because errors are logged, and they hold patients' rows.
    options: dict[str, Any] = {"json_serializer": to_json, "json_deserializer": orjson.loads, "hide_parameters": True}
    if url.get_backend_name() == "postgresql":
        return create_engine(url, pool_pre_ping=True, connect_args={"connect_timeout": 5}, **options)
    # The driver begins a transaction at its first write, never at a read. So none has to upgrade its lock,
    # which SQLite refuses at once, whatever the timeout.
    engine = create_engine(url, connect_args={"timeout": SQLITE_BUSY_SECONDS}, **options)
    event.listen(engine, "connect", configure_sqlite)
    return engine


def configure_sqlite(connection: sqlite3.Connection, record: object) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
    # Older releases can corrupt a write-ahead log that has several writers.
    connection.execute(f"PRAGMA journal_mode = {'WAL' if sqlite3.sqlite_version_info >= (3, 51, 3) else 'DELETE'}")


def limit_silence(engine: Engine, seconds: float) -> None:
    """PostgreSQL then takes its locks from a process that falls silent in a transaction, as on a lost machine."""

    def configure(connection: Any, record: object) -> None:
        connection.execute(f"SET idle_in_transaction_session_timeout = {round(1000 * seconds)}")
        connection.commit()

    if engine.dialect.name == "postgresql":
        event.listen(engine, "connect", configure)
        engine.dispose()


def is_outage(error: object) -> bool:
    """Whether the database is down, busy or full, as against a fault of the statement."""
    return isinstance(error, OperationalError) or (isinstance(error, DBAPIError) and error.connection_invalidated)


def answers(engine: Engine) -> bool:
    try:
        with engine.connect() as connection:
            return bool(connection.exec_driver_sql("SELECT 1").scalar())
    except DBAPIError:
        return False


def to_json(value: Any) -> str:
    """Strict JSON: NaN and the infinities become null."""
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode()


def now(engine: Engine) -> ColumnElement[float]:
    """The database's clock, so that leases do not depend on hosts agreeing about the time."""
    return literal_column(CLOCK[engine.dialect.name], Double[float]())


def migrate(engine: Engine) -> None:
    with engine.begin() as connection:
        connection.exec_driver_sql(MIGRATION_LOCK[engine.dialect.name])
        current = MigrationContext.configure(connection).get_current_revision()
        known = {script.revision for script in ScriptDirectory(MIGRATIONS).walk_revisions()}
        if current is not None and current not in known:
            raise SetupError("A newer version of Latentia has migrated this database. Upgrade Latentia.")
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "latentia.store:migrations")
        command.upgrade(config, "head")


def require_migrated(engine: Engine) -> None:
    with engine.connect() as connection:
        current = MigrationContext.configure(connection).get_current_revision()
    if current != ScriptDirectory(MIGRATIONS).get_current_head():
        raise SetupError("The database does not match this version of Latentia. Run `latentia migrate`.")
