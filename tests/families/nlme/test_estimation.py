"""Hard starts, importance sampling, the bootstrap and comparisons."""

import numpy as np
import pytest
from scipy import optimize, special, stats

from latentia.errors import InputError
from latentia.families.nlme import bootstrap
from latentia.families.nlme.comparison import compare
from latentia.families.specs import NlmeSpec
from latentia.inference.resampling import refit_nearby
from latentia.runtime import Runtime
from tests.support import define, estimates, example, fit, run, trial

CODE, THEOPHYLLINE = example("theophylline")
ONE_WAY = "param mu = 1\nparam noise = 1 positive\nlatent e ~ Normal(var=1)\nobserve DV ~ Normal(mu + e, var=noise)"
BINARY = "param b = 0.5\nlatent e ~ Normal(var=4)\nobserve DV ~ Bernoulli(logit=b + e)"


@pytest.fixture(scope="module")
def theophylline():
    return fit(CODE, THEOPHYLLINE)


@pytest.mark.parametrize("seed", range(12))
def test_starts_ten_times_off_reach_the_optimum(seed, theophylline):
    factors = np.random.default_rng(seed).choice([0.1, 10], 7) if seed > 1 else [[0.1] * 7, [10] * 7][seed]
    start = {name: value * factor for (name, value), factor in zip(theophylline.values.items(), factors, strict=True)}
    summary = fit(CODE, THEOPHYLLINE, start=start).summary
    assert summary["converged"]
    assert summary["ofv"] == pytest.approx(theophylline.summary["ofv"], abs=0.01)


def test_a_start_at_which_predictions_underflow_is_rescued():
    code = CODE.replace("sd=sigma", "sd=sigma * cp")
    data = THEOPHYLLINE[(THEOPHYLLINE["TIME"] > 0) | (THEOPHYLLINE["EVID"] == 1)]
    far = fit(code, data, start={"tvka": 40, "tvke": 20, "sigma": 0.01})
    assert far.summary["ofv"] == pytest.approx(fit(code, data).summary["ofv"], abs=0.01)


def test_true_flip_flop_kinetics_are_kept_and_flagged(theophylline):
    truth = {"tvka": 0.08, "tvke": 1, "tvv": 3, "sigma": 0.1, "var(eta_a)": 0.05, "var(eta_e)": 0.3, "var(eta_v)": 0.01}
    data = trial(CODE, "TIME,AMT\n0,300\n0.5,.\n1,.\n2,.\n4,.\n8,.\n24,.\n48,.", 40, values=truth)
    model = fit(CODE, data, start=truth)
    assert estimates(model)["tvka"] == pytest.approx(0.08, rel=0.1)
    assert any("Flip-flop" in warning for warning in model.summary["warnings"])
    assert not any("Flip-flop" in warning for warning in theophylline.summary["warnings"])


def quadrature(data, b, variance):
    nodes, weights = special.roots_hermitenorm(120)
    ones = data.groupby("ID", sort=False)["DV"].sum().to_numpy()[:, None]
    p = special.expit(b + variance**0.5 * nodes)
    return np.log((p**ones * (1 - p) ** (4 - ones)) @ weights / weights.sum())


def test_importance_sampling_scores_the_true_likelihood_with_an_honest_error():
    data = trial(BINARY, "TIME\n1\n2\n3\n4", 200)
    scores, exact = run(BINARY, "score", data, method="importance", seed=1), quadrature(data, 0.5, 4)
    assert 0.7 < ((scores["log_likelihood"] - exact) / scores["monte_carlo_error"]).std() < 1.6
    assert scores["log_likelihood"].sum() == pytest.approx(exact.sum(), abs=0.1)
    assert abs(run(BINARY, "score", data)["log_likelihood"].sum() - exact.sum()) > 2


def test_importance_sampling_maximises_the_true_likelihood_where_laplace_is_biased():
    data = trial(BINARY, "TIME\n1\n2\n3\n4", 200)
    best = optimize.minimize(lambda x: -quadrature(data, *x).sum(), [0.5, 4], bounds=[(-5, 5), (0.1, 30)])
    model = fit(BINARY, data, method="importance")
    assert model.summary["converged"]
    assert list(estimates(model).values()) == pytest.approx(best.x, rel=0.02)
    assert model.summary["log_likelihood"] == pytest.approx(
        -best.fun, abs=4 * model.summary["monte_carlo_error"] + 0.01
    )
    assert estimates(fit(BINARY, data))["var(e)"] < 0.93 * best.x[1]
    assert fit(BINARY, data, threads=3, method="importance").summary == model.summary


def test_importance_sampling_agrees_with_focei_where_that_is_exact():
    code = (
        ONE_WAY.replace("mu + e", "mu + 4 * group + e")
        + "\nparam p = 0.3 in (0, 1)\nlatent group ~ Categorical([p, 1 - p])"
    )
    data = trial(code, "TIME\n1\n2\n3", 100)
    exact, sampled = fit(code, data), fit(code, data, method="importance")
    assert sampled.summary["ofv"] == pytest.approx(exact.summary["ofv"], abs=0.2)
    assert estimates(sampled) == pytest.approx(estimates(exact), rel=0.02)
    assert estimates(sampled, "se") == pytest.approx(estimates(exact, "se"), rel=0.03)


