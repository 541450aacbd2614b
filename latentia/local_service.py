"""How a client finds the services that its user runs on this machine.

A service leaves a file in the user's state folder, and locks it for as long as it lives. The kernel drops the lock
however the process ends, so a file without one is stale, and its port may by now belong to another program.
"""

import json
import logging
import os
import secrets
import socket
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from platformdirs import user_state_path

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Announcement:
    url: str
    data: str
    key_file: str | None  # a key from the environment was kept off the disk on purpose, and stays off it


def announce(settings: Any, url: str) -> None:
    """`settings` is the store's `Settings`, which clients must not import."""
    data = settings.data.resolve()
    url = url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
    try:
        publish(Announcement(url, str(data), None if settings.api_key else str(data / "api-key")))
    except OSError as error:
        log.info("Clients will need LATENTIA_URL and LATENTIA_API_KEY, as the state folder is unusable: %s", error)


def publish(announcement: Announcement) -> None:
    import fcntl

    folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    for path in folder().glob("*.json"):
        with suppress(FileNotFoundError):
            if not is_held(path):
                path.unlink()
    draft = folder() / secrets.token_hex(8)
    # Never closed: the lock lasts as long as the descriptor.
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    os.write(descriptor, json.dumps(asdict(announcement)).encode())
    draft.rename(draft.with_suffix(".json"))


def running() -> list[Announcement]:
    found = []
    for path in sorted(folder().glob("*.json")):
        with suppress(FileNotFoundError):
            if is_held(path):
                found.append(Announcement(**json.loads(path.read_bytes())))
    return found


def is_held(path: Path) -> bool:
    import fcntl  # Windows has none, and its clients never get here

    with path.open("rb") as file:
        try:
            # Shared, so that one client's look does not pass for a service with another.
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def folder() -> Path:
    # The machines of a cluster share a home folder, but not a loopback address.
    return user_state_path("latentia") / "services" / socket.gethostname()
