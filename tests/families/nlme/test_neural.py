import numpy as np
import pandas as pd
import pytest

from latentia.checks.charts import render
from latentia.errors import InputError
from latentia.families.base import Holdout
from latentia.families.nlme.comparison import compare
from latentia.families.nlme.model import NlmeModel
from latentia.families.specs import NlmeSpec
from latentia.inference.marginal import Marginal
from latentia.inference.objective import Iterate, prior_of
from latentia.inference.parameters import Space, start_values
from latentia.inference.weights import Scale, Weights
from latentia.language.model import parse_model
from latentia.runtime import Runtime
from latentia.solver.design import bind
from tests.inference.test_checkpoints import attempt
from tests.support import define, fit, result, run, table, trial

VISITS = "TIME\n" + "\n".join(map(str, range(0, 61, 6)))
GOMPERTZ = """
latent size, rate ~ Normal(cov=[[0.03], [0, 0.09]])
truth = 300 * exp(size) * exp(-3 * exp(-0.1 * exp(rate) * t))
observe DV ~ Normal(truth, sd=10)
"""
CURVE = """
param sigma = 1 positive
latent z[2] ~ Normal(var=1) fixed
network f(3 -> 8 -> 8 -> 1)
observe DV ~ Normal(f(t, z), sd=sigma)
"""
KINETICS = """
param tvv = 30 positive
param tvcl = 4 positive
param noise = 0.15 positive
latent eta ~ Normal(var=0.04)
central' = -cl / tvv * central
observe DV ~ LogNormal(log(central / tvv), sd=noise)
"""
HUMP = KINETICS + "covariate AGE\ncl = tvcl * exp(eta - ((AGE - 45) / 40)^2)"
LEARNED_HUMP = KINETICS + "covariate AGE\nnetwork effect(1 -> 8 -> 1)\ncl = tvcl * exp(eta + effect(AGE))"
ELIMINATION = """
param sigma = 0.3 positive
latent eta ~ Normal(var=0.1)
network loss(1 -> 4 -> 1)
central' = -exp(eta) * loss(central)
observe DV ~ Normal(central, sd=sigma)
"""


def with_truth(code, design, subjects, seed, **covariates):
    data = trial(code, design, subjects, seed, **covariates)
    return data.join(run(code, "simulate", data, seed=seed, outputs=["truth"]).set_index("row")["truth"])


def error_of(model, data):
    return np.sqrt(np.mean((run(model, "predict", data).set_index("row")["IPRED"] - data["truth"]) ** 2))


def fit_with(code, data, holdout, **spec):
    return NlmeModel.fit(NlmeSpec(family="nlme", code=code, **spec), data, 1, Runtime(), holdout)


@pytest.fixture(scope="module")
def growth():
    data = with_truth(GOMPERTZ, VISITS, 60, seed=1)
    return data, with_truth(GOMPERTZ, VISITS, 100, seed=2), fit(CURVE, data)


@pytest.fixture(scope="module")
def sparse():
    """All but 30 of 600 subjects have one sample, and an early one."""
    ages = np.random.default_rng(0).uniform(5, 85, 600).round()
    data = trial(HUMP, "TIME,AMT\n0,100\n0.5,0\n4,0\n16,0", 600, AGE=ages)
    data = data[(data["ID"].astype(int) <= 30) | data["TIME"].isin([0, 4])]
    return data, fit(LEARNED_HUMP, data, method="focei")


@pytest.fixture(scope="module")
def saturable():
    true = "latent eta ~ Normal(var=0.05)\ncentral' = -exp(eta) * 2 * central / (3 + central)\n"
    true += "truth = central\nobserve DV ~ Normal(central, sd=0.1)"
    design = "TIME,AMT\n0,10\n1,0\n2,0\n4,0\n6,0\n8,0\n12,0"
    return with_truth(true, design, 40, seed=2), fit(ELIMINATION, with_truth(true, design, 24, seed=1))


def test_the_defaults_learn_a_growth_curve(growth):
    _, new, model = growth
    assert (model.summary["method"], model.summary["converged"]) == ("variational", True)
    assert model.values["sigma"] == pytest.approx(10, rel=0.1)
    assert error_of(model, new) < 1.35 * error_of(define(GOMPERTZ), new)


def test_the_defaults_learn_saturable_elimination(saturable):
    new, model = saturable
    typical = run(model, "network_curves", new).query("ID.isna()")
    assert typical["y"].to_numpy() == pytest.approx(2 * typical["x"] / (3 + typical["x"]), abs=0.15)
    assert error_of(model, new) < 0.06


def test_other_units_and_more_threads_give_the_same_fit(growth):
    data = growth[0][growth[0]["ID"].astype(int) <= 20]
    larger = data.assign(DV=1e4 * data["DV"], TIME=1e4 * data["TIME"])
    model, scaled = fit(CURVE, data, epochs=30), fit(CURVE, larger, epochs=30)
    assert run(scaled, "predict", larger)["IPRED"].to_numpy() / 1e4 == pytest.approx(
        run(model, "predict", data)["IPRED"], abs=1
    )
    assert fit(CURVE, data, threads=3, epochs=30).summary == model.summary


