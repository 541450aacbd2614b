"""Work that is done while the client waits, and stops if it leaves or the time is up."""

import asyncio
from collections.abc import Callable

from anyio import to_thread
from fastapi import Request, Response

from app import formats
from app.service import Service
from latentia.errors import CancelledError, LimitError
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
    seconds = service.settings.max_direct_seconds
    try:
        async with service.computations:
            deadline = asyncio.get_running_loop().call_later(seconds, runtime.cancel)
            try:
                return await to_thread.run_sync(work, runtime)
            finally:
                deadline.cancel()
    except CancelledError:
        if departure.done():
            raise
        raise LimitError(
            f"The answer takes longer than the limit of {seconds:g} s. Add `save_as` to run a verb as a job, "
            "or raise LATENTIA_MAX_DIRECT_SECONDS."
        ) from None
    finally:
        departure.cancel()
