"""A link that signs a browser in. Output ends up in logs, so it holds a token that soon is worthless, never a key."""

import secrets
import time
from collections.abc import Callable, Coroutine
from ipaddress import ip_address
from typing import Annotated, Any
from urllib.parse import urlsplit

from fastapi import APIRouter, Body, HTTPException, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, Field

from app import examples
from app.access import StrictJsonRequest, bounded_receive
from app.problems import DOCUMENTED_PROBLEMS
from app.service import CurrentService
from latentia.families.specs import Strict
from latentia.store import keys, workspaces

LIFE_MINUTES = 10
MAX_BODY_BYTES = 1024
PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip", "via")
PASTE_A_KEY = "paste the key that `latentia key` prints"
# By the token's hash, in this process alone.
deadlines: dict[str, float] = {}


class SmallBodyRoute(APIRoute):
    """Anyone may call it, so it reads little."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def bounded(request: Request) -> Response:
            receive = bounded_receive(request, MAX_BODY_BYTES, "Send the token alone.")
            return await handle(StrictJsonRequest(request.scope, receive))

        return bounded


router = APIRouter(tags=["access"], route_class=SmallBodyRoute, responses=DOCUMENTED_PROBLEMS)


class SignIn(Strict):
    token: str = Field(description="What follows `#signin=` in the link that `latentia serve` prints.")


class SignedIn(BaseModel):
    key: str = Field(description="A new full key of the workspace `default`. `latentia keys revoke` ends it.")


def offer_link(url: str) -> None:
    if is_loopback(urlsplit(url).hostname):
        print(f"Open {url}/#signin={new_token()}", flush=True)
        print(f"The link works once, within {LIFE_MINUTES} minutes. Later, open {url} and {PASTE_A_KEY}.", flush=True)
    else:
        print(f"Open {url} and {PASTE_A_KEY}.", flush=True)


def new_token() -> str:
    token = secrets.token_urlsafe(32)
    deadlines[keys.hash_of(token)] = time.time() + 60 * LIFE_MINUTES
    return token


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


def is_local(request: Request) -> bool:
    """So that one who reads the output on another machine cannot use the token through a proxy."""
    return is_loopback(request.url.hostname) and not any(name in request.headers for name in PROXY_HEADERS)


@router.post("/signin")
def sign_in(
    body: Annotated[SignIn, Body(openapi_examples=examples.example({"token": "TOKEN"}))],
    request: Request,
    response: Response,
    service: CurrentService,
) -> SignedIn:
    """Exchange the token of a sign-in link for a key. It works once, and only on the service's own machine."""
    # One `pop`, so that of two requests at once only one succeeds.
    if not is_local(request) or deadlines.pop(keys.hash_of(body.token), 0) < time.time():
        raise HTTPException(
            401,
            f"This link has been used, is over {LIFE_MINUTES} minutes old, or was opened from another machine. "
            f"Instead, {PASTE_A_KEY}.",
            {"WWW-Authenticate": "Bearer"},
        )
    response.headers["Cache-Control"] = "no-store"
    return SignedIn(key=keys.create(service.engine, workspaces.DEFAULT, "browser sign-in")[1])
