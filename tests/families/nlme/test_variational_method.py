"""The variational method, where the posterior is not normal, and where it is cut off or split."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy import optimize, stats

from latentia.families.nlme.variational import Training, schedule_for, train_variational
from latentia.families.specs import NlmeSpec
from latentia.inference.cubature import coarse_rule, fine_rule
from latentia.inference.parameters import Space, start_values
from latentia.inference.posteriors import Posteriors
from latentia.language.model import parse_model
from latentia.runtime import Runtime
from latentia.solver.design import bind
from tests.support import estimates, example, fit, run, trial

COUNTS = "param b = 0.2\nlatent e ~ Normal(var=1)\nobserve DV ~ Poisson(exp(b + e))"
ONE_WAY = "param mu = 1\nparam noise = 1 positive\nlatent e ~ Normal(var=1)\nobserve DV ~ Normal(mu + e, var=noise)"
COUNTED = trial(COUNTS, "TIME\n1\n2", 40)
Y = COUNTED["DV"].to_numpy(float).reshape(-1, 2)


def best_posteriors(b, variance):
    """With a log link the bound has a closed form. Gives it for each subject, with the means and variances."""

    def gradient(x):
        mean, spread = np.split(x, 2)
        rate = 2 * np.exp(b + mean + spread / 2)
        return np.concatenate([Y.sum(axis=1) - rate - mean / variance, 1 - spread * (rate + 1 / variance)])

    start = np.concatenate([np.log(Y.mean(axis=1) + 0.5) - b, 1 / (Y.sum(axis=1) + 1)])
    mean, spread = np.split(optimize.fsolve(gradient, start, xtol=1e-12), 2)
    expected = (stats.poisson.logpmf(Y, 1) + 1).sum(axis=1) + Y.sum(axis=1) * (b + mean)
    divergence = ((mean**2 + spread) / variance - 1 - np.log(spread / variance)) / 2
    return expected - 2 * np.exp(b + mean + spread / 2) - divergence, mean, spread


@pytest.fixture(scope="module")
def summit():
    return optimize.minimize(lambda x: -best_posteriors(*x)[0].sum(), [0.2, 1], method="Nelder-Mead").x


def problem(code, data):
    design = bind(model := parse_model(code), data)
    return design, Space(design.structure, model, start_values(model))


@pytest.mark.parametrize("size", [1, 2, 7])
def test_draws_have_the_moments_of_a_normal(size):
    for rule in (fine_rule(size), coarse_rule(size, np.random.default_rng(0))):
        points = rule.stock[0]
        assert rule.shares.min() > 0
        np.testing.assert_allclose(points.T * rule.shares @ points, np.eye(size), atol=1e-12)
        assert rule.shares @ (points**2).sum(axis=1) ** 2 == pytest.approx(size * (size + 2))


def test_score_and_encode_give_the_best_normal_posterior():
    bounds, means, variances = best_posteriors(0.2, 1)
    encoded = run(COUNTS, "encode", COUNTED, method="variational")
    np.testing.assert_allclose(run(COUNTS, "score", COUNTED, method="variational")["log_likelihood"], bounds, atol=1e-4)
    np.testing.assert_allclose(encoded[["e", "e_sd"]].T, [means, variances**0.5], atol=2e-3)


@pytest.mark.parametrize("start", [{}, {"b": 3, "var(e)": 0.01}])
def test_a_fit_ends_at_the_top_of_the_bound_with_its_sandwich(start, summit):
    model = fit(COUNTS, COUNTED, method="variational", start=start)
    assert model.summary["converged"]
    assert model.summary["log_likelihood"] == pytest.approx(best_posteriors(*summit)[0].sum(), abs=1e-3)
    assert run(model, "score", COUNTED)["log_likelihood"].sum() == pytest.approx(model.summary["log_likelihood"])

    def slopes(function, x):
        return np.array([(function(x + shift) - function(x - shift)) / 2e-3 for shift in 1e-3 * np.eye(2)])

    def scores(x):
        return slopes(lambda at: best_posteriors(*at)[0], x)

    at = np.array([*model.values.values()])
    influence = np.linalg.solve(slopes(lambda x: scores(x).sum(axis=1), at), scores(at))
    np.testing.assert_allclose([*estimates(model, "se").values()], np.linalg.norm(influence, axis=1), rtol=0.01)


def test_minibatches_alone_reach_the_top(summit):
    design, space = problem(COUNTS, COUNTED)
    spec = NlmeSpec(family="nlme", code=COUNTS, batch_size=10, epochs=50, learning_rate=0.1)
    space = Space(design.structure, design.model, space.at(space.start + 1).values)
    found, history = train_variational(design, space, schedule_for(design, spec, {}), 1, Runtime())
    assert len(history.curve) == 50
    assert best_posteriors(*space.at(found).values.values())[0].sum() > best_posteriors(*summit)[0].sum() - 0.02


def test_training_stops_early_and_keeps_the_best_validated_point():
    design, space = problem(COUNTS, COUNTED)
    seen = []

    def validate(position):
        seen.append(position.coordinates)
        return abs(len(seen) - 3)

    spec = NlmeSpec(family="nlme", code=COUNTS, patience=15)
    found, history = train_variational(design, space, schedule_for(design, spec, {}), 1, Runtime(), validate)
    assert (history.best_epoch, len(history.curve), len(seen)) == (20, 35, 4)
    np.testing.assert_array_equal(found, seen[2])


def test_second_derivatives_are_refused():
    design, space = problem(COUNTS, COUNTED)
    posteriors = Posteriors.fresh(space.at(space.start).population, len(Y))
    training = Training(design, space, space.start, np.ones(2), posteriors, 1, Runtime())
    with pytest.raises(RuntimeError, match="create_graph"):
        torch.autograd.grad(training.loss(torch.arange(5)), training.offset, create_graph=True)


def test_many_subjects_with_a_rare_covariate_on_any_number_of_threads():
    code = ONE_WAY.replace("mu + e", "mu + effect * RARE + e") + "\nparam effect = 1\ncovariate RARE"
    data = trial(code, "TIME\n1\n2\n3", 4000, RARE=1 * (np.arange(4000) % 400 == 0))
    exact, model = fit(code, data), fit(code, data, method="variational")
    assert model.summary["converged"]
    assert model.summary["ofv"] == pytest.approx(exact.summary["ofv"], abs=0.002)
    assert estimates(model, "se") == pytest.approx(estimates(exact, "se"), rel=0.05)
    assert fit(code, data, threads=3, method="variational").summary == model.summary


def test_theophylline_agrees_with_importance_sampling():
    model, sampled = (fit(*example("theophylline"), method=method) for method in ("variational", "importance"))
    assert model.summary["converged"]
    assert 0 < sampled.summary["log_likelihood"] - model.summary["log_likelihood"] < 0.2
    for name, error in estimates(sampled, "se").items():
        assert model.values[name] == pytest.approx(sampled.values[name], abs=0.1 * error)


@pytest.mark.parametrize(
    "code",
    [
        "param b = 0.2\nobserve DV ~ Poisson(exp(b))",
        ONE_WAY + " lloq=0.5",
        ONE_WAY.replace("mu + e", "mu + e + k") + "\nlatent k ~ Normal(var=1) per OCC",
        ONE_WAY.replace("mu + e", "mu + e + 4 * g") + "\nparam p = 0.3 in (0, 1)\nlatent g ~ Categorical([p, 1 - p])",
    ],
    ids=["no latents", "censoring", "occasions", "clusters"],
)
def test_a_nearly_normal_posterior_gives_nearly_the_true_maximum(code):
    data = trial(code, "TIME,OCC\n1,1\n2,1\n3,2\n4,2", 40).iloc[:-2]
    model, sampled = fit(code, data, method="variational"), fit(code, data, method="importance")
    assert model.summary["converged"]
    assert model.summary["log_likelihood"] == pytest.approx(sampled.summary["log_likelihood"], abs=0.2)
    assert estimates(model, "se") == pytest.approx(estimates(sampled, "se"), rel=0.05)

    encoded = run(model, "encode", data, method="variational")
    drawn = run(model, "encode", data, method="variational", draws=400, seed=1).drop(columns="draw")
    means = drawn.groupby("ID", sort=False).mean()
    assert list(encoded) == list(run(model, "encode", data))
    if "g" in means:
        np.testing.assert_allclose(means["g"] - 1, encoded["g_prob_2"], atol=0.1)
    else:
        np.testing.assert_allclose(means, encoded[list(means)], atol=0.15)


def test_a_posterior_is_cut_off_where_the_model_fails():
    """The response is linear in the latent, but the dose cannot be given before its time."""
    code = "latent e ~ Normal(var=1) fixed\nc' = 0\ndose c: lag=1 + e\nobserve DV ~ Normal(c + e, sd=1)"
    data = "ID,TIME,AMT,DV\n1,0,1,.\n1,50,.,0"
    posterior = stats.truncnorm(-(0.5**0.5), np.inf, -0.5, 0.5**0.5)
    likelihood = stats.norm.logpdf(-1, scale=2**0.5) + stats.norm.logsf(-(0.5**0.5))
    assert run(code, "score", data, method="variational")["log_likelihood"][0] == pytest.approx(likelihood, abs=0.01)
    assert run(code, "encode", data, method="variational")["e"][0] == pytest.approx(posterior.mean(), abs=0.01)
    drawn = run(code, "encode", data, method="variational", draws=2000, seed=1)["e"]
    assert stats.kstest(drawn, posterior.cdf).pvalue > 0.01


def test_the_bootstrap_refits_by_the_bound():
    data = trial(ONE_WAY, "TIME\n1\n2", 30)
    bound, exact = (
        fit(ONE_WAY, data, method=method).refit_resamples(data, range(3), [], 1, Runtime())
        for method in ("variational", "focei")
    )
    assert all(refit["converged"] for refit in bound)
    assert [refit["values"] for refit in bound] == [pytest.approx(refit["values"], abs=0.02) for refit in exact]


def test_other_methods_load_no_torch():
    script = "import sys, latentia.families.nlme.model; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
