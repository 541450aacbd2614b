"""Fits to data whose law is known, and the agreement of the verbs with one another."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import special, stats

from latentia.families.supervised.calibration import calibrate, coverage_doubts
from latentia.families.supervised.likelihood import Likelihood
from latentia.families.supervised.targets import label_matrix, learn_targets
from latentia.runtime import Runtime
from tests.families.supervised.fits import fit, numbered, run, spec, stored

FULL = {"covariance": "full"}
TARGETS = {"size": "normal", "level": "lognormal", "dead": "bernoulli", "grade": "categorical", "u": FULL, "v": FULL}
GRADES = np.array(["high", "low", "mid"])


def law(x):
    a, b = x["a"].to_numpy(), x["b"].to_numpy()
    return {
        "size": stats.norm(1000 + 100 * np.sin(2 * a) + 50 * (x["arm"] == "drug"), 20 * np.exp(b / 2)),
        "level": stats.lognorm(0.5, scale=np.exp(a - 5)),
        "dead": special.expit(2 * a * b - 1),
        "grade": special.softmax(np.column_stack([2 * a, 2 * b, 0 * a]), axis=1),
        "correlation": 0.8 * np.tanh(2 * a),
    }


def draw(rows, seed):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.uniform(-1.5, 1.5, (rows, 2)), columns=["a", "b"]).assign(
        arm=rng.choice(["drug", "none"], rows)
    )
    true, noise = law(x), rng.standard_normal((2, rows))
    return x.assign(
        size=true["size"].rvs(random_state=rng),
        level=true["level"].rvs(random_state=rng),
        dead=(rng.random(rows) < true["dead"]).astype(int),
        grade=GRADES[(np.log(true["grade"]) + rng.gumbel(size=(rows, 3))).argmax(axis=1)],
        u=x["b"] + noise[0],
        v=10 * (true["correlation"] * noise[0] + np.sqrt(1 - true["correlation"] ** 2) * noise[1]),
    )


TRAINING, NEW = draw(5000, 0), draw(4000, 1)
TRAINING[list(TARGETS)] = TRAINING[list(TARGETS)].mask(np.random.default_rng(2).random((5000, 6)) < 0.25)


@pytest.fixture(scope="module")
def model():
    return fit(TRAINING, targets=TARGETS, ensemble=2)


@pytest.fixture(scope="module")
def predicted(model):
    return run(model, "predict", NEW[["a", "b", "arm"]], interval=0.8).table


@pytest.mark.parametrize("name", ["size", "level"])
def test_medians_and_intervals_are_the_true_ones(predicted, name):
    true = law(NEW)[name]
    assert np.abs(true.cdf(predicted[name]) - 0.5).mean() < 0.06
    coverage = true.cdf(predicted[f"{name}_upper"]) - true.cdf(predicted[f"{name}_lower"])
    for rows in (NEW["b"] < -0.75, NEW["b"] > 0.75):
        assert coverage[rows].mean() == pytest.approx(0.8, abs=0.04)


def test_probabilities_and_correlations_are_the_true_ones(predicted):
    true = law(NEW)
    assert np.abs(predicted["dead_prob_1"] - true["dead"]).mean() < 0.035
    grades = predicted[[f"grade_prob_{grade}" for grade in GRADES]].to_numpy()
    assert np.abs(grades - true["grade"]).mean() < 0.035
    assert (predicted["grade"] == GRADES[grades.argmax(axis=1)]).all()
    assert np.abs(predicted["corr(u,v)"] - true["correlation"]).mean() < 0.08


def reported_normal(predicted, name, scale=lambda values: values):
    mean = scale(predicted[name].to_numpy())
    return stats.norm(mean, (scale(predicted[f"{name}_upper"].to_numpy()) - mean) / stats.norm.ppf(0.9))


def test_the_score_is_the_reported_density_of_the_filled_labels(model):
    rows = TRAINING[:300]
    own = run(model, "predict", rows, interval=0.8).table
    size, u, v = (reported_normal(own, name) for name in ("size", "u", "v"))
    rho = own["corr(u,v)"].to_numpy() * rows["u"].notna().to_numpy()
    shift = rho * v.std() * np.nan_to_num((rows["u"] - u.mean()) / u.std())
    terms = [
        size.logpdf(rows["size"]),
        reported_normal(own, "level", np.log).logpdf(np.log(rows["level"])) - np.log(rows["level"]),
        stats.bernoulli(own["dead_prob_1"]).logpmf(rows["dead"]),
        [np.log(own.at[at, f"grade_prob_{grade}"]) if pd.notna(grade) else 0 for at, grade in rows["grade"].items()],
        u.logpdf(rows["u"]),
        stats.norm(v.mean() + shift, v.std() * np.sqrt(1 - rho**2)).logpdf(rows["v"]),
    ]
    np.testing.assert_allclose(run(model, "score", rows).table["log_likelihood"], np.nansum(terms, axis=0), rtol=1e-8)


def test_draws_have_the_reported_distribution(model, predicted):
    draws = run(model, "simulate", NEW[:3], replicates=4000, seed=1).table
    assert draws.equals(run(model, "simulate", NEW[:3], replicates=4000, seed=1).table)
    for row, own in draws.groupby("row"):
        reported = predicted[predicted["row"] == row]
        assert stats.kstest(own["size"], reported_normal(reported, "size").cdf).pvalue > 0.001
        assert stats.kstest(np.log(own["level"]), reported_normal(reported, "level", np.log).cdf).pvalue > 0.001
        assert own["dead"].mean() == pytest.approx(reported["dead_prob_1"].item(), abs=0.025)
        assert (own["grade"] == "low").mean() == pytest.approx(reported["grade_prob_low"].item(), abs=0.025)
        assert own["u"].corr(own["v"]) == pytest.approx(reported["corr(u,v)"].item(), abs=0.05)


def test_a_stored_model_gives_the_same_answers(model):
    for verb in ("predict", "encode", "score"):
        pd.testing.assert_frame_equal(run(stored(model), verb, NEW[:50]).table, run(model, verb, NEW[:50]).table)


def test_the_assessment_scores_the_models_own_predictions(model, predicted):
    report = model.assess(numbered(NEW[:500].drop(columns=["u", "v"])), numbered(TRAINING[:200]), 1, Runtime())
    size = report["targets"]["size"]
    assert size["metrics"]["rmse"] == pytest.approx(np.sqrt(((predicted["size"] - NEW["size"])[:500] ** 2).mean()))
    assert size["metrics"]["rmse"] < size["baselines"]["tree"]["rmse"]
    assert report["targets"]["grade"]["confusion"]["levels"] == GRADES.tolist()


def test_an_overfitted_network_is_still_calibrated():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.standard_normal((3300, 40))).add_prefix("x")
    table["y"] = table["x0"] + 0.5 * rng.standard_normal(3300)
    own = run(fit(table[:300], targets={"y": "normal"}, l2=0), "predict", table[300:], keep=["y"]).table
    assert own["y_input"].between(own["y_lower"], own["y_upper"]).mean() == pytest.approx(0.9, abs=0.05)


def test_intervals_from_a_few_dozen_rows_still_cover():
    def coverage(seed):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame(rng.standard_normal((1040, 5))).add_prefix("x")
        table["y"] = table["x0"] + rng.standard_normal(1040)
        own = run(fit(table[:40], targets={"y": "normal"}), "predict", table[40:], keep=["y"]).table
        return own["y_input"].between(own["y_lower"], own["y_upper"]).mean()

    assert np.mean([coverage(seed) for seed in range(4)]) == pytest.approx(0.9, abs=0.07)


def test_a_variance_that_follows_the_inputs_does_not_spoil_the_mean():
    x = np.random.default_rng(0).standard_normal(400)
    table = pd.DataFrame({"x": x, "y": 2 * x})
    assert (run(fit(table, targets={"y": "normal"}, ensemble=2), "predict", table).table["y"] - 2 * x).std() < 0.05


def test_fixed_and_known_variances_and_a_softplus_mean():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 1500)
    table = pd.DataFrame({"x": x} | {name: np.maximum(3 * x, 0) + 0.5 * rng.standard_normal(1500) for name in "abc"})
    targets = {"a": {"covariance": "fixed"}, "b": {"sd": 2}, "c": {"output": "softplus"}}
    grid = pd.DataFrame({"x": [-50, -1, 1, 1.5]})
    own = run(fit(table, targets=targets, ensemble=2), "predict", grid, interval=0.8).table
    fixed = reported_normal(own, "a").std()
    np.testing.assert_allclose(fixed, fixed[0], rtol=1e-6)
    assert fixed[0] == pytest.approx(0.5, rel=0.1)
    np.testing.assert_allclose(reported_normal(own, "b").std(), 2, rtol=1e-6)
    assert (own["c"] >= 0).all()
    np.testing.assert_allclose(own["c"][1:], [0, 3, 4.5], atol=0.2)


def test_limits_from_few_labels_are_students():
    table = pd.DataFrame({"y": np.random.default_rng(0).standard_normal(12)})
    likelihood = Likelihood(learn_targets(spec(targets={"y": "normal"}), table))
    labels = torch.tensor(label_matrix(likelihood.targets, table))
    _, shift = calibrate(likelihood, torch.zeros(12, 2), labels)
    assert shift[1].exp() * stats.norm.ppf(0.95) == pytest.approx(stats.t.ppf(0.95, 11), rel=1e-3)
    assert f"as little as {stats.beta.ppf(0.025, 11.7, 1.3):.0%}" in coverage_doubts(likelihood, labels)[0]
