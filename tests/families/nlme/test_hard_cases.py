"""Models and requests that could be answered wrongly without anybody noticing."""

import numpy as np
import pytest
from scipy import integrate, stats

from latentia.checks.charts import render
from latentia.errors import InputError
from latentia.runtime import Runtime
from tests.support import BOLUS, define, estimates, example, fit, predictions, result, run, table, trial

OBSERVE = "\nobserve DV ~ Normal(c, sd=1)"
ONE = {"n": 1, "outputs": ["c"]}
PEOPLE = table("ID,WT,SEX,AGE,DV\n1,50,female,30,1\n2,90,male,70,2")


@pytest.mark.parametrize(
    ("rate", "function", "end"),
    [
        ("20 * exp(-(t - 14)^2)", lambda t: 20 * np.exp(-((t - 14) ** 2)), 24),
        ("if(sin(t / 4) > 0.95, 1, 0)", lambda t: 1.0 * (np.sin(t / 4) > 0.95), 100),
        ("if(abs(t - 5) < 1, 1, 0)", lambda t: 1.0 * (abs(t - 5) < 1), 30),
        ("t^5", lambda t: t**5, 3),
        ("1.5 * t^0.5", lambda t: 1.5 * t**0.5, 3),
    ],
)
def test_an_input_that_follows_the_clock_is_not_stepped_over(rate, function, end):
    grid = np.linspace(0, end, 2_000_001)
    expected = integrate.trapezoid(function(grid), grid)
    assert predictions(f"c' = {rate}{OBSERVE}", f"ID,TIME,EVID\n1,0,2\n1,{end},0")[0] == pytest.approx(
        expected, rel=1e-4
    )


@pytest.mark.parametrize("steady", [0, 1])
def test_a_brief_transit_input_after_each_weekly_dose(steady):
    code = "c' = 100 * 80 * (80 * tad)^20 * exp(-80 * tad) / 2432902008176640000 - 0.01 * c\ndose c: fraction=0"
    found = predictions(code + OBSERVE, f"ID,TIME,AMT,II,ADDL,SS\n1,0,1,168,1,{steady}\n1,336,.,.,.,.")
    one, decay = 100 * (80 / 79.99) ** 21, np.exp(-1.68)
    assert found[0] == pytest.approx(one * (decay / (1 - decay) if steady else decay + decay**2), rel=1e-4)


@pytest.mark.parametrize(
    ("code", "second", "words"),
    [
        ("c' = -10 * c / (20 + c)", 2, "SS 2.*linear"),
        ("c' = 5 - 0.1 * c", 2, "SS 2.*rests"),
        ("c' = -(0.2 - 0.1 * exp(-t / 10)) * c", 0, "change with `t`"),
    ],
)
def test_a_steady_state_that_is_none_is_refused(code, second, words):
    with pytest.raises(InputError, match=words):
        predictions(code + OBSERVE, f"ID,TIME,AMT,II,SS\n1,0,100,24,1\n1,12,100,24,{second}\n1,13,.,.,.")


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ("ID,TIME,DOSE,DV\n1,0,100,.\n1,1,.,9", "no doses"),
        ("ID,TIME,AMT,DV,TINF\n1,0,100,.,2\n1,1,.,9,.", "row 1, column TINF.*RATE"),
        ("ID,TIME,AMT,DV,CENS,LIMIT\n1,0,100,.,0,.\n1,1,.,9,1,2", "row 2, column LIMIT"),
    ],
)
def test_columns_that_other_programs_read_are_not_passed_over(data, words):
    with pytest.raises(InputError, match=words):
        predictions(BOLUS, data)


def test_a_subject_with_values_and_no_dose_is_named():
    code, data = example("theophylline")
    assert "Subjects 3 have values but no dose" in " ".join(
        fit(code, data.query("ID != '3' or EVID == 0")).summary["warnings"]
    )


