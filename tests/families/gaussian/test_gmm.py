import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax
from scipy.stats import kstest, norm
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from latentia.errors import DataError, InputError, LimitError
from tests.families.gaussian.fitting import conditional, fit, log_densities, run, with_gaps

WEIGHTS = np.array([0.5, 0.3, 0.2])


def clusters(rows, width=3, seed=0, apart=4):
    rng = np.random.default_rng(seed)
    truth = rng.choice(3, rows, p=WEIGHTS)
    roots = np.eye(width) + rng.normal(size=(3, width, width)) / (2 * width**0.5)
    centres = apart * np.array([np.zeros(width), np.ones(width), (-1.0) ** np.arange(1, width + 1)])
    return centres[truth] + np.einsum("nij,nj->ni", roots[truth], rng.normal(size=(rows, width))), truth


def reported(model):
    return [
        (
            own["weight"],
            np.array([*own["mean"].values()]),
            np.array(own.get("covariance", np.diag([*own["sd"].values()]) ** 2)),
        )
        for own in model.summary["clusters"]
    ]


def log_joint(parts, values):
    return np.array([np.log(weight) + log_densities(mean, spread, values) for weight, mean, spread in parts])


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
@pytest.mark.parametrize(("rows", "width"), [(600, 1), (600, 2), (6_000, 5), (1_500, 50)])
def test_matches_scikit_learn(covariance, rows, width):
    values, _ = clusters(rows, width)
    model = fit("gmm", values, components=3, covariance=covariance, tolerance=1e-12)
    peer = GaussianMixture(3, covariance_type=covariance[:4], tol=1e-12, reg_covar=0, max_iter=999, random_state=0)
    peer.fit(values)
    assert model.summary["bic"] == pytest.approx(peer.bic(values), abs=1e-5)
    np.testing.assert_allclose(run(model, "score", values)["log_likelihood"], peer.score_samples(values), atol=1e-3)
    shares = run(model, "encode", values).filter(like="cluster_prob")
    np.testing.assert_allclose(shares, peer.predict_proba(values)[:, np.argsort(-peer.weights_)], atol=1e-4)


def test_rounded_real_data_reach_the_known_optimum():
    values = load_iris().data
    peer = GaussianMixture(3, tol=1e-9, reg_covar=0, random_state=0).fit(values)
    assert fit("gmm", values, components=3).summary["log_likelihood"] == pytest.approx(
        150 * peer.score(values), abs=0.01
    )


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
def test_with_gaps_the_fit_is_a_peak_of_the_filled_cells_likelihood(covariance):
    values = with_gaps(clusters(400)[0], 0.25)
    model = fit("gmm", values, components=3, covariance=covariance, tolerance=1e-12)
    parts = reported(model)
    expected = logsumexp(log_joint(parts, values), axis=0)
    np.testing.assert_allclose(run(model, "score", values)["log_likelihood"], expected, atol=1e-9)
    assert model.summary["log_likelihood"] == pytest.approx(expected.sum())
    rng = np.random.default_rng(0)
    for _ in range(3):
        shift, stretch = rng.normal(size=(3, 3)), rng.normal(size=(3, 3, 3)) * (np.eye(3) + (covariance == "full"))
        ends = []
        for step in (-1e-4, 1e-4):
            turns = np.eye(3) + step * stretch
            moved = [(w, m + step * d, t @ c @ t.T) for (w, m, c), d, t in zip(parts, shift, turns, strict=True)]
            ends.append(logsumexp(log_joint(moved, values), axis=0).sum())
        assert max(ends) < expected.sum()


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
def test_predict_gives_the_conditional_mean_and_limits(covariance):
    values, _ = clusters(500)
    model = fit("gmm", values, components=3, covariance=covariance)
    asked = with_gaps(values[:30], 0.4)
    predicted, parts = run(model, "predict", asked, interval=0.8), reported(model)
    shares = softmax(log_joint(parts, asked), axis=0)
    filled, lower, upper = (predicted[[f"x{j}{end}" for j in range(3)]].to_numpy() for end in ("", "_lower", "_upper"))
    np.testing.assert_array_equal(filled[~np.isnan(asked)], asked[~np.isnan(asked)])
    for index, row in enumerate(asked):
        gap = np.isnan(row)
        means, variances = np.array([conditional(mean, spread, row) for _, mean, spread in parts]).transpose(1, 0, 2)
        np.testing.assert_allclose(filled[index, gap], shares[:, index] @ means, atol=1e-9)
        for limit, share in ((lower, 0.1), (upper, 0.9)):
            np.testing.assert_allclose(shares[:, index] @ norm.cdf(limit[index, gap], means, variances**0.5), share)


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
def test_samples_have_the_reported_distribution(covariance):
    model = fit("gmm", clusters(20_000)[0], components=3, covariance=covariance)
    parts = reported(model)
    np.testing.assert_allclose([weight for weight, _, _ in parts], WEIGHTS, atol=0.01)
    drawn = run(model, "simulate", n=50_000).to_numpy()
    for line in np.random.default_rng(0).normal(size=(4, 3)):

        def cdf(x, line=line):
            return sum(w * norm.cdf(x, mean @ line, (line @ spread @ line) ** 0.5) for w, mean, spread in parts)

        assert kstest(drawn @ line, cdf).pvalue > 0.001
    np.testing.assert_allclose(run(model, "simulate", n=20_000, latents={"cluster": 2}).mean(), parts[1][1], atol=0.04)


