"""Times the Gaussian mixture and PPCA against scikit-learn, in process and over HTTP.

Run as `python -m benchmarks.mixture`. Both sides get the same rows and cores, and give a fit with its log-likelihood.
scikit-learn runs on one thread and on all, and the quicker counts.
"""

import argparse
import io
import os
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pydantic import TypeAdapter
from sklearn.decomposition import PCA, FactorAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from benchmarks.serving import SETTLING_SECONDS, fresh_service, timed_fit, upload
from latentia.arrays import Floats
from latentia.families import family
from latentia.families.specs import Spec
from latentia.runtime import Runtime

COLUMNS, WIDE_COLUMNS, COMPONENTS, LATENTS = 20, 200, 10, 5
CORES = len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Case:
    name: str
    table: str
    spec: dict[str, Any]
    peer: Any


def mixture(**fields: Any) -> dict[str, Any]:
    return {"family": "gmm", "components": COMPONENTS, **fields}


def peer_mixture(**fields: Any) -> GaussianMixture:
    return GaussianMixture(COMPONENTS, random_state=1, **fields)


CASES = [
    Case(
        "Mixture, one start, 10 EM steps",
        "overlapping",
        mixture(restarts=1, max_iterations=10, tolerance=0),
        peer_mixture(max_iter=10, tol=0),
    ),
    Case(
        "Diagonal mixture, one start, 10 EM steps",
        "overlapping",
        mixture(covariance="diagonal", restarts=1, max_iterations=10, tolerance=0),
        peer_mixture(covariance_type="diag", max_iter=10, tol=0),
    ),
    Case("Mixture, overlapping clusters, each side's defaults", "overlapping", mixture(), peer_mixture()),
    Case("Mixture, separate clusters, each side's defaults", "separate", mixture(), peer_mixture()),
    Case("PPCA", "factors", {"family": "ppca", "latent_dim": LATENTS}, PCA(LATENTS)),
    Case("PPCA, a wide table", "wide", {"family": "ppca", "latent_dim": LATENTS}, PCA(LATENTS)),
    Case(
        "Factor analysis",
        "factors",
        {"family": "ppca", "latent_dim": LATENTS, "noise": "diagonal"},
        FactorAnalysis(LATENTS),
    ),
]


def make_tables(rows: int) -> dict[str, pd.DataFrame]:
    rng = np.random.default_rng(0)
    cluster = rng.integers(COMPONENTS, size=rows)
    centres, scatter = rng.normal(size=(COMPONENTS, COLUMNS)), rng.normal(size=(rows, COLUMNS))
    for own in range(COMPONENTS):
        scatter[cluster == own] @= np.eye(COLUMNS) + rng.normal(size=(COLUMNS, COLUMNS)) / 8

    def from_factors(count: int, width: int) -> Floats:
        signal = rng.normal(size=(count, LATENTS)) @ rng.normal(size=(LATENTS, width))
        return signal + rng.normal(size=(count, width)) * rng.uniform(0.5, 1.5, width)

    tables = {
        "overlapping": scatter + 0.7 * centres[cluster],
        "separate": scatter + 4 * centres[cluster],
        "factors": from_factors(rows, COLUMNS),
        "wide": from_factors(rows // 2, WIDE_COLUMNS),
    }
    return {name: pd.DataFrame(values).add_prefix("x") for name, values in tables.items()}


def best_of(repeats: int, work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work(*arguments)
        seconds.append(time.perf_counter() - start)
    return result, min(seconds)


def time_peer(case: Case, table: pd.DataFrame, threads: int, repeats: int) -> tuple[float, float, float]:
    """The seconds of its fit alone and with the log-likelihood, and that of the mean row."""
    values = np.ascontiguousarray(table)
    with threadpool_limits(threads), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        peer, fitting = best_of(repeats, case.peer.fit, values)
        log_likelihood, scoring = best_of(repeats, peer.score, values)
    return fitting, fitting + scoring, log_likelihood


def in_process(case: Case, table: pd.DataFrame, repeats: int) -> tuple[float, float]:
    """The seconds of a whole fit, from typing the columns on, and the log-likelihood of the mean row."""
    spec: Any = TypeAdapter(Spec).validate_python(case.spec)
    # As in the service, the fit's own threads are the only ones.
    with threadpool_limits(1):
        model, seconds = best_of(repeats, family(spec.family).fit, spec, table, 1, Runtime(threads=CORES))
    return seconds, model.summary["log_likelihood"] / len(table)


def over_http(tables: dict[str, pd.DataFrame], repeats: int) -> list[float]:
    with fresh_service() as api:
        datasets = {}
        for name, table in tables.items():
            table.to_parquet(file := io.BytesIO())
            datasets[name] = upload(api, file.getvalue())
        # The service loads torch in the background after the first such upload.
        for case in CASES:
            timed_fit(api, datasets[case.table], case.spec)
        time.sleep(SETTLING_SECONDS)
        return [min(timed_fit(api, datasets[case.table], case.spec)[1] for _ in range(repeats)) for case in CASES]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000, help="the wide table has half as many")
    parser.add_argument("--repeats", type=int, default=3, help="the shortest time counts")
    options = parser.parse_args()
    tables = make_tables(options.rows)
    served = over_http(tables, options.repeats)
    print("| Case | Table | scikit-learn | With `score` | In process | Over HTTP | Log-likelihood, ours / theirs |")
    print("|---|---|---|---|---|---|---|")
    for case, http in zip(CASES, served, strict=True):
        table = tables[case.table]
        ours, own = in_process(case, table, options.repeats)
        peer_runs = [time_peer(case, table, threads, options.repeats) for threads in {1, CORES}]
        bare, theirs, other = min(peer_runs, key=lambda run: run[1])
        times = " | ".join(f"{seconds:.3f} s ({theirs / seconds:.1f}x)" for seconds in (ours, http))
        shape = "{:,} x {}".format(*table.shape)
        print(
            f"| {case.name} | {shape} | {bare:.3f} s | {theirs:.3f} s | {times} | {own:.4f} / {other:.4f} |", flush=True
        )


if __name__ == "__main__":
    main()
