"""A fresh service to measure."""

import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx

# The second worker may still be warming up when the service first says that it is ready.
SETTLING_SECONDS = 5


@contextmanager
def fresh_service(data: str | None = None, **settings: Any) -> Iterator[httpx.Client]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    key = secrets.token_hex(16)
    with nullcontext(data) if data else TemporaryDirectory() as folder:
        command = [str(Path(sys.executable).parent / "latentia"), "serve", "--port", str(port), "--data", folder]
        environment = os.environ | {f"LATENTIA_{name.upper()}": str(value) for name, value in settings.items()}
        environment |= {"LATENTIA_API_KEY": key, "XDG_STATE_HOME": folder}
        with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
            try:
                headers = {"Authorization": f"Bearer {key}", "Prefer": "wait=600"}
                api = httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=700)
                while not _is_ready(api):
                    if server.poll() is not None:
                        raise RuntimeError("The service did not start.")
                    time.sleep(0.2)
                time.sleep(SETTLING_SECONDS)
                yield api
            finally:
                server.terminate()


def _is_ready(api: httpx.Client) -> bool:
    with suppress(httpx.TransportError):
        return api.get("/health/ready").is_success
    return False


def upload(api: httpx.Client, content: bytes) -> str:
    return api.post("/v1/datasets", content=content).raise_for_status().json()["id"]


def timed_fit(api: httpx.Client, dataset: str, spec: dict[str, Any]) -> tuple[dict[str, Any], float]:
    """The fitted model, and the seconds from the request until its summary is in hand."""
    start = time.perf_counter()
    job = api.post("/v1/fit", json={"dataset": dataset, "model": spec, "seed": 1}).json()
    if job.get("status") != "succeeded":
        raise RuntimeError(f"The fit did not succeed: {job}")
    return api.get(f"/v1/models/{job['model']}").json(), time.perf_counter() - start
