"""A fresh service to measure."""

import os
import re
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

SETTLING_SECONDS = 5  # for the service to load torch, which it does in the background
LATENTIA = str(Path(sys.executable).parent / "latentia")


@contextmanager
def fresh_service(data: str | None = None, *, settles: bool = True, **settings: Any) -> Iterator[httpx.Client]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    key = secrets.token_hex(16)
    with nullcontext(data) if data else TemporaryDirectory() as folder:
        command = [LATENTIA, "serve", "--port", str(port), "--data", folder]
        environment = os.environ | {f"LATENTIA_{name.upper()}": str(value) for name, value in settings.items()}
        environment |= {"LATENTIA_API_KEY": key, "XDG_STATE_HOME": folder}
        with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
            try:
                headers = {"Authorization": f"Bearer {key}", "Prefer": "wait=600"}
                api = httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=700)
                while not _is_ready(api):
                    if server.poll() is not None:
                        raise RuntimeError("The service did not start.")
                    time.sleep(0.05)
                # The second worker may still be warming up when the service first says that it is ready.
                if settles:
                    wait_until_idle(folder)
                yield api
            finally:
                server.terminate()


def _is_ready(api: httpx.Client) -> bool:
    with suppress(httpx.TransportError):
        return api.get("/health/ready").is_success
    return False


def processes(folder: str) -> dict[str, Path]:
    """The API and the workers that serve a data folder, each with its place in Linux's /proc."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if role := re.search(rf"supervised-(\w+).*{re.escape(folder)}", (process / "cmdline").read_text("latin-1")):
                found[f"{role[1]} {process.name}"] = process
    return found


def megabytes(folder: str, field: str) -> dict[str, float]:
    """Of each process: `VmHWM` is its peak, and `RssAnon` what it holds now, less the mapped files that all share."""
    sizes = {}
    for name, process in processes(folder).items():
        with suppress(OSError):
            if size := re.search(rf"{field}:\s*(\d+)", (process / "status").read_text()):
                sizes[name] = int(size[1]) * 1024 / 1e6
    return sizes


def reset_peaks(folder: str) -> None:
    for process in processes(folder).values():
        with suppress(FileNotFoundError, ProcessLookupError):
            (process / "clear_refs").write_text("5")


def cpu_seconds(folder: str) -> float:
    """What the processes have used so far, together."""
    ticks = 0
    for process in processes(folder).values():
        with suppress(OSError):
            user, system = (process / "stat").read_text().rpartition(")")[2].split()[11:13]
            ticks += int(user) + int(system)
    return ticks / os.sysconf("SC_CLK_TCK")


def wait_until_idle(folder: str) -> None:
    """Until the service uses under a fifth of a core: it loads some libraries in the background."""
    pause = 0.2
    for _ in range(300):
        before = cpu_seconds(folder)
        time.sleep(pause)
        if cpu_seconds(folder) - before < pause / 5:
            return
    raise RuntimeError("The service has been busy for a minute with nothing to do.")


def upload(api: httpx.Client, content: bytes) -> str:
    return api.post("/v1/datasets", content=content).raise_for_status().json()["id"]


def timed_fit(api: httpx.Client, dataset: str, spec: dict[str, Any]) -> tuple[dict[str, Any], float]:
    """The fitted model, and the seconds from the request until its summary is in hand."""
    start = time.perf_counter()
    job = api.post("/v1/fit", json={"dataset": dataset, "model": spec, "seed": 1}).json()
    if job.get("status") != "succeeded":
        raise RuntimeError(f"The fit did not succeed: {job}")
    return api.get(f"/v1/models/{job['model']}").json(), time.perf_counter() - start