def test_separated_outcomes_do_not_get_a_small_standard_error():
    code = (
        "param m = 0\nparam b = 0\ncovariate X\nlatent e ~ Normal(var=1)\nobserve DV ~ Bernoulli(logit=m + b * X + e)"
    )
    model = fit(code, trial(code, "TIME\n1\n2\n3\n4", 60, values={"b": -50}, X=[1] * 10 + [0] * 50))
    assert estimates(model, "se")["b"] > abs(estimates(model)["b"])
    assert "running off to infinity: b." in " ".join(model.summary["warnings"])


@pytest.mark.parametrize("seed", range(4))
def test_a_varying_lag_gives_standard_errors_and_an_objective_that_score_repeats(seed):
    code = (
        example("theophylline")[0]
        + "param lag = 0.45 positive\nlatent el ~ Normal(var=0.1)\ndose depot: lag=lag * exp(el)"
    )
    data = trial(
        code, "TIME,AMT\n0,300\n" + "\n".join(f"{t},." for t in (0.25, 0.5, 1, 2, 4, 8, 24)), 40, seed, {"sigma": 0.3}
    )
    model = fit(code, data)
    assert "Not identifiable" not in " ".join(model.summary["warnings"])
    assert estimates(model, "se")["tvke"] < 0.01
    assert run(model, "score", data)["ofv"].sum() == pytest.approx(model.summary["ofv"], abs=0.01)


def test_a_poorly_known_spread_is_not_drawn_absurdly_large():
    code, data = example("theophylline")
    model = fit(code, data)
    model.covariance["matrix"][3][3] = 9 * model.values["sigma"] ** 2
    drawn = run(model, "simulate", data.head(2), replicates=1000, uncertainty=True, outputs=["sigma"], seed=1)["sigma"]
    assert drawn.quantile(0.9) == pytest.approx(
        model.values["sigma"] * stats.foldnorm(1 / 3, scale=3).ppf(0.9), rel=0.1
    )


def test_repeats_take_the_fraction_of_their_own_time():
    code = "c' = 0\ndose c: fraction=if(t > 10, 0.5, 1)" + OBSERVE
    regimens = {"a": {"amount": 100, "interval": 12, "count": 3}, "placebo": {"amount": 0}}
    assert run(code, "simulate", regimens=regimens, times=[24, 30], **ONE)["c"].tolist() == [150, 200, 0, 0]


def test_a_covariate_is_one_however_it_is_spelt():
    code = "covariate WT\nc' = 0 * WT" + OBSERVE
    rows = run(
        code,
        "simulate",
        PEOPLE,
        regimens={"a": {"amount": "2 * wt"}},
        times=[1],
        covariates={"values": {"WT": 10}},
        **ONE,
    )
    assert rows[["c", "WT"]].to_numpy().tolist() == [[20, 10]]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"regimens": {"a": {"amount": 'if(SEX == "Female", 1, 3)'}}}, "Use one of female, male"),
        ({"regimens": {"a": {"amount": 1, "duration": 10}}}, "shorten this infusion"),
        ({"regimens": {"a": {"amount": 1}}, "keep": "DV"}, "column DV of its own"),
        ({}, "Give `regimens`"),
    ],
)
def test_a_trial_that_would_mislead_is_refused(options, words):
    with pytest.raises(InputError, match=words):
        run("c' = -c\ndose c: fraction=0.5" + OBSERVE, "simulate", PEOPLE, n=2, times=[1], **options)


def test_every_response_is_sampled_in_a_new_trial():
    code = "observe DV ~ Normal(1, sd=0) when DVID < 2\nobserve DV ~ Normal(5, sd=0) when 2 <= DVID"
    assert run(code, "simulate", n=1, times=[1])["DV"].tolist() == [1, 5]


def test_exposure_of_a_ratio_that_is_undefined_at_first_with_a_target_on_a_covariate():
    code = "g' = -g\nc' = g\nratio = c / c" + OBSERVE
    metrics = {"variable": "ratio", "window": [12, 24], "target": "auc < AGE / 4", "per": "subject"}
    rows = run(code, "simulate", PEOPLE, n=20, regimens={"a": {"amount": 1}}, metrics=metrics, seed=1)
    np.testing.assert_allclose(rows["auc"], 12)
    assert (rows["meets_target"] == (rows["AGE"] == 70)).all()


