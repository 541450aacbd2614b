"""Times the Gaussian mixture and PPCA against scikit-learn, in process and over HTTP.

Run as `python -m benchmarks.mixture`. Both sides get the same rows and the same number of threads.
"""

import argparse
import io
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
from latentia.families import family
from latentia.families.specs import Spec
from latentia.runtime import Runtime

COLUMNS, COMPONENTS, LATENTS = 20, 10, 5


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
    factors = rng.normal(size=(rows, LATENTS)) @ rng.normal(size=(LATENTS, COLUMNS))
    tables = {
        "overlapping": scatter + 0.7 * centres[cluster],
        "separate": scatter + 4 * centres[cluster],
        "factors": factors + rng.normal(size=(rows, COLUMNS)) * rng.uniform(0.5, 1.5, COLUMNS),
    }
    return {name: pd.DataFrame(values).add_prefix("x") for name, values in tables.items()}


def best_of(repeats: int, work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work(*arguments)
        seconds.append(time.perf_counter() - start)
    return result, min(seconds)


def in_process(case: Case, table: pd.DataFrame, threads: int, repeats: int) -> tuple[float, float, str]:
    """Our seconds, the peer's, and both log-likelihoods. Ours cover all of a fit, from typing the columns on."""
    spec: Any = TypeAdapter(Spec).validate_python(case.spec)
    model, ours = best_of(repeats, family(spec.family).fit, spec, table, 1, Runtime(threads=threads))
    values = np.ascontiguousarray(table)
    with threadpool_limits(threads), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        peer, theirs = best_of(repeats, case.peer.fit, values)
    return ours, theirs, f"{model.summary['log_likelihood'] / len(table):.4f} / {peer.score(values):.4f}"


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
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--threads", type=int, default=1, help="in process; the service shares out the cores itself")
    parser.add_argument("--repeats", type=int, default=3, help="the shortest time counts")
    options = parser.parse_args()
    tables = make_tables(options.rows)
    served = over_http(tables, options.repeats)
    print(f"| {options.rows:,} x {COLUMNS} | scikit-learn | In process | Over HTTP | Log-likelihood, ours / theirs |")
    print("|---|---|---|---|---|")
    for case, http in zip(CASES, served, strict=True):
        ours, theirs, likelihoods = in_process(case, tables[case.table], options.threads, options.repeats)
        times = " | ".join(f"{seconds:.2f} s ({theirs / seconds:.1f}x)" for seconds in (ours, http))
        print(f"| {case.name} | {theirs:.2f} s | {times} | {likelihoods} |", flush=True)


if __name__ == "__main__":
    main()
