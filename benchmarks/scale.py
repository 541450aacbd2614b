"""Fits a model with two latents to a very large trial over HTTP, by the default method and by `variational`.

python -m benchmarks.scale [--subjects N]
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.serving import fresh_service, megabytes, timed_fit, upload

MODEL = Path(__file__).parent / "models" / "bolus-1cmt.model"
TRUTH = {"tvcl": 2, "tvv": 20, "sigma": 0.15, "var(eta_cl)": 0.09, "cov(eta_cl,eta_v)": 0.03, "var(eta_v)": 0.04}
DOSE, TIMES = 100, np.array([0.5, 2, 4, 8, 12, 24])


def simulated_trial(subjects: int) -> bytes:
    """From the closed form, so that the data owe nothing to the service."""
    rng = np.random.default_rng(1)
    tvcl, tvv, sigma, var_cl, cov, var_v = TRUTH.values()
    latents = rng.multivariate_normal([0, 0], [[var_cl, cov], [cov, var_v]], subjects)
    cl, v = (np.exp(latents) * [tvcl, tvv]).T[..., None]
    values = DOSE / v * np.exp(-cl / v * TIMES + sigma * rng.standard_normal((subjects, len(TIMES))))
    columns = {
        "ID": np.repeat(np.arange(subjects) + 1, len(TIMES) + 1),
        "TIME": np.tile(np.append(0, TIMES), subjects),
        "AMT": np.tile(np.append(DOSE, 0 * TIMES), subjects),
        "DV": np.column_stack([np.full(subjects, np.nan), values]).ravel(),
    }
    return pd.DataFrame(columns).to_csv(index=False, float_format="%.6g").encode()


def measure(method: str | None, subjects: int) -> tuple[dict[str, Any], float, float]:
    """The summary, the seconds, and the peak gigabytes of the service's largest process, as Linux counts them."""
    spec = {"family": "nlme", "code": MODEL.read_text(), "method": method}
    with TemporaryDirectory() as folder, fresh_service(folder) as api:
        model, seconds = timed_fit(api, upload(api, simulated_trial(subjects)), spec)
        return model["summary"], seconds, max(megabytes(folder, "VmHWM").values()) / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--subjects", type=int, default=60_000)
    subjects = parser.parse_args().subjects
    print("| Method | Time | Peak memory | Converged | Worst error | Worst error in standard errors |")
    print("|---|---|---|---|---|---|")
    for method in (None, "variational"):
        summary, seconds, gigabytes = measure(method, subjects)
        found = pd.DataFrame(summary["parameters"]).loc[["estimate", "se"], list(TRUTH)].astype(float)
        errors = (found.loc["estimate"] - pd.Series(TRUTH)).abs()
        share, standard = (errors / pd.Series(TRUTH)).max(), (errors / found.loc["se"]).max(skipna=False)
        cells = f"{seconds:.1f} s", f"{gigabytes:.1f} GB", str(summary["converged"]), f"{share:.1%}", f"{standard:.1f}"
        print(f"| `{summary['method']}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