@pytest.mark.parametrize("gaps", [0, 0.15])
def test_bic_finds_the_number_of_clusters(gaps):
    values, truth = clusters(600, 4)
    model = fit("gmm", with_gaps(values, gaps))
    assert model.summary["components"] == 3
    assert min(own["bic"] for own in model.summary["sizes_tried"]) == pytest.approx(model.summary["bic"])
    assert adjusted_rand_score(run(model, "encode", values)["cluster"], truth) > 0.98


@settings(max_examples=8)
@given(st.lists(st.floats(-9, 9), min_size=3, max_size=3), st.floats(-1e3, 1e3))
def test_units_change_no_cluster(exponents, offset):
    values, factors = clusters(200, apart=2)[0].round(1), 10 ** np.array(exponents)
    other = (values + offset) * factors
    first, second = fit("gmm", values, components=3), fit("gmm", other, components=3)
    pd.testing.assert_frame_equal(run(first, "encode", values), run(second, "encode", other), atol=1e-6)
    gap = first.summary["log_likelihood"] - second.summary["log_likelihood"]
    assert gap == pytest.approx(200 * np.log(factors).sum(), abs=1e-4)


def test_threads_change_no_digit():
    values = with_gaps(clusters(60_000)[0], 0.05)
    alone, shared = (fit("gmm", values, components=3, threads=threads) for threads in (1, 3))
    assert alone.summary == shared.summary
    assert run(shared, "score", values)["log_likelihood"].sum() == pytest.approx(shared.summary["log_likelihood"])


def test_long_parallel_clusters_are_found():
    rng = np.random.default_rng(0)
    truth, along = rng.integers(2, size=600), rng.normal(0, 10, 600)
    values = np.column_stack([along, along + 3 * truth + rng.normal(0, 0.3, 600)])
    assert adjusted_rand_score(run(fit("gmm", values, components=2), "encode", values)["cluster"], truth) == 1


@pytest.mark.parametrize("seed", range(3))
def test_many_overlapping_clusters_are_each_found(seed):
    rng = np.random.default_rng(seed)
    centres, truth = 1.5 * rng.normal(size=(12, 10)), rng.integers(12, size=3_000)
    values = centres[truth] + rng.normal(size=(3_000, 10))
    peer = GaussianMixture(12, covariance_type="diag", means_init=centres, tol=1e-7, random_state=0).fit(values)
    model = fit("gmm", values, components=12, covariance="diagonal", restarts=2)
    assert model.summary["log_likelihood"] > 3_000 * peer.score(values) - 0.1


