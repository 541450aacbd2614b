"""The Celery application. Its one message carries nothing: it wakes a worker, which then asks the database."""

import json
import logging
import sqlite3
from functools import cached_property
from queue import Empty
from typing import Any

from celery import Celery
from kombu.exceptions import OperationalError
from kombu.transport import sqlalchemy as sql_transport
from sqlalchemy import URL, Engine, create_engine

from latentia.store.settings import Settings

WAKE = "latentia.wake"
QUEUE = "latentia"
log = logging.getLogger(__name__)


class EmbeddedChannel(sql_transport.Channel):
    @property
    def path(self) -> str:
        return self.connection.client.transport_options["path"]

    @cached_property
    def reader(self) -> sqlite3.Connection:
        return sqlite3.connect(self.path, isolation_level=None)

    def _engine_from_config(self) -> Engine:
        return create_engine(URL.create("sqlite", database=self.path))

    def _get(self, queue: str) -> Any:
        # kombu's own takes the write lock at every poll, through the ORM, and keeps delivered rows for ever.
        first = "SELECT min(m.id) FROM kombu_message m JOIN kombu_queue q ON q.id = m.queue_id WHERE q.name = ?"
        [(id,)] = self.reader.execute(first, [queue]).fetchall()
        if id is not None:
            take = "DELETE FROM kombu_message WHERE id = ? RETURNING payload"
            if taken := self.reader.execute(take, [id]).fetchall():
                return json.loads(taken[0][0])
        raise Empty


class EmbeddedTransport(sql_transport.Transport):
    """kombu's SQLAlchemy transport on a SQLite file, made cheap enough to poll often."""

    Channel = EmbeddedChannel
    polling_interval = 0.01
    connection_errors = (*sql_transport.Transport.connection_errors, sqlite3.OperationalError)


def create_celery(settings: Settings) -> Celery:
    celery = Celery("latentia")
    celery.conf.update(
        task_default_queue=QUEUE,
        task_ignore_result=True,
        task_publish_retry=False,
        worker_enable_remote_control=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
    )
    if settings.broker_url:
        options = {"max_retries": 0, "socket_connect_timeout": 2, "socket_timeout": 5}
        celery.conf.update(broker_url=settings.broker_url, broker_transport_options=options)
    else:
        path = settings.private_file("broker.db")
        celery.conf.update(
            broker_url=path.as_uri(),
            broker_transport=f"{__name__}:EmbeddedTransport",
            broker_transport_options={"path": str(path)},
        )
    return celery


def declare_queue(celery: Celery) -> None:
    """Done once before the processes start, which would otherwise race to create the embedded broker's tables."""
    with celery.connection_for_write() as connection:
        connection.default_channel.queue_declare(QUEUE)


def wake_worker(celery: Celery) -> bool:
    try:
        celery.send_task(WAKE, ignore_result=True)
    except OperationalError as error:
        # The job is safe in the database, and the sweep will call again.
        log.warning("The broker cannot be reached: %s", error)
        return False
    return True
