import numpy as np
import pytest

from latentia.families.nlme.model import NlmeModel
from latentia.inference import optimiser
from tests.support import estimates, example, fit, run, trial

CODE, THEOPHYLLINE = example("theophylline")


@pytest.fixture(scope="module")
def theophylline():
    return fit(CODE, THEOPHYLLINE)


def test_theophylline_gives_the_estimates_of_nlmixr2(theophylline):
    reference = {"tvka": 1.606, "tvke": 0.0858, "tvv": 31.96, "sigma": 0.6868}  # nlmixr2 5.0, FOCEI
    reference |= {"var(eta_a)": 0.4079, "var(eta_e)": 0.01919, "var(eta_v)": 0.02295}
    summary = theophylline.summary
    assert summary["converged"]
    assert summary["ofv"] == pytest.approx(109.3686, abs=0.01)
    assert estimates(theophylline) == pytest.approx(reference, rel=0.02)
    assert -2 * summary["log_likelihood"] == pytest.approx(summary["ofv"] + 132 * np.log(2 * np.pi))
    assert summary["aic"] == pytest.approx(-2 * summary["log_likelihood"] + 2 * 7)
    assert summary["bic"] == pytest.approx(-2 * summary["log_likelihood"] + 7 * np.log(132))


def test_shrinkage_follows_its_definition(theophylline):
    shrinkage = theophylline.summary["shrinkage"]
    spread = run(theophylline, "encode", THEOPHYLLINE)["eta_e"].std()
    assert shrinkage["eta"]["eta_e"] == pytest.approx(
        1 - spread / estimates(theophylline)["var(eta_e)"] ** 0.5, abs=1e-4
    )
    residuals = run(theophylline, "predict", THEOPHYLLINE)["IWRES"]
    assert shrinkage["epsilon"] == {"DV": pytest.approx(1 - residuals.std(), abs=1e-4)}


def test_the_closed_form_gives_the_same_fit_as_the_differential_equations(theophylline):
    lines = [line for line in CODE.splitlines() if "central" not in line and "depot" not in line]
    closed = "\n".join(lines) + "\ncovariate AMT\ncp = AMT * ka / (v * (ka - ke)) * (exp(-ke * t) - exp(-ka * t))"
    algebraic = fit(closed, THEOPHYLLINE)
    assert algebraic.summary["ofv"] == pytest.approx(theophylline.summary["ofv"], abs=1e-5)
    assert estimates(algebraic) == pytest.approx(estimates(theophylline), rel=1e-4)
    assert estimates(algebraic, "se") == pytest.approx(estimates(theophylline, "se"), rel=1e-3)


def test_warfarin_passes_the_optimum_of_nlmixr2():
    summary = fit(*example("warfarin")).summary
    assert summary["converged"]
    assert 1299.4 < summary["ofv"] < 1301.21
    assert list(summary["shrinkage"]["epsilon"]) == ['DV when DVID == "cp"', 'DV when DVID == "pca"']


def test_a_one_way_layout_has_its_closed_form_estimates_and_sandwich_errors():
    code = "param mu = 1\nparam noise = 1 positive\nlatent e ~ Normal(var=1)\nobserve DV ~ Normal(mu + e, var=noise)"
    data = trial(code, "TIME\n1\n2\n3\n4", 80)
    data["DV"] = np.exp(data["DV"] / 3)  # skewed, so that the sandwich differs from the Hessian
    y = data["DV"].to_numpy().reshape(80, 4)
    means, within = y.mean(axis=1), y.var(axis=1, ddof=1)
    # Each estimate is the mean of one number for each subject.
    parts = {"mu": means, "noise": within, "var(e)": (means - means.mean()) ** 2 - within / 4}
    model = fit(code, data)
    assert estimates(model) == pytest.approx({name: part.mean() for name, part in parts.items()}, rel=2e-3)
    assert estimates(model, "se") == pytest.approx(
        {name: part.std() / 80**0.5 for name, part in parts.items()}, rel=5e-3
    )


