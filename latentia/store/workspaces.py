"""An engine that belongs to one workspace. It stamps what it stores, and finds nothing of any other's."""

from sqlalchemy import Engine

DEFAULT = "default"


def scoped(engine: Engine, workspace: str) -> Engine:
    return engine.execution_options(workspace=workspace)


def of(engine: Engine) -> str:
    return engine.get_execution_options().get("workspace", DEFAULT)
