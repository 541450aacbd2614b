"""x = mean + loadings z + noise, with z standard normal. Nothing here forms a column-by-column matrix."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from latentia.families.gaussian.density import LOG_TWO_PI

MOST_PRODUCTS = 20_000_000


@dataclass(frozen=True)
class Posterior:
    means: Tensor  # [row, latent]
    covariances: Tensor  # [row, latent, latent], or [1, latent, latent] if every row is complete
    log_density: Tensor  # [row], of the filled cells


@dataclass(frozen=True)
class Factors:
    mean: Tensor  # [column]
    loadings: Tensor  # [column, latent]
    noise: Tensor  # [column], variances
    is_isotropic: bool

    @property
    def size(self) -> int:
        return self.loadings.shape[1]

    @property
    def parameter_count(self) -> int:
        width = len(self.mean)
        covariance = width * self.size - self.size * (self.size - 1) // 2 + (1 if self.is_isotropic else width)
        return width + min(covariance, width * (width + 1) // 2)

    @cached_property
    def _weighted(self) -> Tensor:
        return self.loadings / self.noise[:, None]

    @cached_property
    def _information(self) -> Tensor:
        """What each column's cell adds to the posterior precision, flattened."""
        return (self._weighted[:, :, None] * self.loadings[:, None, :]).flatten(1)

    def posterior(self, numbers: Tensor) -> Posterior:
        offsets = numbers - self.mean
        is_empty = offsets.isnan()
        is_filled = (~is_empty).double() if is_empty.any() else offsets.new_ones(1, len(self.mean))
        offsets.nan_to_num_()
        identity = torch.eye(self.size, dtype=torch.float64)
        if len(is_filled) > 1 and len(self.mean) * self.size**2 <= MOST_PRODUCTS:
            information = (is_filled @ self._information).view(-1, self.size, self.size)
        else:
            information = torch.stack([self._weighted.T * filled @ self.loadings for filled in is_filled])
        roots = torch.linalg.cholesky(information + identity)
        inverses = torch.linalg.solve_triangular(roots, identity, upper=False)
        covariances = inverses.mT @ inverses
        means = ((offsets @ self._weighted)[:, None] @ covariances.squeeze(0))[:, 0]
        # From the residuals, since the shorter form subtracts large numbers when the noise is small.
        residuals = offsets.addmm_(means, self.loadings.T, alpha=-1).mul_(is_filled)
        distances = residuals.square_() @ (1 / self.noise) + means.square().sum(1)
        constants = is_filled @ (self.noise.log() + LOG_TWO_PI) + 2 * roots.diagonal(dim1=1, dim2=2).log().sum(1)
        return Posterior(means, covariances, -(distances + constants) / 2)

    def on_principal_axes(self) -> "Factors":
        """The likelihood is blind to rotations of z. This one makes the latents independent given a complete row."""
        axes = torch.linalg.eigh(self._weighted.T @ self.loadings).eigenvectors.flip(1)
        loadings = self.loadings @ axes
        largest = loadings.gather(0, loadings.abs().argmax(0, keepdim=True))
        return Factors(self.mean, torch.where(largest < 0, -loadings, loadings), self.noise, self.is_isotropic)
