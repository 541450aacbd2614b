"""A container's health check: `python -m worker.health` succeeds if a worker of this host is alive."""

import socket
import sys

from latentia.store import database, schema, workers
from latentia.store.settings import Settings

if __name__ == "__main__":
    settings = Settings()
    is_here = schema.workers.c.host == socket.gethostname()
    sys.exit(0 if workers.count_alive(database.connect(settings), settings.lease_seconds, is_here) else 1)
