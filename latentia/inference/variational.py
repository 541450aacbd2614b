"""The variational bound, for any model whose latents have a standard normal prior.

A unit is whatever owns one vector of latents: a row, a picture or a subject. A model enters only as a function from
latents [draw, unit, latent] to log-likelihoods [draw, unit]. One with another normal prior scales the latents itself.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from latentia.distributions.normal import Normal
from latentia.networks.arithmetic import TENSORS

LogLikelihood = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Posterior:
    """Independent normal latents, [unit, latent]."""

    mean: Tensor
    sd: Tensor

    def draw(self, draws: int, generator: torch.Generator) -> Tensor:
        return self.mean + self.sd * torch.randn(draws, *self.mean.shape, generator=generator, device=self.mean.device)

    def log_density(self, latents: Tensor) -> Tensor:
        return Normal().log_density(TENSORS, latents, (self.mean, self.sd**2)).sum(-1)

    def divergence(self) -> Tensor:
        """Kullback-Leibler, from the prior, for each unit and latent."""
        return 0.5 * (self.mean**2 + self.sd**2 - 1) - self.sd.log()


@dataclass(frozen=True)
class CorrelatedPosterior(Posterior):
    """With a full covariance. `sd` is then each latent's given those before it."""

    lean: Tensor  # [unit, latent, latent]: the covariance's Cholesky factor, below its diagonal

    @classmethod
    def of(cls, mean: Tensor, factor: Tensor) -> Self:
        return cls(mean, factor.diagonal(dim1=-2, dim2=-1), factor.tril(-1))

    @property
    def factor(self) -> Tensor:
        return self.lean + self.sd.diag_embed()

    def draw(self, draws: int, generator: torch.Generator) -> Tensor:
        noise = torch.randn(draws, *self.mean.shape, 1, generator=generator, device=self.mean.device)
        return self.mean + (self.factor @ noise.to(self.mean.dtype))[..., 0]

    def log_density(self, latents: Tensor) -> Tensor:
        noise = torch.linalg.solve_triangular(self.factor, (latents - self.mean).movedim(0, -1), upper=False)
        return log_prior(noise.movedim(-1, 0)) - self.sd.log().sum(-1)

    def divergence(self) -> Tensor:
        return super().divergence() + 0.5 * self.lean.square().sum(-1)


def log_prior(latents: Tensor) -> Tensor:
    return Normal().log_density(TENSORS, latents, (0.0, latents.new_ones(()))).sum(-1)


def evidence_bound(
    log_likelihood: LogLikelihood, posterior: Posterior, latents: Tensor, shares: Tensor | None = None
) -> Tensor:
    """A lower bound on each unit's log-likelihood, from draws of its posterior, equal unless given `shares`."""
    at_draws = log_likelihood(latents)
    expected = at_draws.mean(0) if shares is None else (shares * at_draws).sum(0)
    return expected - posterior.divergence().sum(-1)


def log_weights(log_likelihood: LogLikelihood, posterior: Posterior, latents: Tensor) -> Tensor:
    """Importance weights [draw, unit] of draws from the posterior. Their mean is the unit's likelihood."""
    return log_likelihood(latents) + log_prior(latents) - posterior.log_density(latents)


def importance_estimate(log_weight: Tensor) -> Tensor:
    return log_weight.logsumexp(0) - math.log(len(log_weight))


def effective_draws(log_weight: Tensor) -> Tensor:
    return 1 / log_weight.softmax(0).square().sum(0)


def posterior_mode(
    log_likelihood: LogLikelihood, starts: Tensor, steps: int, raise_if_cancelled: Callable[[], None]
) -> Tensor:
    """Each unit's most probable latents, climbing from every one of `starts` [start, unit, latent]."""
    latents = starts.detach().clone().requires_grad_()
    # Rprop keeps a step size for each number, so no unit's path depends on the units beside it.
    optimiser = torch.optim.Rprop([latents], lr=0.05, step_sizes=(1e-6, 1.0))
    best, best_height = starts.detach(), starts.new_full(starts.shape[:2], -math.inf)
    with torch.enable_grad():
        for _ in range(steps):
            raise_if_cancelled()
            height = log_likelihood(latents) + log_prior(latents)
            is_higher = height.detach() > best_height
            best = torch.where(is_higher[..., None], latents.detach(), best)
            best_height = torch.where(is_higher, height.detach(), best_height)
            (latents.grad,) = torch.autograd.grad(-height.sum(), latents)
            optimiser.step()
    return best.take_along_dim(best_height.argmax(0)[None, :, None], 0)[0]
