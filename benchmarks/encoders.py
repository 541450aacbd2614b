"""Times exact and amortized encoding of 10,000 new subjects, over HTTP as Arrow and in process, and compares them.

python -m benchmarks.encoders [--subjects N] [--threads N] [CASE ...]
"""

import argparse
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import httpx
import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.population_fits import model_text
from benchmarks.serving import fresh_service, upload
from latentia.families.nlme import library
from latentia.families.nlme.model import NlmeModel
from latentia.families.options import EncodeOptions, SimulateOptions
from latentia.families.specs import NlmeSpec
from latentia.runtime import Runtime
from latentia.tables.reading import read_table

ARROW = {"Accept": "application/vnd.apache.arrow.stream"}
TRAINING_SUBJECTS = 300
REPEATS = {"exact": 3, "amortized": 9}
WEEK = [0, 24, 48, 72, 96, 120, 144]


@dataclass(frozen=True)
class Case:
    code: str
    dose_times: list[float]
    amounts: list[float]
    times: dict[Any, list[float]]  # by DVID


CASES = {
    "oral-1cmt-mm": Case(
        model_text("oral-1cmt-mm").replace("prop_sd = 0.3", "prop_sd = 0.2"),
        WEEK,
        [5000, 10_000, 20_000, 40_000],
        {1: [0.5, 1, 2, 4, 8, 12, 20, 36, 60, 70, 146, 150, 160, 180]},
    ),
    "warfarin-pkpd": Case(
        model_text("warfarin-pkpd"),
        [0],
        [80, 100, 120],
        {"cp": [1, 3, 6, 12, 24, 48, 72, 120], "pca": [1, 24, 36, 48, 72, 96, 144]},
    ),
    # The encoder's defaults were chosen without this one.
    "indirect-inhibition": Case(
        library.entry("indirect-inhibition").code,
        WEEK,
        [50, 100, 200],
        {1: [1, 3, 8, 20, 146, 152, 164], 2: [1, 12, 20, 70, 140, 164, 200]},
    ),
    # A linear model has a closed form, so that reading the table is most of the work.
    "theophylline": Case(
        model_text("theophylline"), [0], [250, 320, 400], {1: [0.25, 0.5, 1, 2, 3.5, 5, 7, 9, 12, 24]}
    ),
}


def trial(case: Case, subjects: int, seed: int) -> bytes:
    """Each subject misses up to 60% of the samples, and gives the rest some 10% off their planned times."""
    rng, ids = np.random.default_rng(seed), pd.DataFrame({"ID": np.arange(subjects) + 1})
    planned = pd.DataFrame([(kind, at) for kind, times in case.times.items() for at in times], columns=["DVID", "TIME"])
    samples = ids.merge(planned, how="cross")
    samples["TIME"] = (samples["TIME"] * rng.lognormal(0, 0.1, len(samples))).round(2)
    samples = samples[rng.random(len(samples)) < rng.uniform(0.4, 1, subjects)[samples["ID"] - 1]]
    doses = ids.assign(AMT=rng.choice(case.amounts, subjects)).merge(pd.DataFrame({"TIME": case.dose_times}), "cross")
    design = pd.concat([doses, samples]).sort_values(["ID", "TIME"], kind="stable")
    design["WT"] = rng.normal(70, 12, subjects).round()[design["ID"] - 1]
    table = read_table(design.to_csv(index=False).encode()).frame
    drawn = defined(case).simulate(table, SimulateOptions(seed=seed), Runtime()).table
    return table.join(drawn.set_index("row")["DV"]).to_csv(index=False).encode()


def defined(case: Case) -> NlmeModel:
    return NlmeModel.define(NlmeSpec(family="nlme", code=case.code), {})


def over_http(api: httpx.Client, case: Case, training: bytes, new: bytes) -> Callable[[str], pd.DataFrame]:
    first = api.post("/v1/models", json={"model": {"family": "nlme", "code": case.code}}).raise_for_status().json()
    job = api.post(f"/v1/models/{first['id']}/encoder", json={"dataset": upload(api, training), "seed": 1}).json()
    if job.get("status") != "succeeded":
        raise RuntimeError(f"The encoder was not trained: {job}")
    path, dataset = f"/v1/models/{job['model']}/encode", upload(api, new)

    def encode(method: str) -> pd.DataFrame:
        reply = api.post(path, json={"dataset": dataset, "method": method}, headers=ARROW).raise_for_status()
        return pa.ipc.open_stream(reply.content).read_pandas()

    return encode


def in_process(runtime: Runtime, case: Case, training: bytes, new: bytes) -> Callable[[str], pd.DataFrame]:
    model, table = defined(case).with_encoder(read_table(training).frame, 1, runtime), read_table(new).frame
    return lambda method: model.encode(table, EncodeOptions.model_validate({"method": method}), runtime).table


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def measured(prepare: Callable[[], Callable[[str], pd.DataFrame]]) -> list[str]:
    encode, training_seconds = timed(prepare)
    # The first call of each also compiles.
    exact, amortized = map(encode, REPEATS)
    slow, quick = (
        statistics.median(timed(partial(encode, method))[1] for _ in range(count)) for method, count in REPEATS.items()
    )
    names = [name for name in exact if f"{name}_sd" in exact]
    errors = ((amortized[names] - exact[names]).abs() / exact[[f"{name}_sd" for name in names]].to_numpy()).max(axis=1)
    times = [f"{training_seconds:.0f} s", f"{slow:.2f} s", f"{quick:.3f} s", f"{slow / quick:.1f}"]
    shares = [f"{(errors > 1).mean():.2%}", f"{amortized['refined'].mean():.2%}"]
    return [*times, f"{errors.median():.3f}", f"{errors.quantile(0.99):.2f}", *shares]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--subjects", type=int, default=10_000)
    parser.add_argument("--threads", type=int, default=1, help="in process; the service uses every core")
    options = parser.parse_args()
    print("| Case | Route | Training | Exact | Amortized | Ratio | Median error | 99th percentile | Over 1 | Refined |")
    print("|---" * 10 + "|")
    with fresh_service() as api:
        routes = {"HTTP": partial(over_http, api), "in process": partial(in_process, Runtime(threads=options.threads))}
        for name in options.cases:
            case = CASES[name]
            training, new = trial(case, TRAINING_SUBJECTS, seed=1), trial(case, options.subjects, seed=2)
            for route, prepare in routes.items():
                cells = measured(partial(prepare, case, training, new))
                print(f"| `{name}` | {route} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
