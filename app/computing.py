"""Work that is done while the client waits, and stops if it leaves."""

import asyncio
from collections.abc import Callable

from anyio import to_thread
from fastapi import Request, Response

from app import formats
from app.service import Service
from latentia.runtime import Runtime


async def compute(
    service: Service, http: Request, format: str, remedy: str, work: Callable[[Runtime], Response]
) -> Response:
    runtime = Runtime(
        threads=max(1, service.settings.cores // (service.computations.borrowed_tokens + 1)),
        max_result_rows=formats.max_rows(format),
        too_large_remedy=remedy,
    )
    # Once the body has been read, the next message can only say that the client has gone.
    await http.body()
    departure = asyncio.ensure_future(http.receive())
    departure.add_done_callback(lambda _: runtime.cancel())
    try:
        return await to_thread.run_sync(work, runtime, limiter=service.computations)
    finally:
        departure.cancel()
