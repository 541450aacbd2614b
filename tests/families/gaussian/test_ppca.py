import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import kstest, norm
from sklearn.decomposition import PCA, FactorAnalysis

from latentia.errors import DataError, InputError
from latentia.families.ppca.incomplete import IncompleteFitter
from tests.families.gaussian.fitting import conditional, fit, log_densities, run, with_gaps


def factors(rows, width=8, size=3, noise=0.5, seed=0):
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=(rows, size)) @ rng.normal(size=(size, width))
    return signal + noise * rng.normal(size=(rows, width)) + rng.normal(size=width)


def reported(model):
    mean, loadings, noise = (np.array([*model.summary[key].values()]) for key in ("mean", "loadings", "noise_sd"))
    return mean, loadings, loadings @ loadings.T + np.diag(noise**2)


@pytest.mark.parametrize("size", [1, 3, 7])
def test_matches_scikit_learn(size):
    values = factors(500)
    # scikit-learn divides by n - 1, where maximum likelihood divides by n.
    peer = PCA(size).fit(values.mean(axis=0) + (values - values.mean(axis=0)) * np.sqrt(499 / 500))
    model = fit("ppca", values, latent_dim=size)
    np.testing.assert_allclose(run(model, "score", values)["log_likelihood"], peer.score_samples(values))
    assert model.summary["log_likelihood"] == pytest.approx(500 * peer.score(values), rel=1e-12)
    loadings = reported(model)[1]
    np.testing.assert_allclose(np.abs(loadings / np.linalg.norm(loadings, axis=0)), np.abs(peer.components_.T))


def test_diagonal_noise_matches_factor_analysis():
    values = factors(500, noise=np.linspace(0.4, 1.5, 8)) * np.geomspace(0.01, 100, 8)
    peer = FactorAnalysis(3, tol=1e-9, max_iter=20_000, svd_method="lapack", noise_variance_init=values.var(axis=0))
    model = fit("ppca", values, latent_dim=3, noise="diagonal")
    expected = peer.fit(values).score_samples(values)
    assert model.summary["log_likelihood"] == pytest.approx(expected.sum(), abs=1e-4)
    np.testing.assert_allclose(run(model, "score", values)["log_likelihood"], expected, atol=0.01)


def test_more_columns_than_rows():
    values = factors(40, width=300)
    model = fit("ppca", values)
    assert model.summary["latent_dim"] == 3
    variances = np.linalg.eigvalsh(np.cov(values.T, ddof=0))
    assert model.summary["noise_sd"]["x0"] ** 2 == pytest.approx(variances[:-3].mean())
    mean, _, covariance = reported(model)
    assert model.summary["log_likelihood"] == pytest.approx(log_densities(mean, covariance, values).sum())


@pytest.mark.parametrize("noise", ["isotropic", "diagonal"])
def test_with_gaps_no_optimiser_finds_more(noise):
    values = factors(200, width=4, size=1)
    values[:, :2] = with_gaps(values[:, :2], 0.4)
    model = fit("ppca", values, latent_dim=1, noise=noise, tolerance=1e-10)

    def misfit(point):
        covariance = np.outer(point[4:8], point[4:8]) + np.exp(point[8:]) * np.eye(4)
        return -log_densities(point[:4], covariance, values).sum()

    best = minimize(misfit, np.r_[np.nanmean(values, axis=0), np.ones(4), np.zeros(4 if noise == "diagonal" else 1)])
    assert model.summary["log_likelihood"] == pytest.approx(-best.fun, abs=1e-4)


@pytest.mark.parametrize("noise", ["isotropic", "diagonal"])
def test_both_forms_of_em_reach_one_peak(noise, monkeypatch):
    values, peaks = with_gaps(factors(300), 0.2), []
    for step in (IncompleteFitter._step_by_gaps, IncompleteFitter._step_by_latents):
        monkeypatch.setattr(IncompleteFitter, "_step", step)
        peaks.append(fit("ppca", values, latent_dim=3, noise=noise, tolerance=1e-10).summary["log_likelihood"])
    assert peaks[0] == pytest.approx(peaks[1], abs=1e-4)


