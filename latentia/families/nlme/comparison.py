"""Fitted models side by side."""

import numpy as np
import pandas as pd
from scipy.stats import chi2

from latentia.errors import InputError
from latentia.families.base import Model, Result

FIELDS = ["converged", "estimated_parameters", "log_likelihood", "ofv", "aic", "bic"]


def compare(models: dict[str, Model]) -> Result:
    """Each is tested against the first, on the assumption that the smaller of the two is nested in the larger."""
    if len(models) < 2:
        raise InputError("A comparison needs two different models or more.")
    first_name, first = next(iter(models.items()))
    for name, model in models.items():
        if "samples_sha256" not in model.summary:
            raise InputError(f"Model {name} is not a fitted nlme model, and has no objective to compare. Fit it first.")
        if model.summary["method"] != first.summary["method"]:
            raise InputError(
                f"Model {name} was fitted by {model.summary['method']} and model {first_name} by "
                f"{first.summary['method']}, so their objectives cannot be compared. Refit them by one method."
            )
        if model.summary["samples_sha256"] != first.summary["samples_sha256"]:
            raise InputError(
                f"Models {name} and {first_name} were fitted to different data, so their objectives cannot be "
                "compared. Refit them to the same samples, with the same `where` and censoring."
            )
    table = pd.DataFrame([{"model": name} | {key: m.summary[key] for key in FIELDS} for name, m in models.items()])
    table = table.astype({"aic": float, "bic": float})
    gain = 2 * (table["log_likelihood"] - table["log_likelihood"][0])
    extra = table["estimated_parameters"] - table["estimated_parameters"][0]
    # A model with networks has no AIC, since its weights are no whole degrees of freedom.
    extra = extra.where((table["aic"] + table["aic"][0]).notna())
    table = table.assign(
        delta_aic=table["aic"] - table["aic"].min(),
        delta_bic=table["bic"] - table["bic"].min(),
        likelihood_ratio=gain,
        df=extra,
        p_value=chi2.sf(gain * np.sign(extra), extra.abs()),
    )
    if first.summary["method"] == "importance":
        table["monte_carlo_error"] = [model.summary["monte_carlo_error"] for model in models.values()]
    return Result(table, {"method": first.summary["method"], "reference": first_name})
