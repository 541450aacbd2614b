"""An engine that belongs to one workspace. It stamps what it stores, and finds nothing of any other's."""

from functools import lru_cache

from sqlalchemy import Engine

DEFAULT = "default"
# Every workspace can read this one's records by their ids, and none can list or delete them. No key can be made for it.
SHARED = "*"


@lru_cache(1024)
def scoped(engine: Engine, workspace: str) -> Engine:
    return engine.execution_options(workspace=workspace)


def of(engine: Engine) -> str:
    return engine.get_execution_options().get("workspace", DEFAULT)
