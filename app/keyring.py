"""The keys that one API process accepts, and how fast each may call."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio
from anyio import to_thread
from fastapi import HTTPException
from sqlalchemy.exc import SQLAlchemyError
from starlette.types import Message, Send

from app.service import Service
from latentia.store import keys, workspaces
from latentia.store.keys import Key


def wrong_key() -> HTTPException:
    detail = "The key is missing, wrong or revoked. Send `Authorization: Bearer KEY`; `latentia key` prints the key."
    return HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


class Keyring:
    """All the keys are read at once, so that neither a right key nor a wrong one costs a query of its own."""

    def __init__(self, service: Service) -> None:
        self.engine = service.engine
        self.per_minute = service.settings.max_requests_per_minute
        self.own = Key("own", workspaces.DEFAULT, keys.hash_of(service.key))
        self.stored: dict[str, Key] = {}
        self.read_at = -math.inf
        # For each key, when it will have its whole minute's allowance again.
        self.rested_at: dict[str, float] = {}

    async def admit(self, secret: str) -> Key:
        if (key := await self.find(keys.hash_of(secret))) is None:
            raise wrong_key()
        self.count_request(key, time.monotonic())
        return key

    async def find(self, sha256: str) -> Key | None:
        """Hashes are compared, so the time that it takes says nothing of a secret."""
        if sha256 == self.own.sha256:
            return self.own
        if (now := time.monotonic()) - self.read_at >= keys.TRUSTED_SECONDS:
            listed = await to_thread.run_sync(keys.every, self.engine)
            if now > self.read_at:
                self.read_at, self.stored = now, {key.sha256: key for key in listed if key.revoked_at is None}
        return self.stored.get(sha256)

    def count_request(self, key: Key, now: float) -> None:
        owed = max(self.rested_at.get(key.id, now) - now, 0) + 60 / self.per_minute
        if owed > 60:
            seconds = math.ceil(owed - 60)
            raise HTTPException(
                429,
                f"This key has passed its limit of {self.per_minute:,} requests a minute. Wait {seconds} s, "
                "send more rows in each request, or raise LATENTIA_MAX_REQUESTS_PER_MINUTE.",
                {"Retry-After": str(seconds)},
            )
        self.rested_at[key.id] = now + owed

    async def until_revoked(self, key: Key, respond: Callable[[Send], Awaitable[None]], send: Send) -> None:
        """If the key is revoked meanwhile, a stream ends, and a reply that has not begun becomes a 401."""
        if key is self.own:
            return await respond(send)
        last_sent: Message = {}

        async def send_unless_revoked(message: Message) -> None:
            nonlocal last_sent
            await anyio.lowlevel.checkpoint_if_cancelled()
            await send(message)
            last_sent = message

        with anyio.CancelScope() as responding:
            watch = asyncio.create_task(self.cancel_once_revoked(key, responding))
            try:
                return await respond(send_unless_revoked)
            finally:
                watch.cancel()
        if not last_sent:
            raise wrong_key()
        if last_sent.get("more_body"):
            await send({"type": "http.response.body"})
        return None

    async def cancel_once_revoked(self, key: Key, responding: anyio.CancelScope) -> None:
        while not responding.cancel_called:
            await anyio.sleep(keys.TRUSTED_SECONDS)
            # While the database is down, nothing new can be read through the reply either.
            with suppress(SQLAlchemyError):
                if await self.find(key.sha256) is None:
                    responding.cancel()
