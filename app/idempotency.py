"""`Idempotency-Key`: a POST that is sent again gets what it made the first time."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from hashlib import sha256

from anyio import to_thread
from fastapi import Request, Response
from python_multipart.multipart import parse_options_header
from sqlalchemy.exc import IntegrityError

from app.service import service_of
from latentia.errors import InputError, LatentiaError
from latentia.store import receipts

HEADER = "Idempotency-Key"
PATTERN = "^[!-~]{1,255}$"
PARAMETER = {
    "name": HEADER,
    "in": "header",
    "description": "Any new text, such as a UUID. A retry that repeats it stores and queues nothing twice.",
    "schema": {"type": "string", "pattern": PATTERN},
}


async def handle_once(request: Request, handle: Callable[[Request], Awaitable[Response]]) -> Response:
    service, key = await service_of(request), request.headers[HEADER]
    if not re.fullmatch(PATTERN, key):
        raise InputError(f"`{HEADER}` must be 1 to 255 ASCII characters with no space. Use a UUID.")
    fingerprint = await to_thread.run_sync(fingerprint_of, request, await request.body())
    if (receipt := await to_thread.run_sync(receipts.find, service.engine, key)) is None:
        request.state.service = replace(service, engine=receipts.issuing(service.engine, key, fingerprint))
        try:
            return await handle(request)
        except (IntegrityError, LatentiaError):
            # A twin may have got in first, and taken the key or the last place in the queue.
            if (receipt := await to_thread.run_sync(receipts.find, service.engine, key)) is None:
                raise
    if receipt["fingerprint"] != fingerprint:
        raise InputError(f"This `{HEADER}` was used for a request with another path or body. Give each its own.")
    return await request.app.state.replay(service, receipt, request.headers.get("prefer"))


def fingerprint_of(request: Request, body: bytes) -> str:
    # A client draws a new boundary each time that it sends a form.
    boundary = parse_options_header(request.headers.get("content-type"))[1].get(b"boundary")
    parts = body.split(b"--" + boundary) if boundary else [body]
    pieces = [request.scope["path"].encode(), request.scope["query_string"], *parts]
    return sha256(b"".join(sha256(piece).digest() for piece in pieces)).hexdigest()