def test_a_joint_fit_does_not_flatten_a_covariate_effect(sparse):
    data, model = sparse
    ages = np.linspace(10, 80, 15)
    truth = -(((ages - 45) / 40) ** 2)
    people = table(pd.DataFrame({"ID": np.repeat(range(15), 2), "TIME": [0, 1] * 15, "AMT": [1, 0] * 15}))
    joint = np.log(run(model, "predict", people.assign(AGE=np.repeat(ages, 2)), outputs=["cl"])["cl"])

    shrunken = run(fit(KINETICS + "cl = tvcl * exp(eta)", data), "encode", data, keep=["AGE"])
    two_stage = np.polyval(np.polyfit(shrunken["AGE"], shrunken["eta"], 2), ages)
    assert np.polyfit(truth, two_stage, 1)[0] < 0.5
    assert np.polyfit(truth, joint, 1)[0] == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("method", ["focei", "laplace"])
@pytest.mark.parametrize("prior", ["Normal(0, sd=0.5)", "Laplace(0, scale=0.5)"])
def test_the_gradient_of_a_map_fit_is_its_loss_s(method, prior):
    code = ELIMINATION.replace("1 -> 4 -> 1)", f"2 -> 3 -> 2) ~ {prior}").replace(
        "central' = -exp(eta) * loss(central)",
        "a, b = loss(central, eta)\nlatent kind ~ Categorical(logits=[0, share(1)])\n"
        "network share(1 -> 1)\n"
        "central' = -exp(a) * central + b / 10 * kind",
    )
    model, rng = parse_model(code), np.random.default_rng(0)
    design = bind(
        model, trial("central' = -central\nobserve DV ~ Normal(central, sd=0.3)", "TIME,AMT\n0,2\n1,0\n2,0", 5)
    )
    silent = Weights.silent(model)
    inputs = {name: Scale(scale.centre + 0.5, 2 * scale.spread) for name, scale in silent.inputs.items()}
    weights = Weights(model, 0.5 * rng.standard_normal(model.weight_count), inputs, silent.outputs)
    space, marginal = Space(design.structure, model, start_values(model), weights), Marginal(design, method, Runtime())

    def at(coordinates):
        position = space.at(coordinates)
        return Iterate(space, prior_of(model), position, marginal.at(position.population))

    shift = 1e-3 * rng.standard_normal(len(space.start))
    slope = (at(space.start + shift).loss - at(space.start - shift).loss) / 2
    assert at(space.start).gradient @ shift == pytest.approx(slope, rel=0.01)


def test_a_laplace_prior_drops_an_idle_input():
    rng = np.random.default_rng(0)
    data = trial(
        "covariate A\nobserve DV ~ Normal(A, sd=0.5)", "TIME\n1", 200, A=rng.normal(size=200), B=rng.normal(size=200)
    )
    code = "param s = 1 positive\ncovariate A, B\nnetwork f(2 -> 1) ~ {}\nobserve DV ~ Normal(f(A, B), sd=s)"
    ridge, lasso = (
        fit(code.format(prior), data, method="focei").weights.in_units
        for prior in ("Normal(0, sd=10)", "Laplace(0, scale=0.02)")
    )
    least_squares = np.linalg.lstsq(data[["A", "B"]].assign(one=1), data["DV"])[0]
    assert ridge == pytest.approx(least_squares, abs=2e-3)
    assert abs(lasso[1]) < abs(ridge[1]) / 3
    assert lasso[0] > 0.8


def test_many_covariates_do_not_take_over_the_latents():
    noise = {f"scan{k + 1}": column for k, column in enumerate(np.random.default_rng(0).normal(size=(30, 80)))}
    data = trial(KINETICS + "cl = tvcl * exp(eta)", "TIME,AMT\n0,100\n4,0\n16,0\n24,0", 80, **noise)
    model = fit(KINETICS + "covariate scan[30]\nnetwork f(30 -> 4 -> 1)\ncl = tvcl * exp(eta + f(scan))", data)
    assert (model.summary["subjects"], model.summary["validation_subjects"]) == (64, 16)
    assert model.values["var(eta)"] == pytest.approx(0.04, rel=0.5)


def test_validation_withholds_whole_subjects_and_scores_them(sparse):
    data = sparse[0].assign(SITE=sparse[0]["ID"].astype(int) % 4)
    by_site = fit_with(HUMP, data, Holdout(fraction=0.25, by="SITE")).summary
    assert (by_site["subjects"], by_site["validation_subjects"]) == (450, 150)

    training, withheld = data[data["SITE"] > 0], data[data["SITE"] == 0]
    model = fit_with(LEARNED_HUMP, training, Holdout(withheld), method="laplace", hidden=[3], epochs=20)
    expected = -run(model, "score", withheld, method="importance", seed=1)["log_likelihood"].mean()
    assert model.summary["validation_loss"] == pytest.approx(expected, abs=1e-3)
    assert model.summary["networks"]["effect"]["widths"] == [1, 3, 1]
    assert any("validation_loss" in point for point in model.summary["learning_curve"])


