"""Numbers from the factors, and each category from a logistic regression on the numbers' embedding."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from latentia.families.gaussian.density import Filling, draw_codes
from latentia.families.gaussian.layout import Layout, Rows
from latentia.families.ppca.factors import Factors
from latentia.runtime import Runtime

MOST_REGRESSION_CELLS = 1_000_000
MOST_REPORTED_LOADINGS = 100_000


@dataclass(frozen=True)
class FactorDensity:
    factors: Factors
    logits: list[Tensor]  # for each category, [latent + 1, level]; the last row is the intercept

    @property
    def parameter_count(self) -> int:
        return self.factors.parameter_count + sum(len(own) * (own.shape[1] - 1) for own in self.logits)

    @property
    def cells_a_row(self) -> int:
        return len(self.factors.mean) + self.factors.size**2 + sum(own.shape[1] for own in self.logits)

    @property
    def latent_names(self) -> list[str]:
        return [f"z{number}" for number in range(1, self.factors.size + 1)]

    def log_density(self, rows: Rows) -> Tensor:
        posterior = self.factors.posterior(rows.numbers)
        total = posterior.log_density
        for log_shares, codes in zip(self._log_levels(posterior.means), rows.codes.T, strict=True):
            total = total + log_shares.gather(1, codes.clamp(min=0)[:, None])[:, 0] * (codes >= 0)
        return total

    def embed(self, rows: Rows) -> dict[str, Tensor]:
        posterior = self.factors.posterior(rows.numbers)
        deviations = posterior.covariances.diagonal(dim1=1, dim2=2).sqrt().expand_as(posterior.means)
        names = [*self.latent_names, *(f"{name}_sd" for name in self.latent_names)]
        return dict(zip(names, [*posterior.means.T, *deviations.T], strict=True))

    def fill(self, rows: Rows) -> Filling:
        factors, posterior = self.factors, self.factors.posterior(rows.numbers)
        means = factors.mean + posterior.means @ factors.loadings.T
        variances = factors.noise.expand_as(means).clone()
        for loadings, covariances in zip(factors.loadings.T, posterior.covariances.unbind(1), strict=True):
            variances += covariances @ factors.loadings.T * loadings
        levels = [log_shares.exp() for log_shares in self._log_levels(posterior.means)]
        return Filling(means.new_ones(1, len(rows)), means[None], variances[None], levels)

    def draw(self, count: int, latents: dict[str, float], rng: np.random.Generator) -> Rows:
        factors = self.factors
        drawn = torch.from_numpy(rng.standard_normal((count, factors.size)))
        for name, value in latents.items():
            drawn[:, self.latent_names.index(name)] = value
        noise = torch.from_numpy(rng.standard_normal((count, len(factors.mean)))) * factors.noise.sqrt()
        numbers = factors.mean + drawn @ factors.loadings.T + noise
        codes = torch.empty(count, len(self.logits), dtype=torch.int64)
        if self.logits:
            for position, log_shares in enumerate(self._log_levels(factors.posterior(numbers).means)):
                codes[:, position] = draw_codes(log_shares.exp(), rng)
        return Rows(numbers, codes)

    def tensors(self) -> dict[str, Tensor]:
        factors = self.factors
        own = {"mean": factors.mean, "loadings": factors.loadings, "noise": factors.noise}
        own["is_isotropic"] = torch.tensor([factors.is_isotropic])
        return own | {f"logits.{position}": logits for position, logits in enumerate(self.logits)}

    def describe(self, layout: Layout) -> dict[str, Any]:
        factors = self.factors
        # Isotropic noise weighs the columns as the fit did. Diagonal noise has no unit, so they weigh alike.
        weights = 1 / factors.noise if factors.is_isotropic else torch.ones_like(factors.noise)
        explained = weights @ factors.loadings.square()
        described = {
            "latent_dim": factors.size,
            "explained_variance": (explained / (explained.sum() + weights @ factors.noise)).tolist(),
            "mean": layout.point(factors.mean),
            "noise_sd": layout.by_name(factors.noise.sqrt().numpy() * layout.scale),
        }
        if factors.loadings.numel() <= MOST_REPORTED_LOADINGS:
            described["loadings"] = layout.by_name(factors.loadings.numpy() * layout.scale[:, None])
        return described

    def _log_levels(self, embedding: Tensor) -> list[Tensor]:
        return [torch.addmm(own[-1], embedding, own[:-1]).log_softmax(1) for own in self.logits]


def fit_logits(embedding: Tensor, codes: Tensor, rng: np.random.Generator, runtime: Runtime) -> Tensor:
    """A long table is thinned, but every level keeps a row, and weights restore each level's share."""
    from sklearn.linear_model import LogisticRegression  # slow to load

    runtime.report(stage="categories")
    rows = rng.permutation(np.flatnonzero(codes.numpy() >= 0))
    labels = codes.numpy()[rows]
    _, firsts, counts = np.unique(labels, return_index=True, return_counts=True)
    if len(counts) == 1:
        return embedding.new_zeros(embedding.shape[1] + 1, 1)
    kept = np.union1d(firsts, np.arange(min(len(rows), MOST_REGRESSION_CELLS // max(len(counts), 20))))
    weights = counts / np.bincount(labels[kept]) * len(kept) / len(rows)
    fitted = LogisticRegression(max_iter=1_000, tol=1e-6)
    fitted.fit(embedding.numpy()[rows[kept]], labels[kept], sample_weight=weights[labels[kept]])
    logits = torch.from_numpy(np.vstack([fitted.coef_.T, fitted.intercept_]))
    return torch.nn.functional.pad(logits, (1, 0)) if len(counts) == 2 else logits
