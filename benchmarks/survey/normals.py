"""Tables for `ppca` and `gmm`. Both are mixtures of normals, so one set of closed forms checks their verbs."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture

from benchmarks.survey.study import SEED, Study, at_most, near

LATENTS, FACTOR_COLUMNS = 4, 16
SHARES, CLUSTER_COLUMNS = (0.4, 0.3, 0.2, 0.1), 8

Component = tuple[float, np.ndarray, np.ndarray]  # a weight, a mean and a covariance


def log_joint(components: list[Component], rows: np.ndarray) -> np.ndarray:
    """(rows, components), of as many leading columns as `rows` has."""
    kept = slice(rows.shape[1])
    return np.column_stack(
        [np.log(w) + multivariate_normal.logpdf(rows, m[kept], c[kept, kept]) for w, m, c in components]
    )


class Normals(Study):
    """Verbs are checked at the model's own parameters, and its likelihood against scikit-learn's."""

    def components(self) -> list[Component]:
        raise NotImplementedError

    def fit_peer(self) -> Any:
        raise NotImplementedError

    @cached_property
    def peer(self) -> Any:
        return self.fit_peer()

    @cached_property
    def gaps(self) -> pd.DataFrame:
        return self.held_out.assign(**{self.held_out.columns[-1]: np.nan})

    def check_fit(self, model: dict[str, Any]) -> None:
        reached = logsumexp(log_joint(self.components(), self.training.to_numpy()), 1).mean()
        near("log-likelihood", model["summary"]["log_likelihood"] / self.size, reached, 1e-6)
        at_most("scikit-learn's log-likelihood", self.peer.score(self.training), reached + 1e-3)

    def check_score(self, table: pd.DataFrame) -> None:
        expected = logsumexp(log_joint(self.components(), self.held_out.to_numpy()), 1)
        near("log-likelihoods", table["log_likelihood"], expected, 1e-6)

    def check_predict(self, table: pd.DataFrame) -> None:
        known, components = self.held_out.to_numpy()[:, :-1], self.components()
        means = [m[-1] + (known - m[:-1]) @ np.linalg.solve(c[:-1, :-1], c[:-1, -1]) for _, m, c in components]
        expected = (softmax(log_joint(components, known), 1) * np.column_stack(means)).sum(1)
        near("filled cells", table[self.held_out.columns[-1]], expected, 1e-6)

    def check_simulate(self, table: pd.DataFrame) -> None:
        found, error = table[self.training.columns], 6 / np.sqrt(self.size)
        near("rows", len(table), self.size, 0.5)
        near("means", found.mean(), self.training.mean(), error * self.training.std().to_numpy())
        near("spreads", found.std() / self.training.std(), 1, error)
        near("correlations", found.corr(), self.training.corr(), error)

    def check_assess(self, report: dict[str, Any]) -> None:
        near("AUC", report["realism"]["real_or_synthetic_auc"]["synthetic"], 0.5, 0.03 + 3 / np.sqrt(self.size))
        near("copies", report["privacy"]["copied_rows"]["synthetic"], 0, 0.5)


class Factors(Normals):
    def draw(self) -> pd.DataFrame:
        loadings = np.random.default_rng(2).uniform(-1.5, 1.5, (LATENTS, FACTOR_COLUMNS))
        signal = self.rng.normal(size=(self.size, LATENTS)) @ loadings + np.linspace(-2, 2, FACTOR_COLUMNS)
        return pd.DataFrame(self.rng.normal(signal, 0.7)).add_prefix("marker")

    def spec(self) -> dict[str, Any]:
        return {"family": "ppca", "latent_dim": LATENTS}

    def fit_peer(self) -> PCA:
        return PCA(LATENTS).fit(self.training)

    def parameters(self) -> list[np.ndarray]:
        return [np.array(list(self.model["summary"][name].values())) for name in ("mean", "loadings", "noise_sd")]

    def components(self) -> list[Component]:
        mean, loadings, noise = self.parameters()
        return [(1, mean, loadings @ loadings.T + np.diag(noise**2))]

    def check_encode(self, table: pd.DataFrame) -> None:
        ((_, mean, covariance),) = self.components()
        expected = (self.held_out.to_numpy() - mean) @ np.linalg.solve(covariance, self.parameters()[1])
        near("posterior means", table.filter(regex=r"^z\d+$"), expected, 1e-6)


class Clusters(Normals):
    def draw(self) -> pd.DataFrame:
        truth, shape = np.random.default_rng(3), (len(SHARES), CLUSTER_COLUMNS)
        centres = truth.uniform(-3, 3, shape)
        roots = np.eye(CLUSTER_COLUMNS) + truth.uniform(-0.3, 0.3, (*shape, CLUSTER_COLUMNS))
        own = self.rng.choice(len(SHARES), self.size, p=SHARES)
        scatter = np.einsum("rij,rj->ri", roots[own], self.rng.normal(size=(self.size, CLUSTER_COLUMNS)))
        return pd.DataFrame(centres[own] + scatter).add_prefix("assay")

    def spec(self) -> dict[str, Any]:
        return {"family": "gmm", "components": len(SHARES)}

    def fit_peer(self) -> GaussianMixture:
        return GaussianMixture(len(SHARES), random_state=SEED).fit(self.training)

    def components(self) -> list[Component]:
        clusters = self.model["summary"]["clusters"]
        return [(own["weight"], np.array(list(own["mean"].values())), np.array(own["covariance"])) for own in clusters]

    def check_encode(self, table: pd.DataFrame) -> None:
        expected = softmax(log_joint(self.components(), self.held_out.to_numpy()), 1)
        near("probabilities", table.filter(like="cluster_prob_"), expected, 1e-6)
        near("clusters", table["cluster"], expected.argmax(1) + 1, 0.5)
