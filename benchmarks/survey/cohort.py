"""A cohort with numbers, a count, categories and empty cells: for the networks, and as a file to upload."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logsumexp
from scipy.stats import bernoulli, lognorm, norm, poisson
from sklearn.compose import TransformedTargetRegressor, make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.survey.interfaces import Call
from benchmarks.survey.study import SEED, Study, at_most, near

EPOCHS = 10  # of a `vae`, a `gan` and a search's trials, which would otherwise take most of the survey's time
TRIALS, DRAWS = 4, 5
WARDS = {"medical": 0.5, "surgical": 0.3, "intensive": 0.2}
EMPTY_SHARE, NOISE = 0.1, 2.0
# Enough points to integrate over frailty, a standard normal that all columns but the ward depend on.
GRID = np.linspace(-5, 5, 101)


def given_frailty(frailty: np.ndarray) -> dict[str, Any]:
    return {
        "age": norm(62 + 9 * frailty, 6),
        "grip": norm(30 - 6 * np.tanh(frailty), 2.5),
        "crp": lognorm(0.5, scale=np.exp(1.2 + 0.6 * frailty)),
        "albumin": norm(40 - 3 * frailty, 2),
        "admissions": poisson(np.exp(0.5 + 0.4 * frailty)),
        "walks": bernoulli(expit(0.5 - 1.5 * frailty)),
        "pressure": norm(130 + 8 * frailty, 5),
    }


def cohort(size: int, rng: np.random.Generator) -> pd.DataFrame:
    table = pd.DataFrame(
        {name: law.rvs(random_state=rng) for name, law in given_frailty(rng.normal(size=size)).items()}
    )
    return table.round(3).assign(
        albumin=lambda rounded: rounded["albumin"].mask(rng.random(size) < EMPTY_SHARE),
        walks=np.where(table["walks"], "yes", "no"),
        ward=rng.choice(list(WARDS), size, p=list(WARDS.values())),
    )


def log_joint(table: pd.DataFrame) -> np.ndarray:
    """(rows, grid): the true log density of each row and each frailty, given which cells are filled."""
    cells = table.assign(walks=table["walks"] == "yes")
    total = np.log(table["ward"].map(WARDS).to_numpy(float))[:, None] + norm.logpdf(GRID) + np.log(GRID[1] - GRID[0])
    for name, law in given_frailty(GRID).items():
        values = cells[[name]].to_numpy(float)
        total += np.where(np.isnan(values), 0, (law.logpmf if name in ("admissions", "walks") else law.logpdf)(values))
    return total


def expected_frailty(table: pd.DataFrame) -> np.ndarray:
    joint = log_joint(table)
    return np.exp(joint - logsumexp(joint, 1, keepdims=True)) @ GRID


def as_numbers(table: pd.DataFrame) -> pd.DataFrame:
    wards = {ward: table["ward"] == ward for ward in WARDS}
    numbers = table[list(given_frailty(GRID))].assign(walks=table["walks"] == "yes", empty=table["albumin"].isna())
    return numbers.assign(**wards).astype(float)


def unexplained(target: np.ndarray, embedding: pd.DataFrame) -> float:
    """The share of the target's variance that a linear function of the latents leaves."""
    inputs = embedding.filter(regex=r"^z\d+$").assign(one=1.0).to_numpy(float)
    return np.var(target - inputs @ np.linalg.lstsq(inputs, target)[0]) / np.var(target)


def rmse(errors: Any) -> float:
    return np.sqrt(np.mean(np.square(np.asarray(errors))))


class Cohort(Study):
    def draw(self) -> pd.DataFrame:
        return cohort(self.size, self.rng)


class Files(Cohort):
    @cached_property
    def files(self) -> dict[str, Path]:
        paths = {format: self.folder / f"cohort-{self.size}.{format}" for format in ("csv", "parquet")}
        self.training.to_csv(paths["csv"], index=False)
        self.training.to_parquet(paths["parquet"])
        return paths

    def check_upload(self, dataset: dict[str, Any]) -> None:
        reply = self.api.get(f"/v1/datasets/{dataset['id']}/rows", headers={"Accept": "application/vnd.apache.parquet"})
        (path := self.folder / "stored.parquet").write_bytes(reply.content)
        pd.testing.assert_frame_equal(pd.read_parquet(path), self.training, check_dtype=False, check_exact=True)


