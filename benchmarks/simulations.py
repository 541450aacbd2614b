"""Times simulations over HTTP beside rxode2, and the VPC and the bootstrap beside the work that they build on."""

import shlex
import statistics
import subprocess
import time
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import numpy as np
import pyarrow as pa

from benchmarks.population_fits import HERE, model_text, options_of, table, time_latentia
from benchmarks.serving import fresh_service, megabytes, reset_peaks, timed_fit, upload

ARROW = {"Accept": "application/vnd.apache.arrow.stream"}
SIMULATED = ("oral-1cmt-mm", "oral-2cmt")
REPLICATES, SAMPLES, REPEATS = 1000, 200, 5
UNSEEN = count(1000)


def timed_verb(api: httpx.Client, case: str, verb: str, body: dict[str, Any]) -> tuple[float, pa.Table]:
    """From defining a model that the service has not seen, until the Arrow table is in hand."""
    spec = {"family": "nlme", "code": f"{model_text(case)}\nunseen = {next(UNSEEN)}"}
    start = time.perf_counter()
    model = api.post("/v1/models", json={"model": spec}).raise_for_status().json()["id"]
    content = api.post(f"/v1/models/{model}/{verb}", json=body, headers=ARROW).raise_for_status().content
    rows = pa.ipc.open_stream(content).read_all()
    return time.perf_counter() - start, rows


def measure(api: httpx.Client, folder: str, case: str, verb: str, body: dict[str, Any]) -> tuple[float, float]:
    """The median seconds, and the peak megabytes of the API."""
    reset_peaks(folder)
    seconds = statistics.median(timed_verb(api, case, verb, body)[0] for _ in range(REPEATS))
    return seconds, max(size for name, size in megabytes(folder, "VmHWM").items() if name.startswith("api"))


def time_rxode2(rscript: str, case: str, content: bytes, ours: pa.Table) -> float:
    with TemporaryDirectory() as folder:
        (Path(folder) / "data.csv").write_bytes(content)
        command = [*shlex.split(rscript), HERE / "rxode2.R", HERE / "models" / f"{case}.R", "data.csv", str(REPLICATES)]
        output = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    seconds, rows, median = map(float, output.rpartition("FINISHED")[2].split())
    if rows != len(ours) or not np.isclose(median, np.median(ours["DV"]), rtol=0.02):
        raise RuntimeError(f"rxode2 drew {rows:.0f} rows about {median:g}, unlike Latentia.")
    return seconds


def print_simulations(api: httpx.Client, folder: str, tables: dict[str, bytes], rscript: str) -> None:
    print("| Case | 1,000 replicates | rxode2 | Ratio | VPC | Its ratio | 250 | 2,500 | Their ratio | Peak MB |")
    print("|---" * 10 + "|")
    for case, content in tables.items():
        body = {"dataset": upload(api, content), "replicates": REPLICATES, "seed": 1}
        (few, few_peak), (usual, _), (many, many_peak) = (
            measure(api, folder, case, "simulate", body | {"replicates": size}) for size in (250, REPLICATES, 2500)
        )
        vpc, vpc_peak = measure(api, folder, case, "vpc", body)
        peer = time_rxode2(rscript, case, content, timed_verb(api, case, "simulate", body)[1])
        cells = f"{usual:.2f} s | {peer:.1f} s | {peer / usual:.1f} | {vpc:.2f} s | {vpc / usual:.2f} | {few:.2f} s"
        peaks = f"{few_peak:.0f}, {many_peak:.0f}, {vpc_peak:.0f}"
        print(f"| `{case}` | {cells} | {many:.2f} s | {many / few:.1f} | {peaks} |", flush=True)


def print_bootstraps(api: httpx.Client, tables: dict[str, bytes]) -> None:
    print("\n| Case | One fit | 200 refits | Ratio | Converged |\n|---|---|---|---|---|")
    for case, content in tables.items():
        once, _ = time_latentia(api, case, content)
        model, _ = timed_fit(api, upload(api, content), {"family": "nlme", "code": model_text(case)})
        start = time.perf_counter()
        report = api.post(f"/v1/models/{model['id']}/bootstrap", json={"samples": SAMPLES, "seed": 1}).json()["report"]
        seconds = time.perf_counter() - start
        spreads = [
            found["se"] / model["summary"]["parameters"][name]["se"] for name, found in report["parameters"].items()
        ]
        if not 0.8 < statistics.median(spreads) < 1.25:
            raise RuntimeError(f"The bootstrap of {case} disagrees with its standard errors: {spreads}")
        print(
            f"| `{case}` | {once:.2f} s | {seconds:.1f} s | {seconds / once:.0f} | {report['converged']} |", flush=True
        )


def main() -> None:
    options = options_of(__doc__)
    with TemporaryDirectory() as folder, fresh_service(folder) as api:
        tables = {case: table(api, case, options.data) for case in options.cases}
        print_simulations(api, folder, {case: tables[case] for case in SIMULATED if case in tables}, options.rscript)
        print_bootstraps(api, tables)


if __name__ == "__main__":
    main()
