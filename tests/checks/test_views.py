import io
import json
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.stats import mannwhitneyu

from latentia.checks import data_charts, prediction_charts
from latentia.checks.charts import render
from latentia.checks.latent_chart import latent_chart
from latentia.errors import DataError
from latentia.examples import made_up_patients
from latentia.families import family
from latentia.families.data_views import DATA_VIEWS, suiting
from latentia.families.nlme.explorer import starting_point
from latentia.families.views import Scene, tables_of
from latentia.language.model import parse_model
from latentia.runtime import Runtime
from latentia.store.models import SPEC
from latentia.tables.reading import read_table

MARKUP = "<b>a.b[0]</b> \"c' & d"


def table(text):
    return read_table(text.encode()).frame


def words_in(chart):
    return " ".join(ElementTree.fromstring(render(chart, "svg")).itertext())


def fitted(data, **spec):
    return family(spec["family"]).fit(SPEC.validate_python(spec), data, 0, Runtime())


def show(model, name, data, training):
    return tables_of(model)[name].make(Scene(model, data, training, 1, Runtime()))


@pytest.fixture(scope="module")
def patients():
    frame = read_table(made_up_patients()).frame.rename(columns={"AUC": "row", "RESPONSE": MARKUP})
    return frame.assign(**{MARKUP: frame[MARKUP].replace("yes", f"yes {MARKUP}")})


@pytest.fixture(scope="module")
def predictor(patients):
    targets = {MARKUP: "bernoulli", "row": "lognormal"}
    return fitted(patients[:300], family="supervised", targets=targets, epochs=30, ensemble=1)


def test_the_area_under_a_roc_curve_is_the_mann_whitney_statistic(predictor, patients):
    held_out, level = patients[300:], f"yes {MARKUP}"
    chance = show(predictor, "predict", held_out, None).table[f"{MARKUP}_prob_{level}"].to_numpy()
    is_yes = (held_out[MARKUP] == level).to_numpy()
    expected = mannwhitneyu(chance[is_yes], chance[~is_yes]).statistic / is_yes.sum() / (~is_yes).sum()
    result = show(predictor, "roc", held_out, patients[:300])
    assert result.table["auc"].unique() == pytest.approx([expected])
    assert expected > 0.7
    assert f"{level} (AUC {expected:.3f})" in words_in(result.chart)
    with pytest.raises(DataError, match="needs two"):
        show(predictor, "roc", held_out[is_yes], None)


def test_calibration_counts_each_bin():
    chance = np.repeat([0.2, 0.9], 20)
    codes = np.array([1] * 5 + [0] * 15 + [1] * 10 + [0] * 10)
    found, _ = prediction_charts.calibration({"y": (codes, pd.DataFrame({"no": 1 - chance, "yes": chance}))})
    assert found[["rows", "predicted", "observed"]].to_numpy() == pytest.approx(
        np.array([[20, 0.2, 0.25], [20, 0.9, 0.5]])
    )
    half = 1.96 * np.sqrt(0.25 / 20 + 1.96**2 / 1600) / (1 + 1.96**2 / 20)
    assert found.loc[1, ["lower", "upper"]].tolist() == pytest.approx([0.5 - half, 0.5 + half], abs=1e-4)


def test_predictions_stand_beside_their_own_answers(predictor, patients):
    held_out = patients[300:].assign(row=lambda rows: rows["row"].where(rows.index % 2 == 0))
    found = show(predictor, "predicted_vs_observed", held_out, None).table
    assert found["observed"].tolist() == held_out.loc[found["row"], "row"].tolist()
    assert len(found) == 50
    assert found["predicted"].corr(found["observed"]) > 0.8


@pytest.mark.parametrize("name", ["roc", "calibration", "predicted_vs_observed", "latent_space"])
def test_a_chart_of_training_rows_says_so(predictor, patients, name):
    training, uploaded_again = patients[:300], table(patients[250:].to_csv(index=False))
    assert "own training rows" in words_in(show(predictor, name, training, training).chart)
    assert "50 of these 150 rows" in show(predictor, name, uploaded_again, training).facts["warnings"][0]
    assert "fitted elsewhere" in show(predictor, name, training, None).facts["warnings"][0]
    assert "title" not in show(predictor, name, patients[300:], training).chart


@pytest.mark.parametrize(
    ("spec", "names"),
    [
        ({"family": "ppca", "latent_dim": 1}, ["latent_space", "real_vs_synthetic"]),
        ({"family": "gmm", "components": 2}, ["latent_space", "real_vs_synthetic"]),
        ({"family": "gan", "epochs": 2}, ["real_vs_synthetic", "latent_space", "learning_curve"]),
    ],
)
def test_a_generative_family_draws_each_of_its_charts(patients, spec, names):
    data = patients[:80].rename(columns={"row": "AUC"})
    model = fitted(data, **spec)
    assert list(model.charts) == names
    words = {name: words_in(show(model, name, data, data).chart) for name in names}
    assert all(word in words["real_vs_synthetic"] for word in ("Real", "Synthetic", "WEIGHT", MARKUP))
    assert ("cluster" if spec["family"] == "gmm" else MARKUP) in words["latent_space"]


