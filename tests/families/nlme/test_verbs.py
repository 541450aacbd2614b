import numpy as np
import pandas as pd
import pytest

from latentia.errors import InputError
from latentia.families.options import SimulateOptions
from latentia.inference.shards import MOST_ITEMS
from latentia.runtime import Runtime
from tests.support import BOLUS, define, example, result, run, table, trial

SHARED = """
param level = 2
param noise = 0.2 positive
latent a, b ~ Normal(cov=[[1], [0.6, 1]])
mean = level + a
observe DV ~ Normal(mean, var=noise)
"""
TWO_SAMPLES = "ID,TIME\n1,1\n1,2"


def wide(draws):
    return draws.pivot(index=["replicate", "ID"], columns="TIME", values="DV")


def test_draws_have_the_models_distribution():
    draws = wide(run(SHARED, "simulate", TWO_SAMPLES, replicates=100_000, seed=1))
    np.testing.assert_allclose(draws.mean(), 2, atol=0.015)
    np.testing.assert_allclose(draws.cov(), [[1.2, 1], [1, 1.2]], atol=0.02)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_long_simulation_is_handed_over_in_parts_that_make_the_whole(threads):
    model = define(SHARED + "observe OTHER ~ Normal(b, sd=1) when TIME == 2 lloq=0")
    options, parts = SimulateOptions(replicates=80_000, seed=1, outputs=["mean"], keep=["ARM"]), []
    data = table("ID,TIME,ARM\n1,1,a\n2,2,b\n1,2,a")
    parts.append(model.simulate(data, options, Runtime(threads, on_rows=parts.append)).table)
    assert max(map(len, parts)) <= MOST_ITEMS
    pd.testing.assert_frame_equal(pd.concat(parts, ignore_index=True), model.simulate(data, options, Runtime()).table)
    first, second = (parts[0][parts[0]["TIME"] == time] for time in (1, 2))
    assert first["OTHER"].isna().all()
    assert (second["OTHER"] == 0).tolist() == (second["OTHER_CENS"] == 1).tolist()
    assert second["OTHER_CENS"].mean() == pytest.approx(0.5, abs=0.02)


def test_the_seed_decides_the_draws():
    first, again, other = (run(SHARED, "simulate", TWO_SAMPLES, seed=seed) for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


def test_fixed_latents_decode_and_the_rest_are_drawn_given_them():
    assert run(SHARED, "simulate", TWO_SAMPLES, latents={"a": 1}, outputs=["mean"])["mean"].tolist() == [3, 3]
    others = run(SHARED, "simulate", TWO_SAMPLES, latents={"b": 1}, outputs=["a"], replicates=20_000, seed=1)["a"]
    assert (others.mean(), others.var()) == pytest.approx((0.6, 0.64), abs=0.02)


def test_results_come_in_file_order_with_the_columns_asked_for():
    data = "ID,TIME,AMT,DV,ARM\nb,0,100,.,x\na,0,200,.,y\nb,1,.,9,x\na,1,.,18,y\nb,2,.,.,x"
    predicted = run(BOLUS, "predict", data, outputs=["central"], keep=["ARM", "TIME"])
    assert predicted.columns.tolist() == [
        "row",
        "ID",
        "TIME",
        "DV",
        "PRED",
        "IPRED",
        "IWRES",
        "CWRES",
        "central",
        "ARM",
    ]
    assert predicted[["row", "ID", "ARM"]].to_numpy().tolist() == [[3, "b", "x"], [4, "a", "y"], [5, "b", "x"]]
    np.testing.assert_allclose(predicted["central"], [100 * np.exp(-0.1), 200 * np.exp(-0.1), 100 * np.exp(-0.2)])
    np.testing.assert_allclose(predicted["IWRES"], predicted["DV"] - predicted["IPRED"])
    simulated = run(BOLUS, "simulate", data, replicates=2, outputs=["central"])
    assert simulated["row"].tolist() == [3, 4, 5] * 2
    np.testing.assert_allclose(simulated["central"][3:], predicted["central"])
    assert run(BOLUS, "score", data, keep=["ARM"])[["ID", "ARM"]].to_numpy().tolist() == [["b", "x"], ["a", "y"]]


def test_a_row_with_no_value_is_a_forecast():
    predicted = run(SHARED, "predict", "ID,TIME,DV\n1,1,5\n1,2,.")
    assert predicted["PRED"].tolist() == [2, 2]
    np.testing.assert_allclose(predicted["IPRED"], 2 + 3 / 1.2)


def test_several_observed_columns():
    code = "observe PK ~ LogNormal(log(2), sd=0.1)\nobserve PD ~ Normal(50, sd=1)"
    data = "ID,TIME,PK,PD\n1,0,2,.\n1,1,4,51"
    predicted = run(code, "predict", data)
    assert predicted[["row", "response"]].to_numpy().tolist() == [[1, "PK"], [1, "PD"], [2, "PK"], [2, "PD"]]
    np.testing.assert_allclose(predicted["PRED"], [2, 50, 2, 50])
    np.testing.assert_allclose(predicted["IWRES"], [0, np.nan, np.log(2) / 0.1, 1], atol=1e-12)
    np.testing.assert_allclose(run(code, "simulate", data, seed=1)[["PK", "PD"]], [[2, 50]] * 2, rtol=0.3)


def test_values_override_the_models_own():
    assert run(SHARED, "predict", TWO_SAMPLES, values={"level": 7, "cov(b, a)": 0})["PRED"].tolist() == [7, 7]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"values": {"levle": 1}}, "Did you mean `level`"),
        ({"values": {"noise": -1}}, "from 0 to inf"),
        ({"values": {"cov(a,b)": 2}}, "positive definite"),
        ({"latents": {"c": 1}}, "no latent `c`"),
        ({"outputs": ["maen"]}, "Did you mean `mean`"),
        ({"keep": ["ARM"]}, "no column ARM"),
        ({"replicates": 10**9}, "limit is"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(InputError, match=words):
        run(SHARED, "simulate", TWO_SAMPLES, **options)


def test_the_vpc_passes_the_true_model_and_fails_a_wrong_one():
    data = trial(SHARED, "TIME\n1\n2\n3\n4", 300)
    right, wrong = (run(define(SHARED, values), "vpc", data, seed=1) for values in ({}, {"level": 2.6}))
    assert right["quantile"].tolist() == [0.1, 0.5, 0.9] * 4
    np.testing.assert_allclose(right["median"], 2 + np.tile([-1.2816, 0, 1.2816], 4) * 1.2**0.5, atol=0.03)
    assert right["outside"].mean() <= 0.2
    assert wrong["outside"].all()


def test_the_vpc_has_a_panel_for_each_response_and_bins_by_any_covariate():
    code, data = example("warfarin")
    check = result(code, "vpc", data, x="WT", bins=3, stratify=["SEX"], replicates=50, seed=1)
    assert check.table.groupby(["response", "SEX"]).ngroups == 4
    assert check.table["x"].between(40, 102).all()
    assert check.table.query("quantile == 0.5")["count"].sum() == data["DV"].notna().sum()
    assert "vega-lite" in check.chart["$schema"]


def test_the_vpc_against_time_after_dose():
    data = table("ID,TIME,AMT,DV,II,ADDL\n1,0,100,.,12,3\n1,1,.,9,.,.\n1,13,.,11,.,.\n1,30,.,8,.,.")
    medians = run(BOLUS, "vpc", data, x="tad", bins=[0, 3, 9], quantiles=[0.5], seed=1)
    assert medians[["x", "observed"]].to_numpy().tolist() == [[1, 10], [6, 8]]
