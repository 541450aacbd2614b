"""Probabilistic PCA, written as a population model: every method must give the one closed-form answer."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal

from tests.families.gaussian import fitting as gaussian
from tests.support import define, estimates, fit, run, table

METHODS = ["focei", "laplace", "importance", "variational"]
SUBJECTS, WIDTH = 60, 4
# A zero above the diagonal of the loadings pins their rotation, and correlates the posterior.
CODE = """
param m1 = 0
param m2 = 0
param m3 = 0
param m4 = 0
param a1 = 1 positive
param a2 = 1
param a3 = 1
param a4 = 1
param b2 = 1 positive
param b3 = 1
param b4 = 1
param noise = 1 positive
latent y ~ Normal(var=1) fixed
latent z ~ Normal(var=1) fixed
early = if(t == 1, m1 + a1 * y, m2 + a2 * y + b2 * z)
late = if(t == 3, m3 + a3 * y + b3 * z, m4 + a4 * y + b4 * z)
observe DV ~ Normal(if(t < 3, early, late), sd=noise)
"""
RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(SUBJECTS, 2)) @ [[1, 1.5, 2, 0.5], [0, 1, 1.5, 2]] + RNG.normal(1, 0.5, (SUBJECTS, WIDTH))
SUBJECT, PLACE = np.divmod(np.arange(ROWS.size), WIDTH)
DATA = table(pd.DataFrame({"ID": SUBJECT + 1, "TIME": PLACE + 1, "DV": ROWS.ravel()}))

# Tipping and Bishop's maximum of the likelihood, and the posterior there.
MEAN = ROWS.mean(axis=0)
SPECTRUM, AXES = np.linalg.eigh(np.cov(ROWS.T, ddof=0))
NOISE = SPECTRUM[:2].mean() ** 0.5
TURNED = np.linalg.qr((AXES[:, 2:] * np.sqrt(SPECTRUM[2:] - NOISE**2)).T).R.T
LOADINGS = TURNED * np.sign(np.diag(TURNED))
LOG_LIKELIHOODS = multivariate_normal(MEAN, LOADINGS @ LOADINGS.T + NOISE**2 * np.eye(WIDTH)).logpdf(ROWS)
COVARIANCE = np.linalg.inv(np.eye(2) + LOADINGS.T @ LOADINGS / NOISE**2)
MEANS = (ROWS - MEAN) @ LOADINGS @ COVARIANCE / NOISE**2
NAMES = ["m1", "m2", "m3", "m4", "a1", "a2", "a3", "a4", "b2", "b3", "b4", "noise"]
BEST = dict(zip(NAMES, [*MEAN, *LOADINGS[:, 0], *LOADINGS[1:, 1], NOISE], strict=True))


def test_ppca():
    model = gaussian.fit("ppca", ROWS, latent_dim=2)
    np.testing.assert_allclose(gaussian.run(model, "score", ROWS)["log_likelihood"], LOG_LIKELIHOODS)
    turn = np.linalg.pinv(LOADINGS) @ np.array([*model.summary["loadings"].values()])
    encoded = gaussian.run(model, "encode", ROWS)
    np.testing.assert_allclose(turn @ turn.T, np.eye(2), atol=1e-9)
    np.testing.assert_allclose(encoded[["z1", "z2"]], MEANS @ turn, atol=1e-9)
    np.testing.assert_allclose(encoded[["z1_sd", "z2_sd"]] ** 2, [np.diag(turn.T @ COVARIANCE @ turn)] * SUBJECTS)


@pytest.mark.parametrize("method", METHODS)
def test_each_method_scores_the_likelihood(method):
    scored = run(define(CODE, BEST), "score", DATA, method=method, seed=1)
    tolerance = 5 * scored["monte_carlo_error"].mean() if method == "importance" else 1e-7
    np.testing.assert_allclose(scored["log_likelihood"], LOG_LIKELIHOODS, atol=tolerance, rtol=0)


@pytest.mark.parametrize("method", METHODS)
def test_each_method_fits_the_maximum_and_the_posterior(method):
    model = fit(CODE, DATA, method=method)
    tolerance = 0.002 + 4 * model.summary.get("monte_carlo_error", 0)
    assert model.summary["converged"]
    assert model.summary["log_likelihood"] == pytest.approx(LOG_LIKELIHOODS.sum(), abs=tolerance)
    errors = estimates(model, "se")
    assert max(abs(model.values[name] - value) / errors[name] for name, value in BEST.items()) < 0.05

    encoded = run(model, "encode", DATA, values=BEST, method="variational" if method == "variational" else "exact")
    np.testing.assert_allclose(encoded[["y", "z"]], MEANS, atol=1e-7)
    np.testing.assert_allclose(encoded[["y_sd", "z_sd"]] ** 2, [np.diag(COVARIANCE)] * SUBJECTS)


def test_variational_draws_have_the_posterior_correlation():
    assert COVARIANCE[0, 1] / np.sqrt(np.diag(COVARIANCE).prod()) < -0.5
    drawn = run(define(CODE, BEST), "encode", DATA, method="variational", draws=500, seed=1, keep=["TIME"])
    assert list(drawn) == ["ID", "draw", "y", "z", "TIME"]
    assert drawn["draw"].tolist() == list(range(1, 501)) * SUBJECTS
    gaps = drawn[["y", "z"]].to_numpy() - MEANS[drawn["ID"].astype(int) - 1]
    np.testing.assert_allclose(gaps.T @ gaps / len(gaps), COVARIANCE, rtol=0.04)
