"""Keep the API and the workers running as child processes, and take them along on the way out."""

import logging
import os
import secrets
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from sqlalchemy import Engine
from sqlalchemy.exc import OperationalError

from latentia.store import workers
from latentia.store.settings import Settings
from worker.sweep import Sweep

TICK_SECONDS = 0.5
API_STOP_SECONDS = 5
Process = subprocess.Popen[bytes]
log = logging.getLogger(__name__)


class Supervisor:
    """Holds the listening socket itself, so that clients wait through a restart of the API instead of failing."""

    def __init__(self, settings: Settings, engine: Engine, listener: socket.socket | None) -> None:
        self.settings = settings
        self.engine = engine
        self.listener = listener
        self.sweep = Sweep(settings, engine)
        self.api: Process | None = None
        self.workers: dict[str, Process] = {}
        self.stopping = False

    def run(self) -> None:
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, self.request_stop)
        try:
            while not self.stopping:
                self.tend_api()
                try:
                    self.tend_workers()
                    self.sweep.run(list(self.workers))
                except OperationalError as error:
                    log.warning("The database does not answer: %s", error.orig)
                time.sleep(TICK_SECONDS)
        finally:
            self.stop()

    def request_stop(self, *_: object) -> None:
        self.stopping = True

    def tend_api(self) -> None:
        if self.listener is None or (self.api and self.api.poll() is None):
            return
        if self.api:
            log.warning("The API ended with status %s, and is being restarted.", self.api.returncode)
        fd = self.listener.fileno()
        self.api = self.spawn("supervised-api", str(fd), pass_fds=(fd,))

    def tend_workers(self) -> None:
        for name in self.sweep.stuck_workers() & self.workers.keys():
            log.warning("Worker %s did not stop when it was told to.", name)
            self.workers[name].kill()
        for name, process in list(self.workers.items()):
            if process.poll() is not None:
                log.warning("Worker %s ended with status %s, and is being replaced.", name, process.returncode)
                workers.retire(self.engine, name, lost=True)
                del self.workers[name]
        while len(self.workers) < self.settings.workers:
            name = secrets.token_hex(4)
            self.workers[name] = self.spawn("supervised-worker", name)

    def spawn(self, *arguments: str, pass_fds: tuple[int, ...] = ()) -> Process:
        # -P keeps a user's own app.py or worker.py from being imported in place of ours. In a session of its own,
        # the child is spared the terminal's Ctrl-C, and is stopped in order from here.
        command = [sys.executable, "-P", "-m", "app", *arguments, f"--data={self.settings.data}"]
        return subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=pass_fds, start_new_session=True)

    def stop(self) -> None:
        # A worker stores nothing before its final commit, so it can simply be killed.
        for process in self.workers.values():
            process.kill()
        if self.api:
            self.api.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.api.wait(API_STOP_SECONDS)
            self.api.kill()
            self.api.wait()
        for name, process in self.workers.items():
            process.wait()
            # Without the database, the leases run out instead.
            with suppress(OperationalError):
                workers.retire(self.engine, name, lost=False)


def exit_with_supervisor(last_words: Callable[[], None] = lambda: None) -> None:
    """For a child. Its standard input is a pipe that closes when the supervisor ends, even by `kill -9`."""

    def watch() -> None:
        # Not sys.stdin, whose lock would abort the interpreter at an ordinary exit.
        os.read(0, 1)
        try:
            last_words()
        finally:
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
