import json

import numpy as np
import pandas as pd
import pytest

from latentia.errors import CancelledError, DataError, InputError, LimitError
from latentia.families.base import Holdout
from latentia.families.options import SimulateOptions
from latentia.runtime import Runtime
from latentia.tables.pictures import encode_pictures
from tests.families.gaussian.fitting import fit, run, table


def cohort(rows, seed):
    rng = np.random.default_rng(seed)
    age = rng.normal(60, 10, rows).round().astype(int)
    died = rng.random(rows) < (age - 30) / 100
    lipids = np.where(rng.random((rows, 1)) < 0.2, np.nan, rng.normal([3, 1.5], 0.3, (rows, 2)).round(2))
    columns = {
        "ID": [f"P{number}" for number in range(rows)],
        "age": age,
        "pressure": (90 + 0.7 * age + rng.normal(0, 5, rows)).round(1),
        "ldl": lipids[:, 0],
        "hdl": lipids[:, 1],
        "seen": (np.datetime64("2021-06-01") + rng.normal(0, 90, rows).astype(int)).astype("datetime64[us]"),
        "blood": rng.choice(["O", "A", "AB"], rows, p=[0.6, 0.39, 0.01]),
        "site": "Leeds",
        "died": died.astype(int),
        "cause": np.where(died, rng.choice(["heart", "cancer"], rows), None),
    }
    return table(pd.DataFrame(columns))


COHORT = cohort(1_000, 0)


@pytest.fixture(scope="module", params=["gmm", "ppca"])
def model(request):
    return fit(request.param, COHORT)


def test_new_rows_are_like_the_old(model):
    drawn = run(model, "simulate", n=20_000)
    assert drawn.dtypes.equals(COHORT.drop(columns="ID").dtypes)
    for name in ("age", "pressure", "ldl", "seen"):
        assert COHORT[name].min() <= drawn[name].min() < drawn[name].max() <= COHORT[name].max()
    assert drawn["pressure"].equals(drawn["pressure"].round(1))
    assert drawn["seen"].equals(drawn["seen"].dt.normalize())
    assert set(drawn["site"]) == {"Leeds"}
    assert (drawn["blood"] == "AB").mean() == pytest.approx((COHORT["blood"] == "AB").mean(), abs=0.003)
    assert drawn["ldl"].isna().mean() == pytest.approx(COHORT["ldl"].isna().mean(), abs=0.015)
    assert drawn["ldl"].isna().equals(drawn["hdl"].isna())
    assert drawn["cause"].isna().equals(drawn["died"] == 0)
    assert "ID looks like an identifier" in model.summary["warnings"][0]


def test_a_seed_decides_the_fit_and_the_draws(model):
    assert fit(model.spec.family, COHORT).summary == model.summary
    assert run(model, "simulate", n=50).equals(run(model, "simulate", COHORT[:50]))
    assert not run(model, "simulate", n=50).equals(run(model, "simulate", n=50, seed=3))


def test_predict_fills_only_the_empty_cells_in_units_and_labels(model):
    truth = cohort(2_000, 1)
    asked = truth.assign(
        pressure=np.nan, seen=truth["seen"].mask(truth.index > 5), died=truth["died"].mask(truth.index > 5)
    )
    filled = run(model, "predict", asked, interval=0.9, keep=["ID"]).set_index("row")
    assert not filled.isna().any(axis=None)
    assert truth["pressure"].between(filled["pressure_lower"], filled["pressure_upper"]).mean() == pytest.approx(
        0.9, abs=0.03
    )
    assert (filled["pressure"] - truth["pressure"]).std() < 5.5
    assert filled["seen"][:5].tolist() == truth["seen"][:5].tolist()
    assert set(filled["seen"].iloc[5:].dt.year) == {2021}
    assert set(filled["died"]) == {0, 1}
    assert filled["blood"].tolist() == truth["blood"].tolist()
    assert filled["ID"].tolist() == truth["ID"].tolist()


