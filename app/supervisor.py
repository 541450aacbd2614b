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
from sqlalchemy.exc import DBAPIError

from latentia.store import database, workers
from latentia.store.settings import Settings
from worker import embedded_broker
from worker.broker import broker_url
from worker.sweep import Doing, Sweep
from worker.watchdog import Watchdog

TICK_SECONDS = 0.25
WATCH_SECONDS = 0.05
API_STOP_SECONDS = 5
# An API that ends sooner is taken to have failed to start.
API_START_SECONDS = 60
LONGEST_PAUSE_SECONDS = 60
SPARE_IDLE_SECONDS = 5
LAST_WORDS_SECONDS = 2
Process = subprocess.Popen[bytes]
log = logging.getLogger(__name__)


class Backoff:
    """The pause before a restart, which doubles while starts keep failing."""

    def __init__(self) -> None:
        self.pause = self.until = 0.0

    def note_end(self, *, had_started: bool) -> None:
        if had_started:
            self.pause = 0.0
        self.until = time.monotonic() + self.pause
        if not had_started:
            self.pause = min(max(2 * self.pause, 1), LONGEST_PAUSE_SECONDS)

    def has_passed(self) -> bool:
        return time.monotonic() >= self.until


class Supervisor:
    """Holds the listening socket itself, so that clients wait through a restart of the API instead of failing."""

    def __init__(self, settings: Settings, engine: Engine, listener: socket.socket | None) -> None:
        self.broker_url = broker_url(settings)
        self.settings = settings.model_copy(update={"broker_url": self.broker_url})
        self.engine = engine
        self.listener = listener
        self.sweep = Sweep(self.settings, engine)
        self.team = secrets.token_hex(4)
        self.api: Process | None = None
        self.workers: dict[str, Process] = {}
        # Workers that were killed on purpose, each with the error for its job, or None if the job is not to blame.
        self.dismissed: dict[str, Exception | None] = {}
        self.api_backoff, self.worker_backoff = Backoff(), Backoff()
        self.api_started_at = self.spare_needed_at = time.monotonic()
        self.stopping = self.is_cut_off = False

    def run(self) -> None:
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, self.request_stop)
        database.limit_silence(self.engine, self.settings.lease_seconds)
        threading.Thread(target=self.watch, daemon=True).start()
        try:
            while not self.stopping:
                self.tend_api()
                try:
                    self.tend_workers()
                    self.is_cut_off = False
                except DBAPIError as error:
                    if not self.is_cut_off:
                        log.warning("The database is down, busy or full: %s", error.orig)
                    self.is_cut_off = True
                    self.sweep.note_outage()
                time.sleep(TICK_SECONDS)
        finally:
            self.stop()

    def request_stop(self, *_: object) -> None:
        self.stopping = True

    def watch(self) -> None:
        watchdog = Watchdog(self.settings)
        while True:
            living = {process.pid: (name, process) for name, process in self.workers.copy().items()}
            for pid, error in watchdog.verdicts(list(living)).items():
                name, process = living[pid]
                if name not in self.dismissed:
                    log.warning("Worker %s %s.", name, "took too much memory" if error else "has long been paused")
                    self.dismissed[name] = error
                    process.kill()
            time.sleep(WATCH_SECONDS)

    def tend_api(self) -> None:
        if self.api and self.api.poll() is not None:
            log.warning("The API %s, and will be restarted.", fate_of(self.api))
            self.api_backoff.note_end(had_started=time.monotonic() - self.api_started_at > API_START_SECONDS)
            self.api = None
        if self.listener and not self.api and self.api_backoff.has_passed():
            fd = self.listener.fileno()
            self.api, self.api_started_at = self.spawn("supervised-api", str(fd), pass_fds=(fd,)), time.monotonic()

    def tend_workers(self) -> None:
        for name, process in list(self.workers.items()):
            if process.poll() is not None:
                self.bury(name, process)
        team = workers.doings(self.engine, list(self.workers))
        for name in self.sweep.stuck_workers(team):
            log.warning("Worker %s did not stop when it was told to.", name)
            self.dismiss(name)
        self.dismiss_idle_spare(team)
        while len(self.workers) < self.settings.workers + self.sweep.wants_spare and self.worker_backoff.has_passed():
            name = workers.new_name(self.team)
            self.workers[name] = self.spawn("supervised-worker", name)
        self.sweep.run(team)

    def dismiss_idle_spare(self, team: list[Doing]) -> None:
        idle = {doing.name for doing in team if doing.job is None}
        if len(team) <= self.settings.workers or len(idle) < 2:
            self.spare_needed_at = time.monotonic()
        elif time.monotonic() - self.spare_needed_at > SPARE_IDLE_SECONDS:
            self.dismiss(next(name for name in reversed(self.workers) if name in idle))

    def dismiss(self, name: str) -> None:
        self.dismissed.setdefault(name, None)
        self.workers[name].kill()

    def bury(self, name: str, process: Process) -> None:
        lost, fate = name not in self.dismissed, fate_of(process)
        had_started = workers.retire(self.engine, name, lost=lost, fate=fate, error=self.dismissed.get(name))
        if lost:
            log.warning("Worker %s %s%s.", name, fate, "" if had_started else " before it had warmed up")
        self.worker_backoff.note_end(had_started=had_started)
        del self.workers[name]
        self.dismissed.pop(name, None)

    def spawn(self, *arguments: str, pass_fds: tuple[int, ...] = ()) -> Process:
        # -P keeps a user's own app.py or worker.py from being imported in place of ours. In a session of its own,
        # the child is spared the terminal's Ctrl-C, and is stopped in order from here.
        command = [sys.executable, "-P", "-m", "app", *arguments, f"--data={self.settings.data}"]
        environment = os.environ | {"LATENTIA_BROKER_URL": self.broker_url}
        pass_fds += embedded_broker.descriptors(self.broker_url)
        return subprocess.Popen(
            command, stdin=subprocess.PIPE, env=environment, pass_fds=pass_fds, start_new_session=True
        )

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
            with suppress(DBAPIError):
                workers.retire(self.engine, name, lost=False)


def fate_of(process: Process) -> str:
    if process.returncode >= 0:
        return f"ended with status {process.returncode}"
    hint = ", which the system sends when memory runs out" if process.returncode == -signal.SIGKILL else ""
    return f"was ended by signal {-process.returncode} ({signal.strsignal(-process.returncode)}){hint}"


def exit_with_supervisor(last_words: Callable[[], object] = lambda: None) -> None:
    """For a child. Its standard input is a pipe that closes when the supervisor ends, even by `kill -9`."""

    def watch() -> None:
        # Not sys.stdin, whose lock would abort the interpreter at an ordinary exit.
        os.read(0, 1)
        # The database may keep it waiting.
        threading.Timer(LAST_WORDS_SECONDS, os._exit, [1]).start()
        try:
            last_words()
        finally:
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