def test_a_smooth_peak_in_a_long_window():
    code = "g' = -g\nc' = g - 0.1 * c" + OBSERVE
    rows = run(code, "simulate", n=1, regimens={"a": {"amount": 1}}, metrics={"variable": "c", "window": [0, 672]})
    assert rows["peak_median"][0] == pytest.approx(0.1 ** (0.1 / 0.9), rel=1e-3)


@pytest.mark.parametrize(("response", "levels"), [("Bernoulli(logit=b)", 1), ("Categorical(logits=[b, 0, 0])", 3)])
def test_the_vpc_of_a_category_checks_the_share_of_each_level(response, levels):
    code = f"param b = 0\nobserve DV ~ {response}"
    data = trial(code, "TIME\n1\n2", 500)
    right, wrong = (result(define(code, {"b": b}), "vpc", data, seed=1) for b in (0, 0.6))
    assert len(right.table) == 2 * levels
    assert right.table["observed"][0] == (data["DV"][data["TIME"] == 1] == 1).mean()
    assert right.table["outside"].mean() < 0.4 < wrong.table["outside"].mean()
    assert "Observed share" in render(right.chart, "svg").decode()


def test_assessment_of_new_subjects():
    code = "latent e ~ Normal(var=9)\nobserve DV ~ Normal(e, sd=4)"
    data = trial(code, "TIME\n1", 3000)
    report = define(code).assess(data, data, 1, Runtime())
    assert report["log_likelihood"] == pytest.approx(stats.norm(0, 5).logpdf(data["DV"]).sum())
    assert report["responses"]["DV"]["PRED"]["rmse"] == pytest.approx(5, rel=0.05)
    assert report["responses"]["DV"]["coverage_90"] == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize(
    "response", ["Normal(3 * e, sd=4) lloq=4", "Normal(sqrt(2.8 + e), sd=4)", "Poisson(exp(e / 3))"]
)
def test_the_true_model_covers_nine_in_ten_despite_censoring_ties_and_failed_draws(response):
    code = f"latent e ~ Normal(var=1)\nobserve DV ~ {response}"
    data = trial(code, "TIME\n1", 1000).dropna(subset="DV")
    report = define(code).assess(data, data, 2, Runtime())
    assert report["responses"]["DV"]["coverage_90"] == pytest.approx(0.9, abs=0.025)
    assert ("censored" in " ".join(report.get("warnings", []))) == ("lloq" in response)


def test_a_misspelt_level_in_a_target_is_refused_on_recorded_doses_too():
    code, data = example("warfarin")
    metrics = {"variable": "cp", "window": [0, 24], "target": 'SEX == "female"', "per": "subject"}
    assert run(code, "simulate", data, metrics=metrics)["meets_target"].sum() == 5
    with pytest.raises(InputError, match="Use one of male, female"):
        run(code, "simulate", data, metrics=metrics | {"target": 'SEX == "Female"'})


def test_another_response_s_value_does_not_spoil_a_censored_one():
    code = """
        latent eta ~ Normal(var=0.1)
        observe DV ~ LogNormal(eta, sd=0.2) lloq=0.5 when DVID == 1
        observe DV ~ Bernoulli(logit=eta) when DVID == 2
    """
    eta = np.linspace(-2, 2, 400_001)
    log_joint = stats.norm.logcdf((np.log(0.5) - eta) / 0.2) - np.logaddexp(0, eta) - eta**2 / 0.2
    found = run(code, "encode", "ID,TIME,DVID,DV\n1,1,1,0.2\n1,2,2,0")
    assert found["eta"][0] == pytest.approx(eta[log_joint.argmax()], abs=1e-4)


def test_text_read_as_a_number_is_told_how_to_be_compared():
    with pytest.raises(InputError, match='Write `SEX == "female"`'):
        run("covariate SEX\nc = SEX" + OBSERVE, "predict", PEOPLE.assign(TIME=0))
