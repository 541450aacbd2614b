"""Times the fit of a neural ODE over HTTP, beside the same model in eager torch, and a large network's compilation.

python -m benchmarks.neural_ode --data DIR [--patience SECONDS]
"""

import argparse
import statistics
import time
from pathlib import Path

import httpx
import numpy as np
import pandas as pd

from benchmarks import eager_torch_peer
from benchmarks.serving import fresh_service, timed_fit, upload

CASE = "neural-ode"
CODE = (Path(__file__).parent / "models" / f"{CASE}.model").read_text()
TARGET_RMSE = 0.033
REPEATS = 5  # the first fit in each worker also loads torch, which the peer has done before its clock starts
PEERS = {
    "Eager torch, the model as written": eager_torch_peer.AsWritten,
    "Eager torch, kinetics in closed form": eager_torch_peer.Decoder,
}


def time_latentia(api: httpx.Client, dataset: str, test: pd.DataFrame) -> tuple[float, float]:
    # One more variable makes it a new model each time, to be compiled afresh.
    fits = [timed_fit(api, dataset, {"family": "nlme", "code": f"{CODE}\nunseen = {k}"}) for k in range(REPEATS)]
    body = {"dataset": upload(api, test.drop(columns="TRUTH").to_csv(index=False).encode())}
    rows = api.post(f"/v1/models/{fits[0][0]['id']}/predict", json=body).raise_for_status().json()["rows"]
    errors = np.array([row["IPRED"] for row in rows]) - test["TRUTH"].dropna().to_numpy()
    return statistics.median(seconds for _, seconds in fits), float(np.sqrt(np.mean(errors**2)))


def time_compilation(api: httpx.Client, dataset: str) -> float:
    """The seconds from the request until the first step of training, with two hidden layers of 64."""
    spec = {"family": "nlme", "code": CODE.replace("8 -> 8", "64 -> 64")}
    start = time.perf_counter()
    job = api.post("/v1/fit", json={"dataset": dataset, "model": spec, "seed": 1}, headers={"Prefer": "wait=0"}).json()
    while job.get("progress", {}).get("stage") != "training":
        if job.get("status") not in ("queued", "running"):
            raise RuntimeError(f"The fit reported no iteration: {job}")
        job = api.get(f"/v1/jobs/{job['id']}", headers={"Prefer": "wait=0.05"}).json()
    seconds = time.perf_counter() - start
    api.post(f"/v1/jobs/{job['id']}/cancel").raise_for_status()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help=f"a folder with {CASE}/data.csv and {CASE}/test.csv")
    parser.add_argument("--patience", type=float, default=180, help="seconds after which the peer is stopped")
    options = parser.parse_args()
    training, test = (pd.read_csv(options.data / CASE / f"{part}.csv", na_values=".") for part in ("data", "test"))
    with fresh_service() as api:
        dataset = upload(api, training.to_csv(index=False).encode())
        seconds, rmse = time_latentia(api, dataset, test)
        print(f"First step with a 2 x 64 network: {time_compilation(api, dataset):.1f} s\n", flush=True)
    print(f"| Fit | Time | Ratio | Held-out RMSE |\n|---|---|---|---|\n| Latentia | {seconds:.1f} s | | {rmse:.4f} |")
    for name, kind in PEERS.items():
        peer_seconds, peer_rmse = eager_torch_peer.fit(kind, training, test, TARGET_RMSE, options.patience)
        over = "over " if peer_rmse > TARGET_RMSE else ""
        print(
            f"| {name} | {over}{peer_seconds:.0f} s | {over}{peer_seconds / seconds:.1f} | {peer_rmse:.4f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
