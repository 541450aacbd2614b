"""Requests to a running service, which the examples share."""

import os
from typing import Any

import httpx
import pandas as pd

api = httpx.Client(
    base_url=os.environ.get("LATENTIA_URL", "http://127.0.0.1:8000") + "/v1",
    headers={"Authorization": f"Bearer {os.environ['LATENTIA_API_KEY']}", "Prefer": "wait=300"},
    timeout=300,
)


def checked(reply: httpx.Response) -> httpx.Response:
    if reply.is_error:
        raise SystemExit(reply.json()["detail"])
    return reply


def upload(content: bytes) -> str:
    return checked(api.post("/datasets", content=content)).json()["id"]


def post(path: str, accept: str = "application/json", **body: Any) -> httpx.Response:
    return checked(api.post(path, json=body, headers={"Accept": accept}))


def job(path: str, **body: Any) -> dict[str, Any]:
    ended = post(path, seed=1, **body).json()
    if ended["status"] != "succeeded":
        raise SystemExit(ended["error"] or "The job is still running.")
    return ended


def table(path: str, **body: Any) -> pd.DataFrame:
    return pd.DataFrame(post(path, **body).json()["rows"])


def show(title: str, frame: pd.DataFrame) -> None:
    print(f"\n{title}\n{frame.to_string(float_format='{:.3g}'.format, index=False)}")