def test_predictions_say_when_a_covariate_leaves_the_data(sparse):
    rows = "ID,TIME,AMT,AGE\n1,0,100,50\n1,1,0,50\n2,0,100,110\n2,1,0,110"
    found = result(sparse[1], "predict", rows)
    assert found.table["extrapolated"].tolist() == [False, True]
    assert "AGE of `effect` reaches 110, and was 5 to 85" in found.facts["warnings"][0]
    assert "AGE" in result(sparse[1], "simulate", rows, seed=1).facts["warnings"][0]
    assert "warnings" not in result(sparse[1], "simulate", sparse[0], seed=1).facts


def test_a_peak_between_samples_counts_as_leaving_the_data(saturable):
    new, model = saturable
    assert not run(model, "predict", new)["extrapolated"].any()
    found = run(model, "predict", "ID,TIME,AMT\n1,0,10\n1,8,0\n1,9,20\n1,22,0", outputs=["central"])
    assert found["central"].max() < 10
    assert found["extrapolated"].tolist() == [False, True]
    unsampled_last = "ID,TIME,AMT\n1,0,10\n1,8,0\n2,0,30\n2,9,30"
    assert run(model, "predict", unsampled_last)["extrapolated"].tolist() == [False]

    def warnings(amount):
        regimens = {"later": [{"amount": 5}, {"amount": amount, "time": 12}]}
        metrics = {"variable": "central", "window": (0, 24)}
        return result(model, "simulate", n=20, seed=1, regimens=regimens, metrics=metrics).facts.get("warnings", [])

    assert not warnings(5)
    assert "central of `loss`" in warnings(30)[0]


def test_the_chart_shows_what_the_solver_computes(growth):
    data, _, model = growth
    found = result(model, "network_curves", data)
    own = found.table.query("ID == '1'")
    assert (found.table["input"].unique().tolist(), own["x"].min(), own["x"].max()) == (["t"], 0, 60)
    ends = run(model, "predict", data).query("ID == '1'")["IPRED"].iloc[[0, -1]]
    assert own["y"].iloc[[0, -1]].to_numpy() == pytest.approx(ends, rel=1e-9)
    assert run(model, "network_curves", data, input="z[2]")["input"].unique().tolist() == ["z[2]"]
    assert b"Typical" in render(found.chart, "svg")


def test_every_verb_works_on_a_stored_model(saturable):
    new, model = saturable
    stored = NlmeModel.from_artifact(model.spec, model.to_artifact())
    for verb, options in {
        "predict": {"interval": 0.9},
        "encode": {"method": "variational"},
        "score": {"method": "importance", "draws": 64},
        "vpc": {"replicates": 20, "prediction_corrected": True},
        "npde": {"replicates": 100},
        "individual_fits": {},
        "gof": {},
    }.items():
        pd.testing.assert_frame_equal(*(run(one, verb, new, seed=1, **options) for one in (model, stored)))
    assert stored.assess(new, new, 1, Runtime()) == model.assess(new, new, 1, Runtime())


def test_a_comparison_and_a_bootstrap_allow_for_networks(sparse):
    data, model = sparse
    compared = compare({"plain": fit(KINETICS + "cl = tvcl * exp(eta)", data), "neural": model}).table
    assert compared["likelihood_ratio"][1] > 50
    assert compared.loc[1, ["aic", "p_value"]].isna().all()
    (refit,) = model.refit_resamples(data, range(1), [], 1, Runtime())
    assert refit["converged"]
    assert 0 < abs(refit["values"]["tvv"] / model.values["tvv"] - 1) < 0.1


@pytest.mark.parametrize(
    ("code", "spec", "message"),
    [
        (CURVE, {"method": "importance"}, "fitted by variational, focei or laplace"),
        (CURVE, {"method": "focei", "learning_rate": 0.1}, "`learning_rate` applies only to the method `variational`"),
        (CURVE, {"hidden": [500, 500]}, "weights, and the limit is"),
        (GOMPERTZ, {"hidden": [4]}, "`hidden` applies only to a model with a `network`"),
    ],
)
def test_settings_that_cannot_apply_are_refused(code, spec, message):
    with pytest.raises(InputError, match=message):
        NlmeModel.check(NlmeSpec(family="nlme", code=code, **spec), trial(GOMPERTZ, VISITS, 3))


def test_a_network_has_no_values_without_a_fit():
    with pytest.raises(InputError, match="no weights until it is fitted"):
        define(CURVE)


def test_a_fit_that_is_broken_off_goes_on_to_the_same_digits():
    data, spec = trial(GOMPERTZ, VISITS, 8), NlmeSpec(family="nlme", code=CURVE, epochs=20)
    stored = {}

    def fitted(runtime):
        return NlmeModel.fit(spec, data, 1, runtime).summary

    assert attempt(fitted, stored, epochs=100) == (None, 100)
    assert attempt(fitted, stored) == (fitted(Runtime()), 60)
