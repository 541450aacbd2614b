"""Which service a client talks to, and with which key."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from latentia import local_service
from latentia.client.errors import UnreachableError
from latentia.local_service import Announcement


@dataclass
class Address:
    url: str | None
    key: str | None = field(repr=False)
    data: str | None = None  # the folder of the local service that was first found

    def resolve(self) -> tuple[str, str]:
        """Asked before every request, since a local service may have stopped and left its port to another program."""
        if self.url and self.key:
            return self.url, self.key
        service = self._local()
        self.data = service.data
        return service.url, self.key or key_of(service)

    def _local(self) -> Announcement:
        services = [each for each in local_service.running() if self.url in (None, each.url)]
        if self.url and not services:
            raise UnreachableError(
                f"No local service of yours is ready at {self.url}, so its key is not known. "
                "Give it as `key`, or in LATENTIA_API_KEY with this address in LATENTIA_URL."
            )
        named = self.data or (None if self.url else os.environ.get("LATENTIA_DATA"))
        folder = str(Path(named or "latentia-data").resolve())
        if own := [each for each in services if each.data == folder]:
            return own[0]
        if named or not services:
            which = f"service with the data folder {folder}" if named else "local service"
            raise UnreachableError(
                f"No {which} is ready. Start one with `latentia serve`, or set LATENTIA_URL and LATENTIA_API_KEY."
            )
        if len({each.data for each in services}) > 1:
            choices = ", ".join(sorted(f"{each.url} ({each.data})" for each in services))
            raise UnreachableError(f"Several local services are running: {choices}. Choose one with LATENTIA_URL.")
        return services[0]


def key_of(service: Announcement) -> str:
    if service.key_file is None:
        raise UnreachableError(f"The service at {service.url} was given its key in LATENTIA_API_KEY. Set it here too.")
    try:
        return Path(service.key_file).read_text().strip()
    except OSError as error:
        raise UnreachableError(f"Cannot read the key of {service.url}: {error}. Set LATENTIA_API_KEY.") from None


def address_of(url: str | None, key: str | None) -> Address:
    usual_url = os.environ.get("LATENTIA_URL", "").rstrip("/")
    url = (url or usual_url).rstrip("/")
    # The environment's key is for the environment's URL, if it has one.
    key = (key or (os.environ.get("LATENTIA_API_KEY", "") if usual_url in ("", url) else "")).strip()
    if url and not url.startswith(("http://", "https://")):
        raise UnreachableError("The service's URL must start with http:// or https://. Check LATENTIA_URL.")
    # httpx would refuse it in a message that quotes it.
    if not (key.isascii() and key.isprintable()):
        raise UnreachableError("The key holds a character that no key has. Check LATENTIA_API_KEY.")
    return Address(url or None, key or None)
