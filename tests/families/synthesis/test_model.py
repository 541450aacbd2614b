"""What holds for both the VAE and the GAN."""

import json

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.datasets import load_diabetes

from latentia.errors import DataError, FitError, InputError, LimitError
from latentia.families import family
from latentia.families.base import Artifact, Holdout
from latentia.families.options import SimulateOptions
from latentia.runtime import Runtime
from tests.families.synthesis.support import (
    clinic,
    fit,
    halves,
    normal_table,
    numbered,
    pixels_of,
    run,
    share_explained,
    spec_of,
)

CLINIC = clinic(1500, 0)
both = pytest.mark.parametrize("name", ["vae", "gan"])


@pytest.fixture(scope="module", params=["vae", "gan"])
def model(request):
    return fit(request.param, CLINIC, epochs={"vae": 30, "gan": 80}[request.param], hidden=[64, 64])


@pytest.fixture(scope="module")
def synthetic(model):
    return run(model, "simulate", n=20_000)


def test_types_ranges_and_rounding_are_kept(model, synthetic):
    assert synthetic.dtypes.to_dict() == CLINIC.drop(columns="ID").dtypes.to_dict()
    assert any("ID" in warning for warning in model.summary["warnings"])
    for name in ("age", "weight", "creatinine", "visits", "enrolled"):
        assert CLINIC[name].min() <= synthetic[name].min() <= synthetic[name].max() <= CLINIC[name].max()
    assert synthetic["weight"].equals(synthetic["weight"].round(1))
    assert synthetic["enrolled"].equals(synthetic["enrolled"].dt.normalize())
    assert set(synthetic["dose"]) == {0, 50, 200}
    assert set(synthetic["study"]) == {"A1"}


def test_each_column_has_its_distribution(synthetic):
    for name in ("age", "weight", "creatinine", "visits", "dose", "died"):
        assert stats.ks_2samp(synthetic[name].dropna(), CLINIC[name].dropna()).statistic < 0.05
    assert 0.3 < (synthetic["site"] == "rare").mean() / (2 / len(CLINIC)) < 3


def test_relations_and_patterns_of_emptiness_are_kept(synthetic):
    assert (synthetic["cause"].notna() == synthetic["died"]).mean() > 0.998
    assert synthetic.groupby("sex")["weight"].mean().tolist() == pytest.approx([65, 85], abs=1.5)
    lacking = synthetic["creatinine"].isna().groupby(pd.cut(synthetic["age"], [0, 60, 70, 200])).mean().iloc[[0, 2]]
    assert lacking.tolist() == pytest.approx([0.05, 0.5], abs=0.1)


def test_the_embedding_carries_the_row(model):
    fresh = clinic(300, 1)
    embedding = run(model, "encode", fresh)[model.latent_names]
    for values in (fresh["age"], fresh["weight"], fresh["visits"], fresh["sex"] == "M"):
        assert share_explained(embedding, values) > 0.6


def test_a_stored_model_gives_the_same_results(model):
    artifact = model.to_artifact()
    arrays = safetensors.numpy.load(safetensors.numpy.save(artifact.arrays))
    loaded = type(model).from_artifact(
        model.spec, Artifact(json.loads(json.dumps(artifact.state, allow_nan=False)), arrays)
    )
    assert run(loaded, "simulate", n=50).equals(run(model, "simulate", n=50))
    assert not run(model, "simulate", n=50, seed=2).equals(run(model, "simulate", n=50))


def test_replicates_and_fixed_latents(model):
    table = run(model, "simulate", n=3, replicates=2)
    assert table[["replicate", "row"]].to_numpy().tolist() == [[1, 1], [1, 2], [1, 3], [2, 1], [2, 2], [2, 3]]
    low, high = (run(model, "simulate", n=100, latents={"z1": value}) for value in (-1.5, 1.5))
    assert run(model, "encode", high)["z1"].mean() - run(model, "encode", low)["z1"].mean() > 1.5