class Vae(Cohort):
    def spec(self) -> dict[str, Any]:
        return {"family": "vae", "epochs": EPOCHS}

    @cached_property
    def gaps(self) -> pd.DataFrame:
        return self.held_out.assign(pressure=np.nan)

    def check_fit(self, model: dict[str, Any]) -> None:
        self.check_simulate(self.answer(self.asking("simulate", None, n=self.size)))

    def check_simulate(self, table: pd.DataFrame) -> None:
        found, expected, error = as_numbers(table), as_numbers(self.training), 0.05 + 5 / np.sqrt(self.size)
        near("rows", len(table), self.size, 0.5)
        near("means", found.mean(), expected.mean(), error * expected.std().to_numpy())
        near("correlations", found.corr().fillna(0), expected.corr().fillna(0), error)

    def check_encode(self, table: pd.DataFrame) -> None:
        at_most("frailty that the latents miss", unexplained(expected_frailty(self.held_out), table), 0.25)

    def check_predict(self, table: pd.DataFrame) -> None:
        best = given_frailty(expected_frailty(self.gaps))["pressure"].mean()
        seen = self.held_out["pressure"]
        at_most("error of filled cells", rmse(table["pressure"] - seen), 1.2 * rmse(best - seen))

    def check_score(self, table: pd.DataFrame) -> None:
        emptiness = bernoulli.logpmf(self.held_out["albumin"].isna(), EMPTY_SHARE)
        gaps = table["log_likelihood"] - logsumexp(log_joint(self.held_out), 1) - emptiness
        at_most("median distance from the true log-likelihood", np.median(np.abs(gaps)), 0.8)

    def check_assess(self, report: dict[str, Any]) -> None:
        near("AUC", report["realism"]["real_or_synthetic_auc"]["synthetic"], 0.5, 0.15)
        near("copies", report["privacy"]["copied_rows"]["synthetic"], 0, 0.5)


class Gan(Vae):
    def spec(self) -> dict[str, Any]:
        return {"family": "gan", "epochs": EPOCHS}


def expected_stay(table: pd.DataFrame) -> pd.Series:
    intensive = table["ward"] == "intensive"
    return (
        20 + 5 * np.sin(table["age"] / 8) + np.log(table["crp"]) * (2 + 4 * intensive) - 3 * (table["walks"] == "yes")
    )


class Outcomes(Cohort):
    def draw(self) -> pd.DataFrame:
        table = super().draw()
        return table.assign(stay=self.rng.normal(expected_stay(table), NOISE))

    def spec(self) -> dict[str, Any]:
        return {"family": "supervised", "targets": {"stay": "normal"}}

    def searching(self) -> Call:
        options = {"seed": SEED, "search": {"method": "random", "trials": TRIALS}}
        return Call("fit", self.spec() | {"epochs": EPOCHS, "ensemble": 1}, self.dataset("training"), options)

    def fit_peer(self) -> Any:
        numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
        inputs = make_column_transformer(
            (numbers, make_column_selector(dtype_include="number")), remainder=OneHotEncoder()
        )
        network = MLPRegressor(hidden_layer_sizes=(64, 64), early_stopping=True, max_iter=1000, random_state=SEED)
        peer = make_pipeline(inputs, TransformedTargetRegressor(network, transformer=StandardScaler()))
        return peer.fit(self.training.drop(columns="stay"), self.training["stay"])

    @cached_property
    def peer(self) -> Any:
        return self.fit_peer()

    @cached_property
    def allowed_error(self) -> float:
        """Of a predicted mean from the true one: about what scikit-learn's network reaches."""
        return 1.1 * rmse(self.peer.predict(self.held_out) - expected_stay(self.held_out))

    def predictions(self, model: dict[str, Any]) -> pd.DataFrame:
        return self.answer(Call("predict", model["id"], self.dataset("held_out")))

    def check_fit(self, model: dict[str, Any]) -> None:
        self.check_predict(self.predictions(model))

    def check_search(self, model: dict[str, Any]) -> None:
        losses = [trial["validation_loss"] for trial in model["summary"]["search"]["trials"]]
        near("trials", len(losses), TRIALS, 0.5)
        near("the winner's loss", model["summary"]["validation_loss"], min(losses), 1e-9)
        truth = expected_stay(self.held_out)
        at_most("error of the means", rmse(self.predictions(model)["stay"] - truth), 0.6 * truth.std())

    def check_predict(self, table: pd.DataFrame) -> None:
        at_most("error of the means", rmse(table["stay"] - expected_stay(self.held_out)), self.allowed_error)
        covered = self.held_out["stay"].between(table["stay_lower"], table["stay_upper"])
        near("coverage", covered.mean(), 0.9, 0.01 + 1.5 / np.sqrt(self.size))

    @cached_property
    def laws(self) -> Any:
        """The normal of each held-out row, as `predict` gives it."""
        table = self.predictions(self.model)
        return norm(table["stay"], (table["stay_upper"] - table["stay"]) / norm.ppf(0.95))

    def check_simulate(self, table: pd.DataFrame) -> None:
        draws = table.pivot(index="replicate", columns="row", values="stay").to_numpy()
        scores = (draws - self.laws.mean()) / self.laws.std()
        near("moments", [scores.mean(), scores.std()], [0, 1], 5 / np.sqrt(DRAWS * self.size))

    def check_score(self, table: pd.DataFrame) -> None:
        near("log-likelihoods", table["log_likelihood"], self.laws.logpdf(self.held_out["stay"]), 1e-3)

    def check_encode(self, table: pd.DataFrame) -> None:
        at_most("signal that the last layer misses", unexplained(expected_stay(self.held_out).to_numpy(), table), 0.15)

    def check_assess(self, report: dict[str, Any]) -> None:
        near("RMSE", report["targets"]["stay"]["metrics"]["rmse"], rmse(self.laws.mean() - self.held_out["stay"]), 1e-4)