@pytest.mark.parametrize("noise", ["isotropic", "diagonal"])
def test_the_posterior_and_the_filled_cells_are_exact(noise):
    values = with_gaps(factors(300), 0.3)
    model = fit("ppca", values, latent_dim=3, noise=noise)
    mean, loadings, covariance = reported(model)
    asked = np.vstack([values[:20], np.full(8, np.nan)])
    scores = run(model, "score", asked)["log_likelihood"]
    np.testing.assert_allclose(scores, log_densities(mean, covariance, asked), atol=1e-12)
    encoded, predicted = run(model, "encode", asked), run(model, "predict", asked, interval=0.9)
    joint = np.block([[np.eye(3), loadings.T], [loadings, covariance]])
    for index, row in enumerate(asked):
        means, variances = conditional(np.r_[np.zeros(3), mean], joint, np.r_[np.full(3, np.nan), row])
        np.testing.assert_allclose(encoded.iloc[index, 1:], np.r_[means[:3], variances[:3] ** 0.5], atol=1e-9)
        names = [f"x{column}" for column in np.flatnonzero(np.isnan(row))]
        np.testing.assert_allclose(predicted.loc[index, names].to_numpy(float), means[3:])
        upper = predicted.loc[index, [f"{name}_upper" for name in names]].to_numpy(float)
        np.testing.assert_allclose(upper, norm.ppf(0.95, means[3:], variances[3:] ** 0.5))


@pytest.mark.parametrize("noise", ["isotropic", "diagonal"])
@pytest.mark.parametrize("gaps", [0, 0.2])
def test_bic_finds_the_size(noise, gaps):
    assert fit("ppca", with_gaps(factors(600, width=12), gaps), noise=noise).summary["latent_dim"] == 3


def test_samples_have_the_reported_distribution():
    model = fit("ppca", factors(20_000), latent_dim=3)
    mean, loadings, covariance = reported(model)
    drawn = run(model, "simulate", n=50_000).to_numpy()
    for line in np.random.default_rng(0).normal(size=(4, 8)):
        assert kstest(drawn @ line, norm(mean @ line, (line @ covariance @ line) ** 0.5).cdf).pvalue > 0.001
    decoded = run(model, "simulate", n=20_000, latents={"z1": 1, "z2": 0, "z3": -0.5})
    np.testing.assert_allclose(decoded.mean(), mean + loadings @ [1, 0, -0.5], atol=0.02)


def test_columns_in_unlike_units_are_standardised_and_the_density_stays_in_their_units():
    values = factors(300) * np.geomspace(1, 1e4, 8)
    model = fit("ppca", values, latent_dim=2)
    assert "standard deviations" in model.summary["warnings"][0]
    scaled = fit("ppca", values / values.std(axis=0), latent_dim=2, standardize=False)
    expected = scaled.summary["log_likelihood"] - 300 * np.log(values.std(axis=0)).sum()
    assert model.summary["log_likelihood"] == pytest.approx(expected)
    assert np.ptp([*fit("ppca", values, standardize=False).summary["noise_sd"].values()]) < 1e-9


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_a_computed_column_is_pointed_out(gaps):
    values = factors(200, width=3)
    values = with_gaps(np.column_stack([values, values.sum(axis=1)]), gaps)
    assert "almost exactly" in " ".join(fit("ppca", values).summary["warnings"])


def test_a_category_follows_the_embedding():
    rng = np.random.default_rng(0)
    values = factors(4_000, size=1, noise=0.1)
    risk = expit(2 * (values[:, 0] - values[:, 0].mean()) / values[:, 0].std())
    frame = pd.DataFrame(values).add_prefix("x").assign(ill=np.where(rng.random(4_000) < risk, "yes", "no"))
    model = fit("ppca", frame, latent_dim=1)
    alone = run(model, "score", frame.assign(ill=None))["log_likelihood"]
    shares = {
        ill: np.exp(run(model, "score", frame.assign(ill=ill))["log_likelihood"] - alone) for ill in ("no", "yes")
    }
    np.testing.assert_allclose(shares["no"] + shares["yes"], 1)
    assert np.abs(shares["yes"] - risk).mean() < 0.05
    real, drawn = (own.groupby("ill")["x1"].mean() for own in (frame, run(model, "simulate", n=20_000)))
    np.testing.assert_allclose(drawn, real, atol=0.05 * frame["x1"].std())


def test_refusals():
    with pytest.raises(InputError, match="less than the 8 numeric columns"):
        fit("ppca", factors(50), latent_dim=8)
    with pytest.raises(DataError, match="too few rows: 4"):
        fit("ppca", factors(4), latent_dim=3)
    with pytest.raises(DataError, match="two or more columns"):
        fit("ppca", factors(50, width=1))
    with pytest.raises(InputError, match="no latent `z3`"):
        run(fit("ppca", factors(50), latent_dim=2), "simulate", n=1, latents={"z3": 0})
