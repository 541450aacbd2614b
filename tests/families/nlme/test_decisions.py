"""New trials, exposure and forecasts, against closed forms."""

import numpy as np
import pytest
from scipy import integrate, stats

from latentia.errors import InputError
from tests.support import define, estimates, example, fit, result, run, table, trial

MODEL = """
param tvcl = 2 positive
param sigma = 0.1 positive
latent eta ~ Normal(var=0.09)
covariate WT
cl = tvcl * WT / 70 * exp(eta)
cp = central / 20
central' = -cl * cp
observe DV ~ LogNormal(log(cp), sd=sigma)
"""
PEOPLE = table("ID,WT,SEX\n1,50,f\n1,.,f\n2,90,m\n3,.,m")
AT_70 = {"values": {"WT": 70}}
DAILY = {"amount": 100, "interval": 24, "steady_state": True}


def test_the_same_new_people_meet_every_regimen():
    regimens = {"flat": {"amount": 100, "interval": 12, "count": 2}, "by weight": {"amount": "2 * WT"}}
    answer = result(
        MODEL, "simulate", PEOPLE, n=50, regimens=regimens, times=[0, 12, 13], outputs=["cp", "cl"], keep=["SEX"]
    )
    rows = answer.table
    assert rows.columns.tolist() == ["replicate", "regimen", "ID", "TIME", "DV", "cp", "cl", "WT", "SEX"]
    assert set(zip(rows["WT"], rows["SEX"], strict=True)) == {(50, "f"), (90, "m")}
    assert answer.facts == {"people_drawn_from": 2, "people_incomplete": 1}
    flat, weighed = (rows[rows["regimen"] == name].reset_index() for name in regimens)
    assert flat[["ID", "cl", "WT"]].equals(weighed[["ID", "cl", "WT"]])
    assert flat["ID"].nunique() == flat["cl"].nunique() == 50
    decay = np.exp(-flat["cl"] / 20 * flat["TIME"])
    np.testing.assert_allclose(weighed["cp"], flat["WT"] / 10 * decay)
    np.testing.assert_allclose(flat["cp"], 5 * decay + (flat["TIME"] > 12) * 5 * np.exp(-flat["cl"] / 20))


def test_exposure_at_steady_state_has_its_closed_form():
    metrics = {"variable": "cp", "window": [0, 24], "per": "subject"}
    regimens = {"bolus": DAILY, "infused": DAILY | {"duration": 3}}
    found = run(MODEL, "simulate", n=1, regimens=regimens, covariates=AT_70, latents={"eta": 0}, metrics=metrics)
    bolus = 5 / (1 - np.exp(-2.4))
    infused = 100 / 3 / 2 * (1 - np.exp(-0.3)) / (1 - np.exp(-2.4))
    expected = [[50, bolus, 0, bolus * np.exp(-2.4)], [50, infused, 3, infused * np.exp(-2.1)]]
    np.testing.assert_allclose(found[["auc", "peak", "peak_time", "trough"]], expected, atol=1e-6)


def test_exposure_on_a_recorded_design_finds_a_peak_between_samples():
    code, data = example("theophylline")
    metrics = {"variable": "cp", "window": [0, 500], "per": "subject"}
    latents = dict.fromkeys(["eta_a", "eta_e", "eta_v"], 0)
    first = run(code, "simulate", data, latents=latents, metrics=metrics, replicates=2).iloc[0]
    assert first["auc"] == pytest.approx(319.992 / 3, rel=1e-8)
    assert first["peak"] == pytest.approx(319.992 / 30 * 0.1 ** (0.1 / 0.9), rel=1e-3)


def test_attainment_matches_the_log_normal_law_of_the_auc():
    metrics = {"variable": "cp", "window": [0, 24], "target": "auc > 60"}
    regimens = {"100": DAILY, "150": DAILY | {"amount": 150}}
    found = run(MODEL, "simulate", n=4000, regimens=regimens, covariates=AT_70, metrics=metrics, seed=1)
    law = stats.lognorm(0.3, scale=np.array([50, 75]))
    np.testing.assert_allclose(found["attainment"], law.sf(60), atol=0.02)
    np.testing.assert_allclose(found["auc_p95"], law.ppf(0.95), rtol=0.03)


def test_uncertainty_draws_the_parameters_once_for_each_replicate():
    model = fit(MODEL, trial(MODEL, "TIME,AMT\n0,100\n2,.\n12,.", 15, WT=[70] * 15))
    options = {"regimens": {"one": {"amount": 100}}, "covariates": AT_70, "uncertainty": True, "seed": 1}
    drawn = run(model, "simulate", n=2, replicates=1500, times=[1], outputs=["tvcl"], **options).groupby("replicate")[
        "tvcl"
    ]
    assert (drawn.nunique() == 1).all()
    assert drawn.first().median() == pytest.approx(estimates(model)["tvcl"], rel=0.01)
    assert drawn.first().std() == pytest.approx(estimates(model, "se")["tvcl"], rel=0.06)
    metrics = {"variable": "cp", "window": [0, 200], "target": "auc > 50"}
    uncertain, certain = (
        run(model, "simulate", n=200, replicates=40, metrics=metrics, **options | {"uncertainty": flag})
        for flag in (True, False)
    )
    assert (
        uncertain.eval("attainment_p95 - attainment_p05") > 1.8 * certain.eval("attainment_p95 - attainment_p05")
    ).all()


