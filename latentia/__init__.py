"""Fit, simulate and encode probabilistic models. Only `Client` needs a server."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from latentia.client import Client as Client

__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    if name != "Client":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from latentia.client import Client

    return Client
