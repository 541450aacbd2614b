"""What each command starts. The supervising process stays small: only its children load the numerical libraries."""

import logging
import resource
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError
from sqlalchemy import Engine
from sqlalchemy.exc import ArgumentError, OperationalError

from app.supervisor import Supervisor, exit_with_supervisor
from latentia.store import database, workers
from latentia.store.problems import SetupError
from latentia.store.settings import Settings
from worker.devices import require_device
from worker.watchdog import volunteer_for_the_kernel

log = logging.getLogger(__name__)


def read_settings(data: Path) -> Settings:
    try:
        return Settings(data=data)
    except ValidationError as error:
        faults = (f"LATENTIA_{str(fault['loc'][0]).upper()}: {fault['msg']}." for fault in error.errors())
        raise SetupError(" ".join(faults)) from None


def serve(settings: Settings, host: str, port: int) -> None:
    require_device(settings.device)
    listener = listen(host, port)
    engine = migrate(settings)
    settings.ensure_key()
    Supervisor(settings, engine, listener).run()


def api(settings: Settings, host: str, port: int) -> None:
    from app.server import run_api

    listener = listen(host, port)
    engine = open_migrated(settings)
    settings.ensure_key()
    run_api(settings, engine, listener)


def worker(settings: Settings) -> None:
    require_device(settings.device)
    Supervisor(settings, open_migrated(settings), listener=None).run()


def migrate(settings: Settings) -> Engine:
    with explaining_storage_faults():
        engine = database.connect(settings)
        database.migrate(engine)
    return engine


def supervised_api(settings: Settings, listener_fd: int) -> None:
    exit_with_supervisor()
    from app.server import run_api

    run_api(settings, database.connect(settings), socket.socket(fileno=listener_fd), offers_link=True)


def supervised_worker(settings: Settings, name: str) -> None:
    engine = database.connect(settings)
    database.limit_silence(engine, settings.lease_seconds)
    exit_with_supervisor(lambda: workers.retire(engine, name, lost=False))
    volunteer_for_the_kernel()
    # A core file would hold patients' data.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    from worker.runner import run_worker

    run_worker(settings, engine, name)


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise SetupError(
            f"Cannot listen on port {port} of {host}: {error.strerror}. Stop what holds it, or pick another --port."
        ) from None
    log.info("Warming up. The first start compiles the solver, and takes longest.")
    return listener


def open_migrated(settings: Settings) -> Engine:
    with explaining_storage_faults():
        engine = database.connect(settings)
        database.require_migrated(engine)
    return engine


@contextmanager
def explaining_storage_faults() -> Iterator[None]:
    try:
        yield
    except ArgumentError:
        raise SetupError("LATENTIA_DATABASE_URL must look like postgresql://user:password@host/name.") from None
    except OperationalError as error:
        raise SetupError(f"Cannot open the database: {error.orig}") from None
    except OSError as error:
        raise SetupError(f"Cannot use the data folder: {error}. Name another with --data.") from None