@pytest.mark.parametrize(("rows", "width", "spread"), [(2_000, 2, 1.2), (30_000, 1, 1.0), (500, 3, 0.7)])
def test_rounding_makes_no_clusters(rows, width, spread):
    values = np.random.default_rng(0).normal(5, spread, (rows, width)).round()
    summary = fit("gmm", values).summary
    assert summary["components"] == 1
    np.testing.assert_allclose([*summary["clusters"][0]["sd"].values()], values.std(axis=0))


@pytest.mark.parametrize("copies", [1, 8])
def test_no_component_collapses_onto_a_point(copies):
    values = np.vstack([np.random.default_rng(0).normal(size=(500, 2)), np.full((copies, 2), 30.0)])
    small = fit("gmm", values, components=2).summary["clusters"][1]
    assert small["weight"] == pytest.approx(copies / len(values))
    assert min(small["sd"].values()) > 0.5


def test_a_spike_of_ties_does_not_outweigh_real_clusters():
    values, truth = clusters(900, 3, apart=8)
    rng = np.random.default_rng(1)
    values = np.column_stack([values, rng.exponential(size=900) * (rng.random(900) < 0.6)])
    model = fit("gmm", values, components=3)
    assert adjusted_rand_score(run(model, "encode", values)["cluster"], truth) == 1
    assert min(own["sd"]["x3"] for own in fit("gmm", values, components=6).summary["clusters"]) > 0.05


def test_categories_alone_give_latent_classes():
    rng = np.random.default_rng(0)
    ill = rng.random(4_000) < 0.3
    signs = pd.DataFrame(
        {name: np.where(rng.random(4_000) < np.where(ill, 0.85, 0.1), "yes", "no") for name in "abcde"}
    )
    model = fit("gmm", signs)
    assert [own["weight"] for own in model.summary["clusters"]] == pytest.approx([0.7, 0.3], abs=0.02)
    assert [own["levels"]["a"]["yes"] for own in model.summary["clusters"]] == pytest.approx([0.1, 0.85], abs=0.03)
    every_row = pd.MultiIndex.from_product([["no", "yes"]] * 5, names=list("abcde")).to_frame(index=False)
    assert np.exp(run(model, "score", every_row)["log_likelihood"]).sum() == pytest.approx(1)


@pytest.mark.parametrize("rows", [5, 15])
def test_a_few_rows_make_no_clusters(rows):
    assert fit("gmm", np.random.default_rng(0).normal(size=(rows, 3))).summary["components"] == 1


@pytest.mark.parametrize(
    ("column", "words"),
    [
        (lambda values: values.sum(axis=1), "follows almost exactly"),
        (lambda values: np.r_[1e12, values[:-1, 0]], "Extreme values of x3"),
        (lambda values: np.r_[0.5, 1.5, 2.7, np.full(197, np.nan)], "Too few cells of x3"),
    ],
)
def test_a_harmful_column_is_named(column, words):
    values = np.random.default_rng(0).normal(size=(200, 3))
    model = fit("gmm", np.column_stack([values, column(values)]), components=2, max_iterations=20)
    assert words in " ".join(model.summary["warnings"])


def test_refusals():
    rng = np.random.default_rng(0)
    with pytest.raises(DataError, match=r"too few rows: 8.*diagonal"):
        fit("gmm", rng.normal(size=(8, 10)))
    with pytest.raises(LimitError, match="300 numeric columns"):
        fit("gmm", rng.normal(size=(5, 301)))
    with pytest.raises(InputError, match="from 1 to 2"):
        run(fit("gmm", rng.normal(size=(40, 2)), components=2), "simulate", n=1, latents={"cluster": 3})
