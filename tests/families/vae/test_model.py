import numpy as np
import pytest
import torch
from scipy import optimize, stats

from latentia.errors import DataError, InputError
from latentia.families.options import ScoreOptions
from latentia.inference.variational import log_prior
from latentia.runtime import Runtime
from tests.families.synthesis.support import (
    COVARIANCE,
    MEAN,
    fit,
    halves,
    normal_table,
    numbered,
    pixels_of,
    run,
    share_explained,
)

FRESH = normal_table(500, 1)


@pytest.fixture(scope="module")
def normal():
    return fit("vae", normal_table(3000, 0), epochs=15, hidden=[32])


@pytest.fixture(scope="module")
def discrete():
    rng = np.random.default_rng(0)
    kind = rng.choice(3, 2000, p=[0.6, 0.3, 0.1])
    count = np.where(rng.random(2000) < 0.1 + 0.2 * kind, np.nan, rng.binomial(4, 0.15 + 0.35 * kind))
    return fit("vae", numbered({"kind": np.array(list("xyz"))[kind], "count": count}), epochs=30, hidden=[32])


def test_the_score_is_the_density_in_the_datas_units(normal):
    result = normal.run("score", FRESH, ScoreOptions(seed=1), Runtime())
    errors = result.table["log_likelihood"] - stats.multivariate_normal(MEAN, COVARIANCE).logpdf(FRESH)
    assert result.facts["method"] == "importance"
    assert abs(errors.mean()) < 0.06
    assert errors.abs().median() < 0.2
    assert (
        run(normal, "score", FRESH, method="variational")["log_likelihood"].mean()
        < result.table["log_likelihood"].mean()
    )


def test_an_empty_cell_is_integrated_out(normal):
    scores = run(normal, "score", FRESH.assign(a=np.nan))["log_likelihood"]
    errors = scores - stats.multivariate_normal(MEAN[1:], COVARIANCE[1:, 1:]).logpdf(FRESH[["b", "c"]])
    assert abs(errors.mean()) < 0.05
    assert run(normal, "score", FRESH.head(1) * np.nan)["log_likelihood"].tolist() == [0]


def test_samples_have_the_known_law(normal):
    made = run(normal, "simulate", n=20_000)
    distances = ((made - MEAN) @ np.linalg.inv(COVARIANCE) * (made - MEAN).to_numpy()).sum(axis=1)
    assert stats.kstest(distances, stats.chi2(3).cdf).statistic < 0.03


def test_samples_have_the_probabilities_that_score_reports(discrete):
    counts = run(discrete, "simulate", n=100_000).value_counts(dropna=False)
    reported = np.exp(run(discrete, "score", numbered(counts.index.to_frame()), draws=20_000)["log_likelihood"])
    assert reported.sum() == pytest.approx(1, abs=0.02)
    assert reported.to_numpy() == pytest.approx(counts.to_numpy() / 100_000, rel=0.04, abs=0.001)


def test_predict_gives_the_conditional_mean_and_honest_limits(normal):
    table = run(normal, "predict", FRESH.assign(a=np.nan), interval=0.9)
    slopes = np.linalg.solve(COVARIANCE[1:, 1:], COVARIANCE[1:, 0])
    exact = MEAN[0] + (FRESH[["b", "c"]].to_numpy() - MEAN[1:]) @ slopes
    assert np.abs(table["a"] - exact).mean() < 0.7  # beside a conditional sd of 5.2
    assert table["b"].tolist() == FRESH["b"].tolist()
    truth = FRESH["a"].to_numpy()
    assert ((table["a_lower"] <= truth) & (truth <= table["a_upper"])).mean() == pytest.approx(0.9, abs=0.04)


def test_predict_fills_levels_and_counts(discrete):
    table = run(discrete, "predict", numbered({"kind": [None, None, "y"], "count": [0, 3, np.nan]}), interval=0.9)
    assert table["kind"].tolist() == ["x", "y", "y"]
    assert table["kind_prob"][0] == pytest.approx(0.955, abs=0.04)  # by Bayes' rule
    assert table["count"][2] == pytest.approx(2, abs=0.25)


def test_a_curved_relation_is_learned_and_used_to_fill():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 1500)
    model = fit("vae", numbered({"x": x, "y": x**2 + rng.normal(0, 0.03, 1500)}), epochs=50, hidden=[64, 64])
    made = run(model, "simulate", n=2000)
    assert (made["y"] - made["x"] ** 2).abs().median() < 0.04
    filled = run(model, "predict", numbered({"x": [-0.8, 0, 0.8], "y": np.nan}))
    assert filled["y"].tolist() == pytest.approx([0.64, 0, 0.64], abs=0.06)


def test_the_posteriors_average_to_the_prior(normal):
    table = run(normal, "encode", FRESH)
    for name in normal.latent_names:
        assert table[name].var() + (table[f"{name}_sd"] ** 2).mean() == pytest.approx(1, abs=0.15)
    assert run(normal, "encode", FRESH, method="amortized").equals(table[["row", *normal.latent_names]])


def test_exact_latents_are_scipys_optimum(normal):
    rows = FRESH.head(3)
    found = run(normal, "encode", rows, method="exact")[normal.latent_names].to_numpy()
    cases = normal.coding.read(rows, np.empty((3, 0)))

    def cost(latents, at):
        latents = torch.tensor(latents, dtype=torch.float32)[None, None]
        return -float(normal.network.log_likelihood(cases[at : at + 1], latents) + log_prior(latents))

    for at, latents in enumerate(found):
        assert latents == pytest.approx(optimize.minimize(cost, 0 * latents + 0.5, (at,), "Powell").x, abs=0.02)


def test_pictures_are_embedded_and_scored():
    model, fresh = fit("vae", halves(300, 0), epochs=40, latent_dim=2), halves(100, 1)
    assert share_explained(run(model, "encode", fresh)[["z1", "z2"]], fresh["side"] == "left") > 0.8
    # No model can beat the density of the noise, and one that ignores the latents is far below it.
    ceiling = -96 * stats.norm(scale=0.02).entropy()
    assert ceiling - 40 < run(model, "score", fresh)["log_likelihood"].mean() < ceiling
    made = run(model, "simulate", n=300)
    assert np.diff(pixels_of(made), axis=1).std() == pytest.approx(0.02 * 2**0.5, rel=0.5)
    with pytest.raises(InputError, match="no empty cells"):
        run(model, "predict", fresh)


def test_faulty_scores_are_explained(discrete):
    with pytest.raises(InputError, match="no focei score"):
        run(discrete, "score", FRESH, method="focei")
    with pytest.raises(DataError, match="row 1, column kind"):
        run(discrete, "score", numbered({"kind": ["w"], "count": [1]}))


@pytest.mark.parametrize("hidden", [[], [1, 2]])
def test_a_decoder_with_fewer_units_than_columns_keeps_the_correlations(hidden):
    table = normal_table(600, 0)
    drawn = run(fit("vae", table, epochs=2, hidden=hidden), "simulate", None, n=4000, seed=1)
    np.testing.assert_allclose(drawn.corr(), table.corr(), atol=0.1)