def test_assess_finds_no_copies(model):
    report = model.assess(clinic(100, 1), CLINIC.head(300), 1, Runtime())
    assert report["privacy"]["copied_rows"]["synthetic"] == 0
    assert report["realism"]["real_or_synthetic_auc"]["synthetic"] < 0.7


def test_faulty_requests_are_explained(model):
    with pytest.raises(InputError, match="no latent z99"):
        run(model, "simulate", n=1, latents={"z99": 0})
    with pytest.raises(LimitError):
        run(model, "simulate", n=10**9)
    with pytest.raises(DataError, match="no column age"):
        run(model, "encode", CLINIC.drop(columns="age"))
    assert np.isfinite(run(model, "encode", CLINIC.head(3).assign(site="moon", age=[np.nan, 1e9, -5]))).all(axis=None)


@both
def test_conditions_come_from_the_data(name):
    rng = np.random.default_rng(0)
    dose, arm = rng.uniform(0, 10, 800), rng.choice(["a", "b"], 800)
    data = numbered({"dose": dose, "arm": arm, "y": rng.normal(dose + 5 * (arm == "b"), 1)})
    model = fit(name, data, condition_on=["dose", "arm"], epochs=50, hidden=[32, 32])
    design = numbered({"dose": [3.0, 7.0], "arm": ["a", "b"], "note": ["p", "q"]})
    table = run(model, "simulate", design, replicates=2000, keep=["note"])
    assert list(table) == ["replicate", "row", "dose", "arm", "y", "note"]
    assert table.groupby("note")["y"].mean().tolist() == pytest.approx([3, 12], abs=0.35)
    assert table.groupby("note")["y"].std().tolist() == pytest.approx([1, 1], abs=0.3)
    assert run(model, "simulate", design, n=6)["arm"].value_counts().tolist() == [3, 3]

    # A request that names no data arrives with the training rows.
    people = run(model, "simulate", data, n=4000)
    assert people.equals(run(model, "simulate", n=4000))
    assert list(people) == ["dose", "arm", "y"]
    assert not people["dose"].isin(dose).any()
    assert stats.kstest(people["dose"], stats.uniform(0, 10).cdf).statistic < 0.07
    assert (people["y"] - people["dose"]).groupby(people["arm"]).mean().tolist() == pytest.approx([0, 5], abs=0.35)
    copied = model.run("simulate", data, SimulateOptions(seed=1), Runtime())
    assert copied.table["dose"].tolist() == dose.tolist()
    assert "copied from real rows" in copied.facts["warnings"][0]


@both
@pytest.mark.parametrize("holds_out_the_outlier", [False, True])
def test_an_outlier_neither_shows_nor_sways_the_fit(name, holds_out_the_outlier):
    data = normal_table(300, 0)
    wild = data.assign(a=data["a"].mask(data.index == 1, 1e6))
    training, withheld = (data, wild.head(40)) if holds_out_the_outlier else (wild, normal_table(40, 1))
    model = fit(name, training, holdout=Holdout(table=withheld), epochs=10, hidden=[16])
    made = run(model, "simulate", n=5000)
    assert model.summary["validation_loss"] < 10
    assert made["a"].max() < data["a"].max() + data["a"].std()
    assert made["a"].corr(made["b"]) == pytest.approx(0.8, abs=0.08)


