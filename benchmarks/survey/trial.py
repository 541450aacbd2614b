"""A trial of repeated infusions, whose concentrations have a closed form."""

from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import norm

from benchmarks.survey.study import Study, at_most, near

MODEL = Path(__file__).parents[1] / "models" / "infusion-renal.model"
TRUTH = {"tvcl": 4.2, "tvv": 38, "renal": 0.8, "sigma": 0.12, "var(eta_cl)": 0.08, "var(eta_v)": 0.05}
DOSE, HOURS, STARTS = 900, 1.5, np.array([0, 12, 24])
TIMES = np.array([1, 2, 6, 11.5, 14, 23.5, 26, 36])
REPLICATES, VPC_REPLICATES, RESAMPLES = 100, 200, 20
FITS = count(1)

Values = dict[str, float]


def log_concentrations(values: Values, crcl: np.ndarray, latents: np.ndarray) -> np.ndarray:
    """(subjects, times), from `crcl` (subjects) and `latents` (subjects, 2)."""
    cl = values["tvcl"] * (crcl / 90) ** values["renal"] * np.exp(latents[:, 0])
    rate = (cl / (values["tvv"] * np.exp(latents[:, 1])))[:, None, None]
    since = np.maximum(TIMES[:, None] - STARTS, 0)
    infused = np.minimum(since, HOURS)
    return np.log(DOSE / HOURS / cl[:, None] * (-np.expm1(-rate * infused) * np.exp(-rate * (since - infused))).sum(2))


def variances(values: Values) -> np.ndarray:
    return np.array([values["var(eta_cl)"], values["var(eta_v)"]])


def log_draws(values: Values, crcl: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    latents = rng.normal(size=(len(crcl), 2)) * np.sqrt(variances(values))
    return rng.normal(log_concentrations(values, crcl, latents), values["sigma"])


def samples_of(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Each subject's CRCL, and the logs of its concentrations."""
    crcl, seen = table.dropna(subset="DV")[["CRCL", "DV"]].to_numpy().T.reshape(2, -1, len(TIMES))
    return crcl[:, 0], np.log(seen)


def conditional(values: Values, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Each subject's mode by Gauss-Newton, and its FOCEI log-likelihood."""
    crcl, logs = samples_of(table)
    modes, sigma, prior = np.zeros((len(crcl), 2)), values["sigma"], 1 / variances(values)
    for _ in range(40):
        means = log_concentrations(values, crcl, modes)
        slopes = (
            np.stack([log_concentrations(values, crcl, modes + step) - means for step in 1e-7 * np.eye(2)], 1) / 1e-7
        )
        precision = slopes @ slopes.mT / sigma**2 + np.diag(prior)
        gradient = slopes @ (logs - means)[..., None] / sigma**2 - (prior * modes)[..., None]
        modes = modes + np.linalg.solve(precision, gradient)[..., 0]
    joint = (norm.logpdf(logs, means, sigma) - logs).sum(1) + norm.logpdf(modes, 0, prior**-0.5).sum(1)
    return modes, joint - np.linalg.slogdet(precision / (2 * np.pi))[1] / 2


class Trial(Study):
    """Verbs are checked at the model's own estimates, and the estimates against the truth."""

    def draw(self) -> pd.DataFrame:
        crcl = self.rng.uniform(25, 140, self.size).round()
        seen = np.exp(log_draws(TRUTH, crcl, self.rng))
        doses = pd.DataFrame({"CRCL": crcl, "TIME": 0.0, "AMT": DOSE, "RATE": DOSE / HOURS, "II": 12, "ADDL": 2})
        samples = doses[["CRCL"]].loc[doses.index.repeat(len(TIMES))]
        samples = samples.assign(TIME=np.tile(TIMES, self.size), DV=seen.ravel())
        return pd.concat([doses, samples]).sort_index(kind="stable").rename(lambda id: id + 1).reset_index(names="ID")

    def spec(self) -> dict[str, Any]:
        """A constant too small to matter makes each fit compile a model that the service has not seen."""
        return {"family": "nlme", "code": MODEL.read_text().replace("central / v", f"central / (v + {next(FITS)}e-14)")}

    @cached_property
    def values(self) -> Values:
        return {name: entry["estimate"] for name, entry in self.model["summary"]["parameters"].items()}

    def check_fit(self, model: dict[str, Any]) -> None:
        summary = model["summary"]
        found = pd.DataFrame(summary["parameters"])[list(TRUTH)]
        near("converged", summary["converged"], True, 0.5)
        near("estimates", found.loc["estimate"], list(TRUTH.values()), 4 * found.loc["se"].to_numpy(float))
        reached = conditional(found.loc["estimate"].to_dict(), self.training)[1].sum()
        near("log-likelihood", summary["log_likelihood"], reached, 1e-4 * self.size)
        at_most("the truth's log-likelihood", conditional(TRUTH, self.training)[1].sum(), reached)

    def check_simulate(self, table: pd.DataFrame) -> None:
        found = np.log(table["DV"].to_numpy()).reshape(REPLICATES * self.size, len(TIMES))
        crcl = np.tile(samples_of(self.held_out)[0], REPLICATES)
        typical = log_concentrations(self.values, crcl, np.zeros((len(crcl), 2)))
        found, expected = found - typical, log_draws(self.values, crcl, self.rng) - typical
        error = 7 * expected.std(0) / np.sqrt(len(crcl))
        near("means", found.mean(0), expected.mean(0), error)
        near("spreads", found.std(0), expected.std(0), error)

    def check_encode(self, table: pd.DataFrame) -> None:
        near("modes", table[["eta_cl", "eta_v"]], conditional(self.values, self.held_out)[0], 1e-4)

    def check_predict(self, table: pd.DataFrame) -> None:
        crcl, modes = samples_of(self.held_out)[0], conditional(self.values, self.held_out)[0]
        near("PRED", np.log(table["PRED"]), log_concentrations(self.values, crcl, 0 * modes).ravel(), 1e-6)
        near("IPRED", np.log(table["IPRED"]), log_concentrations(self.values, crcl, modes).ravel(), 1e-4)

    def check_score(self, table: pd.DataFrame) -> None:
        near("log-likelihoods", table["log_likelihood"], conditional(self.values, self.held_out)[1], 1e-4)

    def check_vpc(self, table: pd.DataFrame) -> None:
        crcl, logs = samples_of(self.held_out)
        middle = table[table["quantile"] == 0.5]
        near("observed medians", middle["observed"], np.median(np.exp(logs), 0), 1e-4)
        medians = np.median([log_draws(self.values, crcl, self.rng) for _ in range(VPC_REPLICATES)], axis=1)
        expected = np.quantile(medians, [0.025, 0.5, 0.975], axis=0).T
        near("bands", np.log(middle[["lower", "median", "upper"]]), expected, 1.2 * medians.std(0)[:, None])

    def check_assess(self, report: dict[str, Any]) -> None:
        expected = conditional(self.values, self.held_out)[1].sum()
        near("log-likelihood", report["log_likelihood"], expected, 1e-4 * self.size)
        near("coverage", report["responses"]["DV"]["coverage_90"], 0.9, 1 / np.sqrt(self.size))

    def check_bootstrap(self, report: dict[str, Any]) -> None:
        found, fitted = (pd.DataFrame(each["parameters"])[list(TRUTH)] for each in (report, self.model["summary"]))
        near("converged refits", report["converged"], RESAMPLES, 1)
        near("errors over the sandwich's", np.log((found.loc["se"] / fitted.loc["se"]).to_numpy(float)), 0, np.log(2))
