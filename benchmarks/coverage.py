"""How often 95% intervals hold the true values, over simulated trials.

python -m benchmarks.coverage [TRIALS]
"""

import sys

import numpy as np
import pandas as pd

from latentia.families.nlme.model import NlmeModel
from latentia.families.options import SimulateOptions
from latentia.families.specs import NlmeSpec
from latentia.runtime import Runtime

SUBJECTS = 100
CODE = """
param tvcl = 3 positive
param tvv = 40 positive
param tvka = 1.5 positive
param prop_sd = 0.2 positive
latent eta_cl, eta_v, eta_ka ~ Normal(var=0.15)
covariate WT
cp = central / (tvv * WT / 70 * exp(eta_v))
ka = tvka * exp(eta_ka)
depot' = -ka * depot
central' = ka * depot - tvcl * (WT / 70)^0.75 * exp(eta_cl) * cp
observe DV ~ LogNormal(log(cp), sd=prop_sd)
"""
TRUTH = {"tvcl": 4, "tvv": 50, "tvka": 1, "prop_sd": 0.15, "var(eta_cl)": 0.09, "var(eta_v)": 0.06, "var(eta_ka)": 0.2}


def covered(method: str, seed: int) -> dict[str, bool]:
    """The intervals are normal on the log scale, as suits values that are positive."""
    spec = NlmeSpec.model_validate({"family": "nlme", "code": CODE, "method": method, "draws": 128})
    design = {"n": SUBJECTS, "regimens": {"one": {"amount": 100}}, "times": [0.25, 0.5, 1, 2, 4, 8, 12, 24]}
    options = SimulateOptions.model_validate(design | {"dose_rows": True, "seed": seed})
    weights = pd.DataFrame({"WT": np.linspace(45, 110, 200)})
    data = NlmeModel.define(spec, TRUTH).simulate(weights, options, Runtime()).table
    summary = NlmeModel.fit(spec, data, seed, Runtime(threads=2)).summary
    # A fit that fails to converge, or to give an error, counts as a miss.
    return {
        name: bool(summary["converged"] and p["rse"] and abs(np.log(p["estimate"] / TRUTH[name])) < 1.96 * p["rse"])
        for name, p in summary["parameters"].items()
    }


def main() -> None:
    trials = int(sys.argv[1]) if len(sys.argv) > 1 else 400
    print(
        "| Method | " + " | ".join(f"`{name}`" for name in TRUTH) + " | All |\n|---" + "|---" * (len(TRUTH) + 1) + "|"
    )
    for method in ("focei", "importance"):
        shares = pd.DataFrame([covered(method, seed) for seed in range(trials)]).mean()
        print(f"| `{method}` | " + " | ".join(f"{share:.1%}" for share in [*shares, shares.mean()]) + " |", flush=True)


if __name__ == "__main__":
    main()