@both
def test_dates_keep_their_order_and_the_days_between_them(name):
    rng, day = np.random.default_rng(0), np.timedelta64(1, "D")
    admitted = np.datetime64("2020-01-01", "us") + rng.integers(0, 900, 300) * day
    left = admitted + rng.poisson(4, 300) * day
    died = pd.Series(left + rng.integers(0, 2000, 300) * day).where(rng.random(300) < 0.4)
    data = numbered({"admitted": admitted, "left": left, "visit": left + 28 * day, "died": died})
    model = fit(name, data, epochs=10, hidden=[16])
    made = run(model, "simulate", n=3000)
    stay = (made["left"] - made["admitted"]).dt.days
    assert stay.min() >= 0
    assert [stay.mean(), stay.std()] == pytest.approx([4, 2], abs=0.4)
    assert (made["visit"] - made["left"] == 28 * day).mean() > 0.99
    assert not (made["died"] < made["admitted"]).any()
    if name == "vae":
        whole = data.head(20)
        for gap in ("admitted", "left"):
            filled = run(model, "predict", whole.assign(**{gap: pd.NaT})).set_index("row")
            assert (filled[gap] - whole[gap]).abs().mean() < 3 * day
            assert filled["visit"].tolist() == whole["visit"].tolist()


@both
def test_a_small_table_is_learned_and_not_copied(name):
    table = load_diabetes(as_frame=True, scaled=False).frame.sample(frac=1, random_state=0)
    training, others = table.iloc[:120], table.iloc[120:]
    made = run(fit(name, training), "simulate", n=1000)
    distances = [cdist(rows / table.std(), training / table.std()).min(1) for rows in (made, others)]
    assert np.quantile(distances[0], 0.05) > 0.8 * np.quantile(distances[1], 0.05)
    assert (made.corr() - table.corr()).abs().mean(axis=None) < 0.1


@both
def test_pictures_follow_their_conditions(name):
    data = halves(200, 0)
    model = fit(name, data, condition_on=["side"], epochs=40, latent_dim=2)
    made = run(model, "simulate", data)
    contrast = (pixels_of(made)[..., :6] - pixels_of(made)[..., 6:]).mean((1, 2))
    assert np.where(made["side"] == "left", contrast, -contrast).mean() == pytest.approx(0.55, abs=0.07)
    lacking = data.head(2).assign(image=[data["image"][1], None])
    assert run(model, "encode", lacking).loc[1, ["z1", "z2"]].tolist() == [0, 0]


@both
@pytest.mark.parametrize("columns", [["sex"], ["sex", "cause"], ["weight"]])
def test_any_mix_of_columns_fits_reproducibly(name, columns):
    first, second = (fit(name, CLINIC.head(40), columns=columns, epochs=2, latent_dim=3, patience=1) for _ in range(2))
    assert run(first, "simulate", n=20).equals(run(second, "simulate", n=20))
    assert np.isfinite(run(first, "encode", CLINIC.head(5))).all(axis=None)


@both
def test_the_search_space_holds_valid_specs(name):
    for field, choices in family(name).search_space(spec_of(name)).items():
        for choice in choices if isinstance(choices, list) else (choices["low"], choices["high"]):
            assert getattr(spec_of(name, **{field: choice}), field) == choice


@pytest.mark.parametrize(
    ("data", "fields", "holdout", "message"),
    [
        (CLINIC.head(5), {}, None, "too few rows"),
        (CLINIC, {"columns": ["study"]}, None, "No column is left"),
        (CLINIC, {"condition_on": ["height"]}, None, "no column height"),
        (CLINIC, {"augment": ["flip"]}, None, "only `augment` for a table"),
        (CLINIC, {"picture_size": 32}, None, "does not apply"),
        (CLINIC, {}, Holdout(table=CLINIC.drop(columns="age")), "no column age"),
        (halves(30, 0), {"columns": ["image", "side"]}, None, "makes no other column"),
        (halves(30, 0), {"condition_on": ["image"]}, None, "cannot name pictures"),
        (pd.DataFrame(np.random.default_rng(0).random((20, 2001))).add_prefix("x"), {}, None, "limit is 2,000"),
    ],
)
def test_faults_are_found_before_fitting(data, fields, holdout, message):
    with pytest.raises(InputError, match=message):
        family("vae").check(spec_of("vae", **fields), data, holdout)


@both
def test_a_diverging_fit_says_so(name):
    with pytest.raises(FitError, match="learning_rate"):
        fit(name, CLINIC.head(200), learning_rate=1000, optimizer="sgd", epochs=5)
