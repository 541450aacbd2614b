"""Requests that carry the key, survive a lost reply, and raise the service's own message."""

import json
import ssl
import sys
import time
import uuid
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote

import httpx

from latentia.client.address import Address
from latentia.client.display import plain
from latentia.client.errors import ServiceError, UnreachableError, warn

JSON = "application/json"
PAUSES = (0.1, 0.4, 1.5, 4, 8, 16)  # seconds: in all, long enough for a service to restart
PASSING_STATUSES = (429, 502, 503, 504)
LOOPBACK = ("127.0.0.1", "localhost", "::1")


class Connection:
    def __init__(self, address: Address, *, timeout: float, quiet: bool) -> None:
        self.address = address
        self.quiet = quiet
        self.timeout = timeout
        self._has_answered = False
        url, _ = address.resolve()
        # A proxy from the environment would be handed the key of a local service.
        is_remote = bool(address.data is None and httpx.URL(url).host not in LOOPBACK)
        # Certificates are slow to load, and a local service has no use for them. This context trusts nobody.
        verify = True if is_remote or url.startswith("https:") else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.http = httpx.Client(timeout=httpx.Timeout(timeout, connect=10), trust_env=is_remote, verify=verify)

    def get(self, path: str, *, headers: Mapping[str, str] | None = None, **query: Any) -> httpx.Response:
        return self.send("GET", path, headers or {}, params=given(query))

    def post(
        self,
        path: str,
        body: Mapping[str, Any],
        *,
        accept: str = JSON,
        once: str | None = None,
        stores: bool = True,
        stream: bool = False,
    ) -> httpx.Response:
        """With `stream`, the caller reads the reply's body and closes it."""
        headers = {"Content-Type": JSON, "Accept": accept}
        if stores:
            headers["Idempotency-Key"] = once or new_token()
        return self.send("POST", path, headers, content=json.dumps(body, default=as_json).encode(), stream=stream)

    def post_file(self, path: str, content: bytes, **query: Any) -> httpx.Response:
        headers = {"Content-Type": "application/octet-stream", "Idempotency-Key": new_token()}
        return self.send("POST", path, headers, content=content, params=given(query))

    def send(self, method: str, path: str, headers: Mapping[str, str], **request: Any) -> httpx.Response:
        for pause in PAUSES:
            try:
                return self._attempt(method, path, headers, **request)
            except ServiceError as error:
                if error.status == 404 and method == "DELETE" and pause != PAUSES[0]:
                    return httpx.Response(204)  # the attempt whose reply was lost did it
                if error.status not in PASSING_STATUSES:
                    raise
            except UnreachableError as error:
                # A service that was never there is not worth waiting for, nor is a request that took too long.
                never_there = not self._has_answered and isinstance(error.__cause__, httpx.ConnectError | None)
                if never_there or isinstance(error.__cause__, httpx.TimeoutException):
                    raise
            time.sleep(pause)
        return self._attempt(method, path, headers, **request)

    def _attempt(
        self, method: str, path: str, headers: Mapping[str, str], *, stream: bool = False, **parts: Any
    ) -> httpx.Response:
        url, key = self.address.resolve()
        headers = {**headers, "Authorization": f"Bearer {key}"}
        request = self.http.build_request(method, f"{url}/v1/{path}", headers=headers, **parts)
        try:
            reply = self.http.send(request, stream=stream)
            if not reply.is_success:
                reply.read()
        except httpx.TransportError as error:
            raise UnreachableError(f"No answer from {url}: {error}. Check that the service is running.") from error
        self._has_answered = True
        if reply.is_success:
            return reply
        if reply.headers.get("content-type") == "application/problem+json":
            raise ServiceError(reply.json())
        detail = f"{url} answered {reply.status_code} {reply.reason_phrase}, as Latentia never does. Check the URL."
        raise ServiceError({"status": reply.status_code, "title": reply.reason_phrase, "detail": detail})

    def tell(self, notes: Iterable[str]) -> None:
        for note in () if self.quiet else notes:
            print(plain(note), file=sys.stderr)

    def pass_on(self, facts: Mapping[str, Any]) -> None:
        self.tell(facts.get("notes", []))
        warn(facts.get("warnings", []))


def route(*parts: str) -> str:
    return "/".join(quote(part, safe="") for part in parts)


def new_token() -> str:
    return str(uuid.uuid4())


def given(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def as_json(value: Any) -> Any:
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(getattr(value, "id", None), str):
        return value.id
    raise TypeError(f"A request cannot hold a {type(value).__name__}. Give numbers, text, lists and dicts.")
