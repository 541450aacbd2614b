"""Errors as RFC 9457 problem details, the form in which replies and failed jobs carry them."""

from typing import Any

from latentia.errors import LatentiaError, NotFoundError


class ConflictError(LatentiaError):
    title = "The request conflicts with what is stored"


class SetupError(LatentiaError):
    title = "The service cannot start"


class WorkerLostError(LatentiaError):
    title = "The job could not be finished"


class QueueFullError(LatentiaError):
    title = "Too many jobs are waiting"


class OutOfMemoryError(LatentiaError):
    title = "The job ran out of memory"

    def __init__(self, reason: str) -> None:
        super().__init__(f"The job ran out of memory. {reason} Use fewer rows or replicates, or a smaller model.")


class StorageError(LatentiaError):
    title = "The result could not be stored"

    def __init__(self) -> None:
        super().__init__("The database refused the result, and its disk may be full. Make room, and run the job again.")


STATUSES = {
    NotFoundError: 404,
    ConflictError: 409,
    QueueFullError: 429,
    WorkerLostError: 500,
    OutOfMemoryError: 507,
    StorageError: 507,
}


def problem_of(error: Exception) -> dict[str, Any]:
    if not isinstance(error, LatentiaError):
        # The message of an unforeseen error may quote paths or data.
        detail = f"Latentia met an unexpected {type(error).__name__}. The server's log has the details."
        return {"type": "about:blank", "title": "Internal Server Error", "status": 500, "detail": detail}
    status = next((status for kind, status in STATUSES.items() if isinstance(error, kind)), 422)
    place = {name: at for name in ("line", "row", "column") if (at := getattr(error, name, None)) is not None}
    kind = f"urn:latentia:{type(error).__name__}"
    return {"type": kind, "title": error.title, "status": status, "detail": str(error), **place}