def test_scores_add_up_to_the_summary(model):
    assert run(model, "score", COHORT)["log_likelihood"].sum() == pytest.approx(model.summary["log_likelihood"])


def test_a_level_never_seen_and_a_missing_column(model):
    strange = COHORT[:3].assign(blood=["A", "B", None])
    assert run(model, "predict", strange)["blood"].tolist() == ["A", "B", "O"]
    assert run(model, "encode", strange).equals(run(model, "encode", strange.assign(blood=["A", None, None])))
    with pytest.raises(DataError, match='row 2, column blood: "B" was not seen'):
        run(model, "score", strange)
    with pytest.raises(DataError, match="no column age"):
        run(model, "encode", COHORT.drop(columns="age"))


def test_assess(model):
    report = json.loads(json.dumps(model.assess(cohort(200, 1), COHORT, 0, Runtime()), allow_nan=False))
    assert report["realism"]["real_or_synthetic_auc"]["synthetic"] < 0.65
    assert report["privacy"]["copied_rows"]["synthetic"] == 0


@pytest.mark.parametrize(("name", "size"), [("gmm", "components"), ("ppca", "latent_dim")])
def test_any_embedding_can_be_clustered(name, size):
    model = fit(name, COHORT, **{size: 3})
    grouped = run(model, "encode", COHORT, clustering={"method": "hierarchical", "clusters": 2})
    assert set(grouped.iloc[:, -1]) == {1, 2}


def test_withheld_rows_are_scored(model):
    withheld = cohort(100, 1)
    validated = fit(model.spec.family, COHORT, holdout=Holdout(table=withheld)).summary
    assert validated["validation_loss"] == pytest.approx(-run(model, "score", withheld)["log_likelihood"].mean())
    split = fit(model.spec.family, COHORT[["age", "pressure"]], holdout=Holdout(fraction=0.2)).summary
    assert split["rows"] + split["validation_rows"] == len(COHORT) > split["rows"]


def test_limits_and_cancelling(model):
    with pytest.raises(LimitError):
        model.run("simulate", None, SimulateOptions(n=101), Runtime(max_result_rows=100))
    with pytest.raises(InputError, match="needs no approximation"):
        run(model, "encode", COHORT, method="amortized")
    (cancelled := Runtime()).cancel()
    with pytest.raises(CancelledError):
        type(model).fit(model.spec, COHORT, 0, cancelled)


@pytest.mark.parametrize("name", ["gmm", "ppca"])
def test_tables_that_cannot_be_fitted(name):
    with pytest.raises(DataError, match="too few rows: 2"):
        fit(name, COHORT[:2])
    with pytest.raises(DataError, match="No column is left"):
        fit(name, COHORT[["ID", "site"]])
    with pytest.raises(DataError, match="column pressure: The values run from"):
        fit(name, COHORT.assign(pressure=COHORT["pressure"] * 1e200))
    with pytest.raises(InputError, match="holds pictures"):
        fit(name, COHORT[:5].assign(scan=encode_pictures(np.zeros((5, 1, 2, 2))).to_numpy()))


def test_a_shape_that_cannot_be_kept_is_named():
    skewed = COHORT.assign(crp=np.random.default_rng(0).lognormal(0, 1.5, len(COHORT)))
    assert "suits crp poorly" in fit("ppca", skewed).summary["warnings"][-1]


def test_clusters_that_trace_a_skewed_column_are_doubted():
    rng = np.random.default_rng(0)
    assert "logarithms are not: x0, x1" in " ".join(fit("gmm", rng.lognormal(size=(400, 2))).summary["warnings"])
    rare_group = rng.normal(10, 1, (400, 2)) + 20 * (rng.random((400, 1)) < 0.05)
    assert "logarithms" not in " ".join(fit("gmm", rare_group).summary["warnings"])


def test_predicting_an_absent_column_says_how():
    values = np.random.default_rng(0).standard_normal((30, 3))
    with pytest.raises(DataError, match=r"x2.*send it with empty cells"):
        run(fit("ppca", values), "predict", values[:, :2])
