"""The way in to every `/v1` route: the key first, then a body of bounded size."""

import secrets
from collections.abc import Callable, Coroutine
from typing import Any

import orjson
from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from starlette.types import Message, Receive

from app.problems import DOCUMENTED_PROBLEMS
from app.service import service_of

BEARER = HTTPBearer(auto_error=False, description="The key that `latentia key` prints.")


def guarded_router(tag: str) -> APIRouter:
    # As a dependency, the scheme only appears in the OpenAPI page. FastAPI reads the body before it runs
    # dependencies, so the check itself is in the route class.
    return APIRouter(
        prefix="/v1",
        tags=[tag],
        route_class=GuardedRoute,
        dependencies=[Depends(BEARER)],
        responses=DOCUMENTED_PROBLEMS,
    )


class GuardedRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guard(request: Request) -> Response:
            service = await service_of(request)
            await require_key(request, service.key)
            if self.body_field:
                limit = service.settings.max_json_bytes
                remedy = "Upload the rows to /v1/datasets, or raise LATENTIA_MAX_JSON_BYTES."
            else:
                limit = service.settings.max_upload_bytes
                remedy = "Split the file, or raise LATENTIA_MAX_UPLOAD_BYTES."
            return await handle(StrictJsonRequest(request.scope, bounded_receive(request, limit, remedy)))

        return guard


class StrictJsonRequest(Request):
    async def json(self) -> Any:
        # The standard parser lets in NaN and lone surrogates, which cannot be stored or sent back.
        return orjson.loads(await self.body())


async def require_key(request: Request, key: str) -> None:
    given = await BEARER(request)
    if given is None or not secrets.compare_digest(given.credentials.encode(), key.encode()):
        detail = "The key is missing or wrong. Send `Authorization: Bearer KEY`; `latentia key` prints the key."
        raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


def bounded_receive(request: Request, limit: int, remedy: str) -> Receive:
    """Starlette's own limit answers in plain text, and names no remedy."""

    def require_within_limit(size: int) -> None:
        if size > limit:
            raise HTTPException(413, f"The body is larger than the limit of {limit:,} bytes. {remedy}")

    require_within_limit(int(request.headers.get("content-length", 0)))
    received = 0

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        require_within_limit(received)
        return message

    return receive
