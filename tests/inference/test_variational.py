"""Against y = 2 z + noise of variance 1, whose posterior and likelihood are known."""

import pytest
import torch
from scipy import stats
from torch.distributions import MultivariateNormal, kl_divergence

from latentia.inference.variational import (
    CorrelatedPosterior,
    Posterior,
    effective_draws,
    evidence_bound,
    importance_estimate,
    log_weights,
    posterior_mode,
)
from latentia.networks.devices import seeded

Y = torch.tensor([[-3.0], [0.5], [2.0]])
EXACT = Posterior(0.4 * Y, torch.full_like(Y, 0.2**0.5))
EVIDENCE = stats.norm(scale=5**0.5).logpdf(Y[:, 0])


def log_likelihood(latents):
    return torch.distributions.Normal(2 * latents, 1).log_prob(Y).sum(-1)


def test_the_bound_falls_short_by_the_divergence_from_the_true_posterior():
    shifted = Posterior(EXACT.mean + 0.2, EXACT.sd)
    for posterior, gap in ((EXACT, 0), (shifted, 0.2**2 / (2 * 0.2))):
        bound = evidence_bound(log_likelihood, posterior, posterior.draw(200_000, seeded(0)))
        assert bound.numpy() == pytest.approx(EVIDENCE - gap, abs=0.01)


def test_importance_sampling_closes_the_gap():
    proposal = Posterior(EXACT.mean + 0.2, 1.5 * EXACT.sd)
    weights = log_weights(log_likelihood, proposal, proposal.draw(50_000, seeded(0)))
    assert importance_estimate(weights).numpy() == pytest.approx(EVIDENCE, abs=0.01)
    even = log_weights(log_likelihood, EXACT, EXACT.draw(100, seeded(0)))
    assert effective_draws(even).numpy() == pytest.approx(100, rel=1e-3)


def test_the_mode_is_the_best_from_any_start():
    def two_peaks(latents):
        return -20 * (latents[..., 0] ** 2 - 1) ** 2 + latents[..., 0]

    assert posterior_mode(log_likelihood, torch.zeros(1, 3, 1), 60, lambda: None).numpy() == pytest.approx(
        EXACT.mean.numpy(), abs=1e-3
    )
    assert float(posterior_mode(two_peaks, torch.tensor([[[-2.0]], [[2.0]]]), 60, lambda: None)) == pytest.approx(
        1, abs=1e-3
    )


def test_a_correlated_posterior_agrees_with_torch():
    mean, factor = torch.tensor([[0.5, -1.0]]), torch.tensor([[[0.8, 0.0], [-0.6, 0.3]]])
    posterior, peer = CorrelatedPosterior.of(mean, factor), MultivariateNormal(mean, scale_tril=factor)
    latents = posterior.draw(50_000, seeded(0))
    torch.testing.assert_close(latents[:, 0].T.cov(), peer.covariance_matrix[0], atol=0.01, rtol=0)
    torch.testing.assert_close(posterior.log_density(latents), peer.log_prob(latents))
    prior = MultivariateNormal(torch.zeros(2), torch.eye(2))
    torch.testing.assert_close(posterior.divergence().sum(-1), kl_divergence(peer, prior))
