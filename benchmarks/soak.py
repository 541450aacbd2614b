"""Push mixed jobs through three workers while killing one at random every few seconds, and audit what was stored.

    python -m benchmarks.soak [--jobs 500] [--pause 4]

It runs on SQLite, or on the servers that LATENTIA_DATABASE_URL and LATENTIA_BROKER_URL name. Give it an empty database.
"""

import argparse
import os
import random
import signal
import sys
import time
from collections import Counter, defaultdict
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
from sqlalchemy import Engine, Select, select

from app import examples
from benchmarks.serving import fresh_service
from latentia.store import database, schema
from latentia.store.jobs import UNFINISHED
from latentia.store.settings import Settings
from worker.warmup import EXAMPLES

WORKERS = 3
Request = tuple[str, dict[str, Any]]


def requests() -> dict[str, Request]:
    population = {"family": "nlme", "code": (EXAMPLES / "theophylline.model").read_text()}
    people, fitted = {"dataset": examples.PEOPLE}, f"/v1/models/{examples.FITTED}"
    search = {"method": "grid", "space": {"latent_dim": [1, 2]}}
    return {
        "nlme fit": ("/v1/fit", {"dataset": "example", "model": population}),
        "simulation": (f"{fitted}/simulate", {"replicates": 2000, "save_as": "simulated"}),
        "encoding": (f"{fitted}/encode", {"save_as": "latents"}),
        "bootstrap": (f"{fitted}/bootstrap", {"samples": 10}),
        "assessment": (f"{fitted}/assess", {"dataset": "example"}),
        "gmm fit": ("/v1/fit", people | {"model": {"family": "gmm", "components": 2}}),
        "vae fit": ("/v1/fit", people | {"model": {"family": "vae", "epochs": 20}}),
        "ppca search": ("/v1/fit", people | {"model": {"family": "ppca"}, "search": search}),
    }


def submit(api: httpx.Client, count: int, rng: random.Random) -> dict[str, str]:
    """The name of each job's request. All have one seed, so that jobs of one name must give one result."""
    mix, names = requests(), {}
    for name in rng.choices(list(mix), k=count):
        path, body = mix[name]
        names[api.post(path, json=body | {"seed": 1}, headers={"Prefer": ""}).raise_for_status().json()["id"]] = name
    return names


def read(engine: Engine, statement: Select[Any]) -> list[Any]:
    with engine.connect() as connection:
        return list(connection.execute(statement))


def kill_until_done(engine: Engine, pause: float, rng: random.Random) -> Counter[str]:
    kills: Counter[str] = Counter()
    while left := read(engine, select(schema.jobs.c.id).where(schema.jobs.c.status.in_(UNFINISHED))):
        time.sleep(rng.uniform(pause / 2, 3 * pause / 2))
        # Only once the last one has been replaced, or a slow machine would do nothing but warm up.
        if len(team := read(engine, select(schema.workers))) >= WORKERS:
            victim = rng.choice(team)
            with suppress(ProcessLookupError):
                os.kill(victim.pid, signal.SIGKILL)
                kills["in a job" if victim.job else "idle"] += 1
            print(f"{len(left)} jobs left, {kills.total()} kills", file=sys.stderr)
    return kills


def results(engine: Engine) -> dict[str, str]:
    """A digest of each stored dataset and model."""
    datasets = dict(read(engine, select(schema.datasets.c["id", "sha256"])))
    models = read(engine, select(schema.models.c["id", "state", "arrays"]))
    return datasets | {id: sha256(state.encode() + arrays).hexdigest() for id, state, arrays in models}


def audit(engine: Engine, names: dict[str, str], before: set[str]) -> dict[str, int]:
    """Counts that must all be zero."""
    stored = {id: digest for id, digest in results(engine).items() if id not in before}
    jobs = read(engine, select(schema.jobs.c["id", "status", "attempt", "model", "dataset", "report", "error"]))
    succeeded = [job for job in jobs if job.status == "succeeded"]
    named = {job.model or job.dataset for job in succeeded} - {None}
    answers = defaultdict(set)
    for job in succeeded:
        answers[names[job.id]].add(stored.get(job.model or job.dataset) or repr(job.report))
    failures = [job.error for job in jobs if job.status == "failed"]
    print(f"Ended: {dict(Counter(job.status for job in jobs))}. Started again: {sum(j.attempt > 1 for j in jobs)}.")
    for detail, count in Counter(error["detail"] for error in failures).items():
        print(f"{count} failed: {detail}")
    return {
        "jobs lost": len(names.keys() - {job.id for job in jobs}),
        "jobs failed, but for being killed three times": sum("lost its worker" not in e["detail"] for e in failures),
        "results missing": len(named - stored.keys()),
        "results committed twice, or for no job": len(stored.keys() - named),
        "requests with differing results": sum(len(own) > 1 for own in answers.values()),
        "parts left behind": len({job.id for job in jobs} - names.keys()),
        "checkpoints left behind": len(read(engine, select(schema.checkpoints.c.job))),
        "holds left on inputs": len(read(engine, select(schema.job_inputs))),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=500)
    parser.add_argument("--pause", type=float, default=4, help="mean seconds between kills")
    options, rng = parser.parse_args(), random.Random(1)
    with TemporaryDirectory() as folder, fresh_service(folder, workers=WORKERS, checkpoint_seconds=0.5) as api:
        engine = database.connect(Settings(data=Path(folder)))
        before = set(results(engine))
        names = submit(api, options.jobs, rng)
        start = time.monotonic()
        kills = kill_until_done(engine, options.pause, rng)
        print(f"Kills in {time.monotonic() - start:.0f} s: {dict(kills)}.")
        faults = audit(engine, names, before)
    for name, count in faults.items():
        print(f"{count:4} {name}")
    sys.exit(any(faults.values()))


if __name__ == "__main__":
    main()