def test_pictures_are_shown_real_and_made_up():
    np.savez(file := io.BytesIO(), images=np.random.default_rng(0).integers(0, 255, (40, 8, 8), np.uint8))
    data = read_table(file.getvalue()).frame
    assert suiting(data) == ["samples"]
    model = fitted(data, family="vae", epochs=1)
    assert "predict" not in tables_of(model)
    assert render(show(model, "samples", data, data).chart, "svg").count(b'href="data:image/png') == 48


def test_principal_components_keep_the_distances_of_a_plane():
    flat = np.random.default_rng(0).standard_normal((30, 2)) * [3, 1]
    turned = flat @ np.linalg.qr(np.random.default_rng(1).standard_normal((5, 2)))[0].T
    drawn = pd.DataFrame(latent_chart(pd.DataFrame(turned), None)["concat"][0]["data"]["values"]).to_numpy()
    assert np.linalg.norm(drawn - drawn[0], axis=1) == pytest.approx(np.linalg.norm(flat - flat[0], axis=1))
    assert drawn[:, 0].var() > drawn[:, 1].var()


def test_profiles_show_the_fitted_samples_by_response_and_break_at_a_reset():
    data = table(
        "ID,TIME,AMT,EVID,MDV,DVID,DV,CENS\n1,0,5,1,1,.,0,0\n1,1,.,0,0,1,3,0\n1,1,.,0,0,2,70,0\n1,2,.,0,1,1,99,0\n"
        "1,0,5,4,1,.,.,0\n1,1,.,0,0,1,4,0\n2,1,.,0,0,1,0.5,1\n"
    )
    assert suiting(data) == ["profiles"]
    chart = DATA_VIEWS["profiles"].make(data).chart
    drawn = {panel["title"]: [(at["line"], at["y"]) for at in panel["data"]["values"]] for panel in chart["concat"]}
    assert drawn == {"DVID: 1": [(1, 3), (2, 4), (3, 0.5)], "DVID: 2": [(1, 70)]}
    assert "Censored" in words_in(chart)


def test_distributions_share_their_bins_and_leave_out_identifiers():
    real = table("ID,n,day,arm\n1,0,2020-01-01,a\n2,1,2021-01-01,a\n3,1,2022-01-01,b\n4,2,.,.\n")
    found, chart, _ = data_charts.distributions({"Real": real, "Synthetic": real.assign(n=3, arm="c")})
    shares = found.groupby(["column", "source"])["share"].agg(list)
    assert (shares["n", "Real"], shares["n", "Synthetic"]) == ([0.25, 0.5, 0.25, 0], [0, 0, 0, 1])
    assert shares["arm", "Real"] == pytest.approx([2 / 3, 1 / 3])
    assert found["column"].unique().tolist() == ["n", "day", "arm"]
    assert data_charts.OTHER_LEVELS in words_in(json.loads(json.dumps(chart, allow_nan=False)))


def test_the_explorer_starts_from_the_usual_dose_and_each_subjects_covariates():
    model = parse_model(
        "param k = 1\nparam s = 1 positive\nlatent eta ~ Normal(var=0.1)\ncovariate WT, SEX\n"
        "v = WT * exp(eta + (SEX == \"f\"))\ngut' = -k * gut\nblood' = k * gut - blood\namount = gut + blood\n"
        "cp = blood / v\nobserve DV ~ LogNormal(log(cp), sd=s)"
    )
    rows = [
        f"{id},0,{amount},{amount / 2},8,3,2,.,{weight},{sex}\n" + f"{id},30,.,.,.,.,2,1,{weight},{sex}\n" * samples
        for id, amount, weight, sex, samples in [(1, 10, 50, "m", 9), (2, 20, 60, "f", 1), (3, 90, 100, "m", 1)]
    ]
    found = starting_point(model, table("ID,TIME,AMT,RATE,II,ADDL,CMT,DV,WT,SEX\n" + "".join(rows)))
    assert found == {
        "variables": ["cp", "amount", "gut", "blood"],
        "states": ["blood", "gut"],
        "dose": 20,
        "interval": 8,
        "duration": 2,
        "covariates": [{"name": "WT", "min": 50, "max": 100, "median": 60}, {"name": "SEX", "levels": ["m", "f"]}],
    }
    assert starting_point(model, None)["covariates"][0] == {"name": "WT", "min": None, "max": None, "median": None}
