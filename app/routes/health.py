from fastapi import APIRouter, HTTPException
from sqlalchemy.exc import OperationalError

from app.problems import DOCUMENTED_PROBLEMS
from app.service import CurrentService, Service
from latentia.store import workers

router = APIRouter(prefix="/health", tags=["health"], responses=DOCUMENTED_PROBLEMS)


@router.get("/live")
async def live() -> dict[str, str]:
    """The process answers."""
    return {"status": "live"}


@router.get("/ready")
def ready(service: CurrentService) -> dict[str, str]:
    """The database answers, and the API and at least one worker have warmed up."""
    if reason := why_not_ready(service):
        raise HTTPException(503, reason, {"Retry-After": "1"})
    return {"status": "ready"}


def why_not_ready(service: Service) -> str | None:
    if not service.warm.is_set():
        return "The API is warming up."
    try:
        if not workers.count_alive(service.engine, service.settings.lease_seconds):
            return "No worker is ready. Wait for one to warm up, or start `latentia worker`."
    except OperationalError:
        return "The database does not answer."
    return None
