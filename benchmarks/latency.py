"""Times each family's verbs on one row or one subject, a different one each time, beside an empty FastAPI route."""

import json
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from itertools import cycle, islice
from typing import Any

import httpx
import numpy as np
import pandas as pd
from fastapi import FastAPI

from benchmarks.population_fits import model_text, table
from benchmarks.serving import fresh_service, timed_fit, upload

WARMING, REQUESTS = 30, 300
VERBS = ("predict", "simulate", "encode")
Body = dict[str, Any]
empty = FastAPI()


@empty.post("/")
async def do_nothing() -> None:
    pass


@contextmanager
def empty_server() -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "uvicorn", "benchmarks.latency:empty", f"--port={port}", "--no-access-log"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        assert server.stderr
        try:
            if not any("running on" in line for line in server.stderr):
                raise RuntimeError("The empty server did not start.")
            yield port
        finally:
            server.terminate()


def milliseconds(port: int | None, path: str, bodies: list[Body], key: str = "") -> float:
    """The median, on one connection, with a client that adds little of its own."""
    connection, times = HTTPConnection("127.0.0.1", port), []
    for body in islice(cycle([json.dumps(body).encode() for body in bodies]), WARMING + REQUESTS):
        start = time.perf_counter()
        connection.request("POST", path, body, {"Authorization": key, "Content-Type": "application/json"})
        reply = connection.getresponse()
        content = reply.read()
        times.append(time.perf_counter() - start)
        if reply.status != 200:
            raise RuntimeError(f"{path} gave {reply.status}: {content!r}")
    return 1000 * statistics.median(times[WARMING:])


def population_models(api: httpx.Client) -> Iterator[tuple[str, str, dict[str, list[Body]]]]:
    for case in ("theophylline", "warfarin-pkpd", "oral-1cmt-mm"):
        dataset = upload(api, table(api, case, None))
        model, _ = timed_fit(api, dataset, {"family": "nlme", "code": model_text(case)})
        subjects: dict[str, list[Body]] = {}
        for row in api.get(f"/v1/datasets/{dataset}/rows", params={"limit": 5000}).json()["rows"]:
            subjects.setdefault(row["ID"], []).append(row)
        bodies = [{"rows": rows} for rows in subjects.values()]
        yield f"`nlme`, {case}", model["id"], dict.fromkeys(VERBS, bodies)


def table_models(api: httpx.Client) -> Iterator[tuple[str, str, dict[str, list[Body]]]]:
    rng = np.random.default_rng(0)
    people = pd.DataFrame(rng.normal(size=(1000, 3)) @ rng.normal(size=(3, 9)) + rng.normal(size=(1000, 9)))
    people = people.add_prefix("x").assign(sex=rng.choice(["female", "male"], 1000))
    dataset, rows = upload(api, people.to_csv(index=False).encode()), people.to_dict("records")
    whole, gapped = [{"rows": [row]} for row in rows], [{"rows": [row | {"x0": None}]} for row in rows]
    brief = {"epochs": 3}
    specs = {"ppca": {}, "gmm": {}, "vae": brief, "gan": brief, "supervised": brief | {"targets": {"x0": "normal"}}}
    for family, spec in specs.items():
        model, _ = timed_fit(api, dataset, {"family": family, **spec})
        bodies = {"predict": gapped, "simulate": gapped if family == "supervised" else [{"n": 1}], "encode": whole}
        yield f"`{family}`", model["id"], {verb: bodies[verb] for verb in VERBS if verb in model["verbs"]}


def main() -> None:
    with empty_server() as port, fresh_service() as api:
        models = [*population_models(api), *table_models(api)]
        floor = milliseconds(port, "/", [{}])
        print(f"Milliseconds beyond the {floor:.2f} of an empty route.\n")
        print("| Model | `predict` | `simulate` | `encode` |\n|---|---|---|---|")
        for name, id, bodies in models:
            found = {
                verb: milliseconds(api.base_url.port, f"/v1/models/{id}/{verb}", own, api.headers["Authorization"])
                for verb, own in bodies.items()
            }
            cells = (f"{found[verb] - floor:.1f}" if verb in found else "" for verb in VERBS)
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
