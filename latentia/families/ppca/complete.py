"""Maximum likelihood for a table with no empty cells, from one pass over it."""

from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from latentia.arrays import Floats
from latentia.families.gaussian.density import LOG_TWO_PI, Fit
from latentia.families.ppca.factors import Factors
from latentia.runtime import Runtime
from latentia.threads import in_threads

# Shares of a column's variance. Columns that determine one another would otherwise have an infinite likelihood.
LEAST_ISOTROPIC_NOISE = 1e-10
LEAST_DIAGONAL_NOISE = 1e-6
MOST_PARTS = 4


class Scatter:
    """The covariance of centred rows, as `root.T @ root`. The root has no more rows than the table's shorter side."""

    def __init__(self, root: Tensor, rows: int) -> None:
        self.root, self.rows, self.width = root, rows, root.shape[1]
        self.variances = root.square().sum(0)

    @classmethod
    def of_rows(cls, numbers: Tensor, runtime: Runtime) -> Self:
        rows, width = numbers.shape
        if rows <= width:
            return cls(numbers / rows**0.5, rows)
        # NumPy computes only half of a symmetric product. The parts are fixed, so threads change no digit.
        parts = np.array_split(numbers.numpy(), min(MOST_PARTS, rows // width))
        return cls.of_covariance(
            torch.from_numpy(np.sum(in_threads(lambda own: own.T @ own, parts, runtime), 0) / rows), rows
        )

    @classmethod
    def of_covariance(cls, covariance: Tensor, rows: int) -> Self:
        variances, axes = torch.linalg.eigh(covariance)
        return cls((axes * variances.clamp(min=0).sqrt()).T, rows)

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

    def __init__(self, scatter: Scatter, shape: Tensor | None, most_steps: int, runtime: Runtime) -> None:
        self.scatter, self.most_steps, self.runtime = scatter, most_steps, runtime
        self.is_isotropic = shape is not None
        self.shape = torch.ones_like(scatter.variances) if shape is None else shape

    @cached_property
    def _spectrum(self) -> tuple[Tensor, Tensor]:
        return self.scatter.spectrum(self.shape)

    def fit(self, size: int) -> Fit:
        self.runtime.report(stage="fitting", latent_dim=size)
        closed = self.isotropic(size)
        if self.is_isotropic:
            return closed
        # The likelihood has several peaks. One start is each column's residual from the principal axes.
        starts = self.scatter.variances - closed.density.loadings.square().sum(1), self.scatter.variances
        return max((self.diagonal(size, start) for start in starts), key=lambda fit: fit.log_likelihood)

    def isotropic(self, size: int) -> Fit:
        """The noise is the mean variance along the axes that are left out."""
        variances, mixes = self._spectrum
        level = max(float(variances[size:].sum()) / (self.scatter.width - size), least_level(self.shape))
        return self._with(self.shape * level, variances / level, mixes, size)

    def diagonal(self, size: int, start: Tensor) -> Fit:
        """The loadings have a closed form given the noise, so only the noise is searched."""
        scatter = self.scatter

        def misfit(log_noise: Floats) -> tuple[float, Floats]:
            self.runtime.raise_if_cancelled()
            noise = torch.tensor(log_noise).exp()
            fit = self._with(noise, *scatter.spectrum(noise), size)
            excess = fit.density.loadings.square().sum(1) + noise - scatter.variances
            return -2 * fit.log_likelihood / scatter.rows, (excess / noise).numpy()

        bounds = [(np.log(LEAST_DIAGONAL_NOISE), np.log(2 * variance)) for variance in scatter.variances.tolist()]
        options: Any = {"maxiter": self.most_steps, "ftol": 1e-12, "gtol": 1e-6}
        first = start.clamp(min=LEAST_DIAGONAL_NOISE).log().numpy()
        best = minimize(misfit, first, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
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