def test_a_synthetic_trial_with_its_doses_gives_back_its_model():
    code, data = example("warfarin")
    model = fit(code, data)
    times = [1, 3, 6, 12, 24, 48, 72, 120]
    synthetic = run(
        model, "simulate", data, n=150, regimens={"one": {"amount": "1.5 * WT"}}, times=times, dose_rows=True, seed=1
    )
    again = fit(code, table(synthetic))
    for name in ("tvcl", "tvv", "tvec50", "pca_sd", "var(eta_cl)"):
        assert abs(estimates(again)[name] - estimates(model)[name]) < 3.5 * estimates(again, "se")[name]


def test_each_entry_of_a_regimen_is_a_new_occasion():
    code = MODEL.replace("exp(eta)", "exp(eta + kappa)") + "latent kappa ~ Normal(var=0.1) per OCC"
    regimen = [{"amount": 100}, {"amount": 100, "time": 24}]
    rows = run(code, "simulate", n=1, regimens={"two": regimen}, times=[1, 25], covariates=AT_70, outputs=["cl", "cp"])
    first, second = rows["cl"] / 20
    assert first != second
    assert rows["cp"][1] == pytest.approx(5 * (1 + np.exp(-24 * first)) * np.exp(-second))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"times": [1]}, "how many with `n`"),
        ({"n": 5}, "`times`"),
        ({"n": 5, "times": [1]}, "need WT"),
        ({"n": 5, "times": [1], "covariates": {"values": {"WGT": 1}}}, "Did you mean `WT`"),
        ({"n": 5, "times": [1], "covariates": AT_70, "uncertainty": True}, "fitted model"),
        ({"n": 5, "times": [1], "covariates": AT_70, "regimens": {"a": {"amount": "WT - 70"}}}, "comes to 0"),
        ({"n": 5, "times": [1], "covariates": AT_70, "regimens": {"a": {"amount": 1, "state": "gut"}}}, "no state"),
        ({"n": 5, "times": [1], "covariates": AT_70, "regimens": {"a": [DAILY, DAILY | {"time": 12}]}}, "first dose"),
        ({"n": 5, "covariates": AT_70, "metrics": {"variable": "conc", "window": [0, 1]}}, "no variable"),
        ({"n": 5, "covariates": AT_70, "metrics": {"variable": "cp", "window": [0, 1], "target": "cmax > 1"}}, "cmax"),
        ({"n": 10**8, "times": [1]}, "over 10,000,000 rows"),
    ],
)
def test_an_unclear_trial_is_refused(options, words):
    with pytest.raises(InputError, match=words):
        run(MODEL, "simulate", **({"regimens": {"a": DAILY}} if "n" in options else {}) | options)


PATIENT = "ID,TIME,AMT,DV,WT\n1,0,100,.,70\n1,2,.,4.4,70\n1,12,.,99,70\n1,30,.,.,70"


def test_a_forecast_has_the_limits_of_the_true_posterior():
    forecast = run(MODEL, "predict", PATIENT, given="TIME <= 2", interval=0.9, outputs=["cl"], seed=1).iloc[-1]
    eta = np.linspace(-2, 2, 4001)
    density = stats.norm(0, 0.3).pdf(eta) * stats.norm(np.log(5) - 0.2 * np.exp(eta), 0.1).pdf(np.log(4.4))
    shares = integrate.cumulative_trapezoid(density, eta, initial=0)
    low, high = np.exp(np.interp([0.05, 0.95], shares / shares[-1], eta))
    assert (forecast["cl_lower"], forecast["cl_upper"]) == pytest.approx((2 * low, 2 * high), rel=0.03)
    assert (forecast["IPRED_lower"], forecast["IPRED_upper"]) == pytest.approx(
        5 * np.exp([-3 * high, -3 * low]), rel=0.08
    )
    assert forecast["IPRED"] == pytest.approx(5 * np.exp(-3 * np.exp(eta[density.argmax()])), rel=0.005)


def test_forecast_intervals_cover_later_samples():
    code = MODEL + "latent group ~ Categorical([0.3, 0.7])"
    model = define(code.replace("exp(eta)", "exp(eta) * group"))
    data = trial(model.spec.code, "TIME,AMT\n0,100\n4,.\n20,.", 300, WT=[70] * 300)
    later = run(model, "predict", data, given="TIME < 10", interval=0.8, seed=1).query("TIME > 10")
    assert later["DV"].between(later["DV_lower"], later["DV_upper"]).mean() == pytest.approx(0.8, abs=0.06)


def test_a_large_trial_keeps_each_person_the_same_on_every_regimen():
    code = MODEL.replace("exp(eta)", "exp(eta + kappa)") + "latent kappa ~ Normal(var=0.1) per OCC"
    regimens = {"one": {"amount": 100}, "double": [{"amount": 200}, {"amount": 1, "time": 30, "duration": 1}]}
    metrics = {"variable": "cp", "window": [0, 24], "per": "subject"}
    auc = run(code, "simulate", n=2000, regimens=regimens, covariates=AT_70, metrics=metrics)["auc"].to_numpy()
    np.testing.assert_allclose(auc[2000:], 2 * auc[:2000])
    assert len(set(auc[:2000])) == 2000
