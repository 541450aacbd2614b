"""What the routes share."""

import threading
from dataclasses import dataclass, field
from typing import Annotated

from anyio import CapacityLimiter
from celery import Celery
from fastapi import Depends, Request
from sqlalchemy import Engine

from latentia.store.settings import Settings

CONCURRENT_COMPUTATIONS = 8


@dataclass(frozen=True)
class Service:
    settings: Settings
    engine: Engine
    celery: Celery
    key: str = field(repr=False)
    read_only: bool = False  # whether the caller's key is
    warm: threading.Event = field(default_factory=threading.Event)
    # Far fewer than the pool has threads, so that long computations cannot keep anyone from reading a job.
    computations: CapacityLimiter = field(default_factory=lambda: CapacityLimiter(CONCURRENT_COMPUTATIONS))
    # For reading uploads and checking jobs, which slow verbs would otherwise hold up.
    intake: CapacityLimiter = field(default_factory=lambda: CapacityLimiter(CONCURRENT_COMPUTATIONS))


async def service_of(request: Request) -> Service:
    """In a guarded route, the caller's own: its engine knows one workspace."""
    return getattr(request.state, "service", request.app.state.service)


CurrentService = Annotated[Service, Depends(service_of)]