def test_one_subject_with_no_latents_is_least_squares():
    code = "param a = 0\nparam b = 0\nparam noise = 1 positive\nobserve DV ~ Normal(a + b * t, var=noise)"
    data = trial(code, "TIME\n" + "\n".join(map(str, range(20))), 1, values={"a": 30, "b": -2})
    (slope, level), covariance = np.polyfit(data["TIME"], data["DV"], 1, cov=True)
    model = fit(code, data)
    assert model.summary["covariance_method"] == "hessian"
    assert [estimates(model)[name] for name in "ab"] == pytest.approx([level, slope], rel=1e-3)
    assert estimates(model, "se")["b"] == pytest.approx((covariance[0, 0] * 18 / 20) ** 0.5, rel=5e-3)


def test_a_prior_makes_the_fit_map_and_stays_out_of_the_likelihood():
    code = "param mu = 0 ~ Normal(0, sd=0.5)\nobserve DV ~ Normal(mu, sd=1)"
    data = trial(code, "TIME\n1", 4, values={"mu": 3})
    model = fit(code, data)
    mode = data["DV"].sum() / (4 + 4)
    assert estimates(model)["mu"] == pytest.approx(mode, abs=2e-3)
    assert model.summary["ofv"] == pytest.approx(((data["DV"] - estimates(model)["mu"]) ** 2).sum())


def test_fixed_values_stay_put():
    code = CODE.replace("30 positive", "30 fixed").replace("eta_e ~ Normal(var=0.1)", "eta_e ~ Normal(var=0) fixed")
    model = fit(code, THEOPHYLLINE)
    assert model.summary["parameters"]["tvv"] == {"estimate": 30, "se": None, "rse": None, "fixed": True}
    assert estimates(model)["var(eta_e)"] == 0
    without = fit(code.replace("exp(eta_e)", "1").replace("latent eta_e", "#"), THEOPHYLLINE)
    assert model.summary["ofv"] == pytest.approx(without.summary["ofv"], abs=1e-3)


def test_a_variance_that_the_data_do_not_need_is_flagged_on_its_bound():
    code = "param mu = 1\nparam noise = 1 positive\nlatent e ~ Normal(var=1)\nobserve DV ~ Normal(mu + e, var=noise)"
    data = trial(code, "TIME\n1\n2", 40)
    data["DV"] -= 0.9 * data.groupby("ID")["DV"].transform("mean")
    model = fit(code, data)
    assert model.summary["converged"]
    assert estimates(model, "se")["var(e)"] is None
    assert estimates(model)["noise"] == pytest.approx(data["DV"].var(ddof=0), rel=2e-3)
    assert any("On a bound" in warning and "var(e)" in warning for warning in model.summary["warnings"])


@pytest.mark.parametrize(
    ("change", "named"),
    [("dose depot: fraction=f", ["tvv", "f"]), ("unused = f", ["f"])],
)
def test_unidentifiable_parameters_are_named_and_have_no_error(change, named, theophylline):
    model = fit(f"{CODE}\nparam f = 0.8 positive\n{change}", THEOPHYLLINE)
    errors = estimates(model, "se")
    assert [name for name, error in errors.items() if error is None] == named
    assert f"Not identifiable from these data: {', '.join(named)}." in " ".join(model.summary["warnings"])
    assert errors["tvka"] == pytest.approx(estimates(theophylline, "se")["tvka"], rel=0.02)


def test_a_fit_cut_short_does_not_claim_convergence(monkeypatch):
    monkeypatch.setattr(optimiser, "MAX_ROUNDS", 0)
    summary = fit(CODE, THEOPHYLLINE).summary
    assert not summary["converged"]
    assert "did not converge" in summary["warnings"][0]


def test_threads_change_no_digit():
    code, _ = example("warfarin")
    design = "TIME,AMT,DVID\n0,100,cp\n" + "\n".join(
        f"{t},.,{k}" for t in (2, 6, 12, 24, 48, 96) for k in ("cp", "pca")
    )
    data = trial(code, design, 400, WT=np.linspace(50, 90, 400))
    one, three = (fit(code, data, threads=threads) for threads in (1, 3))
    assert one.summary == three.summary
    for verb, options in (("predict", {}), ("simulate", {"seed": 4, "replicates": 60})):
        assert run(one, verb, data, threads=1, **options).equals(run(one, verb, data, threads=3, **options))


def test_a_model_survives_its_artifact(theophylline):
    restored = NlmeModel.from_artifact(theophylline.spec, theophylline.to_artifact())
    assert run(restored, "predict", THEOPHYLLINE).equals(run(theophylline, "predict", THEOPHYLLINE))
