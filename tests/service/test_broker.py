from contextlib import suppress

from latentia.store.settings import Settings
from worker import embedded_broker
from worker.broker import QUEUE, WAKE, create_celery, wake_worker


def received(celery):
    tasks = []
    with celery.connection() as connection, suppress(TimeoutError):
        queue = celery.amqp.queues[QUEUE]
        with connection.Consumer(queue, on_message=lambda message: tasks.append(message.headers["task"]), no_ack=True):
            while True:
                connection.drain_events(timeout=0)
    return tasks


def test_the_embedded_broker_gives_a_message_to_one_reader():
    settings = Settings(broker_url=embedded_broker.create())
    api, worker, other = (create_celery(settings) for _ in range(3))
    assert wake_worker(api)
    assert (received(worker), received(other)) == ([WAKE], [])


def test_messages_that_nobody_reads_hold_up_no_sender():
    celery = create_celery(Settings(broker_url=None))
    assert all(wake_worker(celery) for _ in range(400))
    assert set(received(celery)) == {WAKE}