@pytest.mark.parametrize(
    ("response", "spread"),
    [
        ("LogNormal(m, sd=s)", 0.5),
        ("StudentT(m, scale=s, df=4)", 0.5),
        ("Laplace(m, scale=s)", 0.5),
        ("Normal(m, sd=s) lloq=0.7", 0.5),
        ("Poisson(exp(m + s * t / 8))", 0.5),
        ("NegativeBinomial(exp(m), size=s)", 2),
        ("Categorical(logits=[0, m, s])", 1.5),
    ],
)
def test_each_kind_of_response_recovers_its_parameters(response, spread):
    code = f"param mu = 0.3\nparam s = 1 positive\nlatent e ~ Normal(var=0.1)\nm = mu + e\nobserve DV ~ {response}"
    truth = {"mu": 1, "s": spread, "var(e)": 0.4}
    model = fit(code, trial(code, "TIME\n" + "\n".join(map(str, range(12))), 200, values=truth))
    assert model.summary["converged"]
    for name, found in model.summary["parameters"].items():
        assert abs(found["estimate"] - truth[name]) < 3 * found["se"] < 0.6 * truth[name]


def test_a_fit_starts_from_another_models_estimates(theophylline):
    code = CODE.replace("latent eta_e ~ Normal(var=0.1)\n", "").replace("30 positive", "30 fixed")
    code = code.replace("eta_v ~ Normal(var=0.1)", "eta_e, eta_v ~ Normal(cov=[[1], [0.5, 1]])")
    start = theophylline.starting(NlmeSpec(family="nlme", code=code, start={"sigma": 2})).start
    found = theophylline.values
    correlated = {"cov(eta_e,eta_v)": 0.5 * (found["var(eta_e)"] * found["var(eta_v)"]) ** 0.5, "sigma": 2}
    assert start == pytest.approx({name: value for name, value in found.items() if name != "tvv"} | correlated)


def test_the_bootstrap_of_a_mean_has_its_known_spread():
    data = trial(ONE_WAY, "TIME\n1\n2", 60, ARM=["a", "b"] * 30)
    data["DV"] += 3 * (data["ARM"] == "a")
    model, means = fit(ONE_WAY, data), data.groupby(["ARM", "ID"])["DV"].mean()
    for stratify, spread in (([], means.std()), (["ARM"], means.groupby("ARM").var().mean() ** 0.5)):
        refits = model.refit_resamples(data, range(100), stratify, 1, Runtime())
        report = model.bootstrap_report(refits)
        assert report["converged"] == 100
        assert report["parameters"]["mu"]["se"] == pytest.approx(spread / 60**0.5, rel=0.2)
    assert model.refit_resamples(data, range(7, 9), ["ARM"], 1, Runtime()) == refits[7:9]
    with pytest.raises(InputError, match="changes within subject"):
        model.check_bootstrap(data, ["TIME"])


def test_a_refit_from_the_optimum_is_the_whole_fit_of_its_resample(theophylline, monkeypatch):
    reached = []
    monkeypatch.setattr(bootstrap, "refit_nearby", lambda *given: reached.append(refit_nearby(*given)) or reached[-1])
    quick = theophylline.refit_resamples(THEOPHYLLINE, range(8), [], 1, Runtime())
    assert 4 <= sum(map(bool, reached)) < 8, "a variance collapses in some samples, which need a whole fit"
    monkeypatch.setattr(bootstrap, "refit_nearby", lambda *given: None)
    for refit, whole in zip(quick, theophylline.refit_resamples(THEOPHYLLINE, range(8), [], 1, Runtime()), strict=True):
        for name, error in estimates(theophylline, "se").items():
            assert refit["values"][name] == pytest.approx(whole["values"][name], abs=0.03 * error)


def test_comparison_by_likelihood_ratio(theophylline):
    code = CODE.replace("exp(eta_v)", "exp(eta_v) * (WT / 70)^power") + "covariate WT\nparam power = 0.1"
    larger = fit(code, THEOPHYLLINE)
    gain = theophylline.summary["ofv"] - larger.summary["ofv"]
    for models, sign in (({"a": theophylline, "b": larger}, 1), ({"b": larger, "a": theophylline}, -1)):
        row = compare(models).table.iloc[1]
        assert (row["likelihood_ratio"], row["df"]) == (pytest.approx(sign * gain), sign)
        assert row["p_value"] == pytest.approx(stats.chi2(1).sf(gain))


def test_comparison_across_methods_or_data_is_refused(theophylline):
    for other, words in (
        (fit(CODE, THEOPHYLLINE, method="laplace"), "one method"),
        (fit(CODE, THEOPHYLLINE.iloc[:-1]), "different data"),
        (fit(CODE, THEOPHYLLINE.assign(DV=THEOPHYLLINE["DV"] * 1.01)), "different data"),
        (define(CODE), "not a fitted"),
    ):
        with pytest.raises(InputError, match=words):
            compare({"a": theophylline, "b": other})
