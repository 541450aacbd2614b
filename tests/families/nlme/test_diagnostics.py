import numpy as np
import pytest
from scipy import stats

from latentia.checks.charts import render
from latentia.errors import InputError
from tests.support import BOLUS, define, example, result, run, trial

SHARED = "param level = 2\nlatent e ~ Normal(var=1)\nobserve DV ~ {}"


@pytest.mark.parametrize(
    "response",
    [
        "Normal(level + e, sd=0.5)",
        "LogNormal(level + e, sd=0.5)",
        "Normal(level + e, sd=0.5) lloq=1",
        "Poisson(exp(level + e / 3))",
    ],
)
def test_npde_are_independent_standard_normals_only_under_the_true_model(response):
    code = SHARED.format(response)
    data = trial(code, "TIME\n1\n2\n3", 400, seed=2)
    right = result(code, "npde", data, seed=1)
    errors = right.table["NPDE"].to_numpy().reshape(400, 3)
    np.testing.assert_allclose(np.cov(errors.T), np.eye(3), atol=0.2)
    assert min(right.facts["p_mean"], right.facts["p_variance"]) > 0.001
    assert np.corrcoef(right.table["NPD"].to_numpy().reshape(400, 3).T)[0, 1] > 0.3
    assert result(define(code, {"level": 2.5}), "npde", data, seed=1).facts["p_mean"] < 1e-6


def test_individual_curves_show_both_sides_of_each_dose_and_restart_with_time():
    data = """
        ID,TIME,AMT,DV,II,ADDL,EVID
        a,0,100,.,12,1,1
        a,20,.,5,.,.,0
        a,0,50,.,.,.,4
        a,5,.,3,.,.,0
        b,1,.,1,.,.,0
    """
    rows = run(BOLUS, "individual_fits", data, subjects=["a"])
    assert rows.query("kind == 'sample'")[["TIME", "DV", "period"]].to_numpy().tolist() == [[20, 5, 1], [5, 3, 2]]
    first, second = (rows.query("kind == 'curve' and period == @period") for period in (1, 2))
    np.testing.assert_allclose(
        first["IPRED"], 10 * np.exp(-first["TIME"] / 10) * (1 + np.exp(1.2) * (first["TIME"] > 12))
    )
    np.testing.assert_allclose(second["PRED"], 5 * np.exp(-second["TIME"] / 10))
    assert (abs(first["TIME"] - 12) < 1e-7).sum() == 2
    with pytest.raises(InputError, match="no subject c"):
        run(BOLUS, "individual_fits", data, subjects=["c"])


def test_a_covariate_that_the_model_lacks_shows_in_its_latents():
    code = SHARED.format("Normal(level + e, sd=0.3)")
    rng = np.random.default_rng(0)
    people = {"WT": rng.normal(70, 10, 100), "AGE": rng.normal(50, 10, 100), "SEX": rng.choice(["f", "m"], 100)}
    data = trial(code, "TIME\n1\n2", 100, **people)
    data["DV"] += (data["WT"] - 70) / 10 + 1.5 * (data["SEX"] == "m")
    found = run(code, "covariate_effects", data).set_index("covariate")
    assert (found["p_value"] < 0.001).to_dict() == {"WT": True, "AGE": False, "SEX": True}
    expected = stats.spearmanr(run(code, "encode", data)["e"], people["WT"]).statistic
    assert found["correlation"]["WT"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("verb", "words"),
    [
        ("gof", ["CWRES", "IPRED", "pca"]),
        ("individual_fits", ["ID 12", "Population"]),
        ("npde", ["EPRED"]),
        ("covariate_effects", ["SEX", "eta_cl"]),
    ],
)
def test_each_check_draws_its_chart(verb, words):
    picture = render(result(example("warfarin")[0], verb, example("warfarin")[1]).chart, "svg").decode()
    assert [word for word in words if word not in picture] == []
