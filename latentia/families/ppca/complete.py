"""Maximum likelihood for a table with no empty cells, from one pass over it."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from latentia.families.gaussian.density import LOG_TWO_PI, Fit
from latentia.families.ppca.factors import Factors
from latentia.features.column import Floats
from latentia.runtime import Runtime

# Shares of a column's variance. Columns that determine one another would otherwise have an infinite likelihood.
LEAST_ISOTROPIC_NOISE = 1e-10
LEAST_DIAGONAL_NOISE = 1e-6


class Scatter:
    """The covariance of centred rows, as `root.T @ root`. The root has no more rows than the table's shorter side."""

    def __init__(self, numbers: Tensor) -> None:
        self.rows, self.width = numbers.shape
        if self.rows > self.width:
            variances, axes = torch.linalg.eigh(numbers.T @ numbers / self.rows)
            self.root = (axes * variances.clamp(min=0).sqrt()).T
        else:
            self.root = numbers / self.rows**0.5
        self.variances = self.root.square().sum(0)

    def spectrum(self, noise: Tensor) -> tuple[Tensor, Tensor]:
        """With columns measured in this noise: the principal variances, largest first, and their mixes of the root."""
        scaled = self.root / noise.sqrt()
        variances, mixes = torch.linalg.eigh(scaled @ scaled.T)
        return variances.flip(0).clamp(min=0), mixes.flip(1)

    def loadings(self, variances: Tensor, mixes: Tensor, size: int) -> Tensor:
        """The best for a given noise: each axis takes the variance that it has beyond the noise."""
        return self.root.T @ mixes[:, :size] * (1 - 1 / variances[:size]).clamp(min=0).sqrt()

    def log_likelihood(self, variances: Tensor, noise: Tensor, size: int) -> float:
        modelled = variances[:size].clamp(min=1)
        misfit = (variances[:size] / modelled).sum() + variances[size:].sum()
        return -self.rows * float(self.width * LOG_TWO_PI + noise.log().sum() + modelled.log().sum() + misfit) / 2


class CompleteFitter:
    """`shape` holds the ratios of the columns' noise variances if it is isotropic, and is None if it is diagonal."""

    def __init__(self, numbers: Tensor, shape: Tensor | None, most_steps: int, runtime: Runtime) -> None:
        self.scatter, self.most_steps, self.runtime = Scatter(numbers), most_steps, runtime
        self.is_isotropic = shape is not None
        self.shape = numbers.new_ones(numbers.shape[1]) if shape is None else shape

    @cached_property
    def _spectrum(self) -> tuple[Tensor, Tensor]:
        return self.scatter.spectrum(self.shape)

    def fit(self, size: int) -> Fit:
        self.runtime.report(stage="fitting", latent_dim=size)
        return self.isotropic(size) if self.is_isotropic else self._diagonal(size)

    def isotropic(self, size: int) -> Fit:
        """The noise is the mean variance along the axes that are left out."""
        variances, mixes = self._spectrum
        level = max(float(variances[size:].sum()) / (self.scatter.width - size), least_level(self.shape))
        return self._with(self.shape * level, variances / level, mixes, size)

    def _diagonal(self, size: int) -> Fit:
        """The loadings have a closed form given the noise, so only the noise is searched."""
        scatter = self.scatter

        def misfit(log_noise: Floats) -> tuple[float, Floats]:
            self.runtime.raise_if_cancelled()
            noise = torch.tensor(log_noise).exp()
            fit = self._with(noise, *scatter.spectrum(noise), size)
            excess = fit.density.loadings.square().sum(1) + noise - scatter.variances
            return -2 * fit.log_likelihood / scatter.rows, (excess / noise).numpy()

        # The likelihood has several peaks. One start is each column's residual from the principal axes.
        residuals = scatter.variances - self.isotropic(size).density.loadings.square().sum(1)
        bounds = [(np.log(LEAST_DIAGONAL_NOISE), 0.0)] * scatter.width
        options: Any = {"maxiter": self.most_steps, "ftol": 1e-12, "gtol": 1e-6}
        searches = [
            minimize(misfit, start.log().numpy(), jac=True, method="L-BFGS-B", bounds=bounds, options=options)
            for start in (residuals.clamp(LEAST_DIAGONAL_NOISE, 1), torch.ones_like(residuals))
        ]
        best = min(searches, key=lambda search: search.fun)
        noise = torch.tensor(best.x).exp()
        fit = self._with(noise, *scatter.spectrum(noise), size)
        return Fit(fit.density, fit.log_likelihood, best.nit, best.nit < self.most_steps)

    def _with(self, noise: Tensor, variances: Tensor, mixes: Tensor, size: int) -> Fit:
        factors = Factors(
            torch.zeros_like(noise), self.scatter.loadings(variances, mixes, size), noise, self.is_isotropic
        )
        return Fit(factors, self.scatter.log_likelihood(variances, noise, size))


def least_level(shape: Tensor) -> float:
    return LEAST_ISOTROPIC_NOISE / float(shape.max())
