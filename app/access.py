"""The way in to every `/v1` route: the key first, then its rate and its rights, then a body of bounded size."""

import json
from collections import Counter
from collections.abc import Callable, Coroutine
from dataclasses import replace
from functools import partial
from typing import Any

import orjson
from anyio import to_thread
from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from starlette.types import Message, Receive, Scope, Send

from app import examples, idempotency
from app.keyring import Keyring, wrong_key
from app.problems import DOCUMENTED_PROBLEMS
from app.service import service_of
from latentia.errors import InputError
from latentia.store import workspaces

BEARER = HTTPBearer(
    auto_error=False, description="The key that `latentia key` prints, or one from `latentia keys create`."
)
# The `openapi_extra` of a POST that a read-only key may call.
OPEN_TO_READERS = {"x-open-to-read-only-keys": True}
QUICK_BYTES = 30_000  # parsed in about the time that it takes to hand work to a thread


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
    def __init__(self, *arguments: Any, **options: Any) -> None:
        extra = options.get("openapi_extra") or {}
        self.is_open_to_readers = OPEN_TO_READERS.items() <= extra.items()
        if "POST" in (options.get("methods") or ()):
            options["openapi_extra"] = extra | {"parameters": [idempotency.PARAMETER]}
        super().__init__(*arguments, **options)

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Unlike the route's handler, this lasts until the last byte of a stream."""
        if scope["method"] not in (self.methods or ()):
            return await super().handle(scope, receive, send)
        request = Request(scope)
        keyring: Keyring = request.app.state.keyring
        if (given := await BEARER(request)) is None:
            raise wrong_key()
        key = await keyring.admit(given.credentials)
        if key.read_only and request.method != "GET" and not self.is_open_to_readers:
            raise refusal_to_store("Keep to GET and the direct verbs")
        service = request.app.state.service
        engine = workspaces.scoped(service.engine, key.workspace)
        request.state.service = replace(service, engine=engine, read_only=key.read_only)
        return await keyring.until_revoked(key, partial(super().handle, scope, receive), send)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guard(request: Request) -> Response:
            service = await service_of(request)
            if request.query_params and not self.dependant.query_params:
                remedy = "Put its options in the JSON body." if self.body_field else "Remove what follows the `?`."
                raise InputError(f"This route takes no query parameters. {remedy}")
            if self.body_field:
                limit = service.settings.max_json_bytes
                remedy = "Upload the rows to /v1/datasets, or raise LATENTIA_MAX_JSON_BYTES."
            else:
                limit = service.settings.max_upload_bytes
                remedy = "Split the file, or raise LATENTIA_MAX_UPLOAD_BYTES."
            bounded = StrictJsonRequest(request.scope, bounded_receive(request, limit, remedy))
            if self.path.startswith("/v1/models/") and (id := request.path_params.get("id")) in examples.LATE_MODELS:
                await to_thread.run_sync(examples.install_late_model, service.engine, id, limiter=service.computations)
            if request.method == "POST" and idempotency.HEADER in request.headers and not service.read_only:
                return await idempotency.handle_once(bounded, handle)
            return await handle(bounded)

        return guard


class StrictJsonRequest(Request):
    async def json(self) -> Any:
        body = await self.body()
        return parse_json(body) if len(body) < QUICK_BYTES else await to_thread.run_sync(parse_json, body)


def parse_json(body: bytes) -> Any:
    # orjson refuses NaN and lone surrogates, which cannot be stored. But it would round two long IDs into one.
    parsed = orjson.loads(body)
    try:
        exact = json.loads(body, parse_int=whole_number, object_pairs_hook=without_repeats)
    except RecursionError:
        raise HTTPException(422, "The body has lists or objects nested too deeply. Flatten them.") from None
    return parsed | {"rows": exact["rows"]} if isinstance(parsed, dict) and "rows" in parsed else parsed


def whole_number(digits: str) -> int | str:
    """One that is too long to store stays text."""
    number = int(digits)
    return number if abs(number) < 2**63 else digits


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise HTTPException(422, f"An object in the body has `{name[:80]}` twice. Rename or remove one.")
    return fields


def refusal_to_store(remedy: str) -> HTTPException:
    return HTTPException(
        403, f"This key is read-only, so it cannot store or change anything. {remedy}, or use a full key."
    )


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
