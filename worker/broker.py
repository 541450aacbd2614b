"""The Celery application. Its one message carries nothing: it wakes a worker, which then asks the database."""

import logging

from celery import Celery
from kombu.exceptions import OperationalError

from latentia.store.settings import Settings
from worker import embedded_broker

WAKE = "latentia.wake"
QUEUE = "latentia"
log = logging.getLogger(__name__)


def broker_url(settings: Settings) -> str:
    return settings.broker_url or embedded_broker.create()


def create_celery(settings: Settings) -> Celery:
    celery, url = Celery("latentia"), broker_url(settings)
    celery.conf.update(
        broker_url=url,
        broker_transport=embedded_broker.TRANSPORT if embedded_broker.descriptors(url) else None,
        broker_transport_options={"max_retries": 0, "socket_connect_timeout": 2, "socket_timeout": 5},
        task_default_queue=QUEUE,
        task_ignore_result=True,
        task_publish_retry=False,
        worker_enable_remote_control=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
    )
    return celery


def wake_worker(celery: Celery) -> bool:
    try:
        celery.send_task(WAKE, ignore_result=True)
    except OperationalError as error:
        # The job is safe in the database, and the sweep will call again.
        log.warning("The broker cannot be reached: %s", error)
        return False
    return True
