"""Every error leaves as `application/problem+json`."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from sqlalchemy.exc import OperationalError
from sqlalchemy.exc import TimeoutError as NoFreeConnectionError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from latentia.errors import InputError, LatentiaError
from latentia.families import FAMILIES
from latentia.store.problems import problem_of

MEDIA_TYPE = "application/problem+json"
MAX_FAULTS_SHOWN = 5
MAX_FAULTS_READ = 30
log = logging.getLogger(__name__)


class Problem(BaseModel):
    """RFC 9457 problem details."""

    type: str
    title: str
    status: int
    detail: str = Field(description="The cause, the place and the remedy.")
    line: int | None = Field(None, description="The line of the model text.")
    row: int | None = Field(None, description="The row of the data, counted from 1.")
    column: str | None = None


# By reference, so that a generated client has one class for all errors. A job's `error` puts it in the components.
DOCUMENTED_PROBLEMS: dict[int | str, dict[str, Any]] = {
    "default": {
        "description": "A problem",
        "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
    }
}


def install(app: FastAPI) -> None:
    @app.exception_handler(Exception)
    async def on_unexpected_error(request: Request, error: Exception) -> JSONResponse:
        # The server closes the connection after these. A client that was not told would lose its next request.
        return reply(problem_of(error), {"Connection": "close"})

    @app.exception_handler(LatentiaError)
    async def on_error(request: Request, error: Exception) -> JSONResponse:
        return reply(problem_of(error))

    @app.exception_handler(RequestValidationError)
    async def on_invalid_request(request: Request, error: RequestValidationError) -> JSONResponse:
        faults = list(dict.fromkeys(describe(fault, error.body) for fault in nearest(error.errors(), error.body)))
        return reply(problem_of(InputError(" ".join(faults[:MAX_FAULTS_SHOWN]))))

    @app.exception_handler(HTTPException)
    async def on_http_error(request: Request, error: HTTPException) -> JSONResponse:
        detail = error.detail
        if detail == HTTPStatus(error.status_code).phrase:
            detail = f"There is no route {request.method} {request.url.path}. /docs lists the routes."
        return reply(plain_problem(error.status_code, detail), error.headers)

    @app.exception_handler(ClientDisconnect)
    async def on_disconnect(request: Request, error: ClientDisconnect) -> JSONResponse:
        return reply(plain_problem(400, "The connection closed before the body ended."))

    @app.exception_handler(OperationalError)
    @app.exception_handler(NoFreeConnectionError)
    async def on_database_fault(request: Request, error: Exception) -> JSONResponse:
        log.error("The database refused a request: %s", getattr(error, "orig", error))
        return reply(plain_problem(503, "The database is down, busy or full. Try again, or see the server's log."))


def nearest(faults: Sequence[Mapping[str, Any]], body: Any) -> list[Mapping[str, Any]]:
    """Each member of a union has its own complaint. Only that of the member which came nearest is of use."""
    placed = [(fault, place_of(fault, body)) for fault in faults[:MAX_FAULTS_READ]]

    def reach(fault: Mapping[str, Any], place: list[Any]) -> tuple[int, bool]:
        return len(place), not fault["type"].endswith("_type")

    return [
        fault
        for fault, place in placed
        if not any(at[: len(place)] == place and reach(other, at) > reach(fault, place) for other, at in placed)
    ]


def place_of(fault: Mapping[str, Any], body: Any) -> list[Any]:
    source, *path = fault["loc"]
    if source != "body":
        return path
    return fields_in(path[:-1], body) + path[-1:] if fault["type"] == "missing" else fields_in(path, body)


def describe(fault: Mapping[str, Any], body: Any) -> str:
    if fault["type"] == "json_invalid":
        return f"The body is not valid JSON, at character {fault['loc'][1] + 1}: {fault['ctx']['error']}."
    if isinstance(fault["input"], bytes):
        return "The body must be JSON. Send it with `Content-Type: application/json`."
    source, path = fault["loc"][0], place_of(fault, body)
    place = f"`{'.'.join(map(str, path))}`" if path else f"The {source}"
    if fault["type"] == "extra_forbidden":
        owner = f"the {family} family" if (family := family_of(fault["loc"])) else "this request"
        return f"{place} is not a field of {owner}. Remove it, or check its spelling at /docs."
    if fault["type"] == "missing":
        return f"{place} is required."
    if fault["type"].startswith("union_tag") and fault["ctx"]["discriminator"].startswith("'"):
        return describe_tag(".".join([*map(str, path), fault["ctx"]["discriminator"].strip("'")]), fault["ctx"])
    return f"{place}: {fault['msg'].removeprefix('Value error, ').rstrip('.')}."


def family_of(location: tuple[Any, ...]) -> str | None:
    """For a fault in one of a model's own fields."""
    return location[2] if len(location) == 4 and location[1] == "model" and location[2] in FAMILIES else None


def describe_tag(field: str, context: Mapping[str, str]) -> str:
    if "tag" in context:
        return f"`{field}` cannot be {context['tag'][:60]!r}. Choose among {context['expected_tags']}."
    return f"`{field}` is required." + (f" Choose among {', '.join(FAMILIES)}." if field == "model.family" else "")


def fields_in(path: list[Any], value: Any) -> list[Any]:
    """The steps that the user wrote. Pydantic's path also names each member of a union that it tried."""
    fields = []
    for step in path:
        with suppress(LookupError, TypeError):
            value = value[step]
            fields.append(step)
    return fields


def plain_problem(status: int, detail: str) -> dict[str, Any]:
    return {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": detail}


def reply(problem: dict[str, Any], headers: Mapping[str, str] | None = None) -> JSONResponse:
    return JSONResponse(problem, problem["status"], headers, MEDIA_TYPE)
