"""A kombu transport on a pair of datagram sockets, which a supervisor's children inherit.

Idle workers sleep on one end, and the kernel gives each message to one of them. Nothing is polled or written to disk.
"""

import errno
import os
import select
import socket
from queue import Empty
from typing import Any

from kombu.transport import virtual
from kombu.utils import json

PREFIX = "embedded://localhost/"
TRANSPORT = f"{__name__}:Transport"
LONGEST_MESSAGE = 2**16


def create() -> str:
    """The URL of a new broker. It holds in this process, and in any child that is handed its `descriptors`."""
    ends = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
    for end in ends:
        end.setblocking(False)
    return PREFIX + ",".join(str(end.detach()) for end in ends)


def descriptors(url: str) -> tuple[int, ...]:
    """The end that is written to, and the end that is read. Any other broker has none."""
    return tuple(map(int, url.removeprefix(PREFIX).split(","))) if url.startswith(PREFIX) else ()


class Channel(virtual.Channel):
    def __init__(self, connection: virtual.Transport, **options: Any) -> None:
        super().__init__(connection, **options)
        self.sending, self.receiving = descriptors(PREFIX + connection.client.virtual_host)

    def _put(self, queue: str, message: Any, **_: Any) -> None:
        try:
            os.write(self.sending, json.dumps(message).encode())
        except OSError as error:
            # It is full of messages that say the same.
            if error.errno not in (errno.EAGAIN, errno.ENOBUFS):
                raise

    def _get_many(self, queues: list[str], timeout: float | None) -> None:
        select.select([self.receiving], [], [], timeout)
        try:
            message = os.read(self.receiving, LONGEST_MESSAGE)
        except BlockingIOError:
            raise Empty from None
        self.connection._deliver(json.loads(message), queues[0])


class Transport(virtual.Transport):
    Channel = Channel
    driver_type = driver_name = "embedded"
    # The channel waits by itself. A worker that lost a message to another must not sleep through the next.
    polling_interval = None
