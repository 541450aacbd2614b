"""Tables as they come: what is withheld, what is warned of and what is refused."""

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from latentia.errors import FitError, InputError
from latentia.families.base import Holdout
from latentia.families.supervised.model import SupervisedModel
from latentia.families.supervised.study import Study
from tests.families.supervised.fits import fit, numbered, run, spec

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "ID": np.repeat(np.arange(40), 5).astype(str),
        "dose": RNG.uniform(0, 100, 200),
        "site": RNG.choice(["north", "south"], 200),
        "seen": pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(0, 900, 200), "D"),
        "study": "A",
    }
).assign(y=lambda table: table["dose"] / 10 + RNG.standard_normal(200))
QUICK = {"targets": {"y": "normal"}, "ensemble": 1, "epochs": 15}


@pytest.fixture(scope="module")
def model():
    return fit(TABLE, **QUICK)


def test_subjects_and_constants_are_not_inputs(model):
    assert model.columns == ["dose", "site", "seen"]
    assert model.summary["kept_whole"] == ["ID"]
    assert "Column study has one value" in model.summary["warnings"][0]


def test_each_subject_is_withheld_whole_by_one_member():
    study = Study.prepare(spec(targets={"y": "normal"}), numbered(TABLE), None, seed=1)
    subjects = [subject for rows in study.withheld for subject in set(TABLE["ID"][rows])]
    assert sorted(subjects) == sorted(set(TABLE["ID"]))


def test_a_validation_dataset_teaches_no_scaling_and_gives_the_reported_loss():
    training, validation = TABLE[:150], TABLE[150:].assign(dose=lambda table: table["dose"] + 20)
    model = fit(training, Holdout(table=numbered(validation)), **QUICK | {"ensemble": 2, "epochs": 1})
    assert model.reader.coding.moments[0][0] == pytest.approx(training["dose"].mean())
    assert model.targets[0].centre == pytest.approx(training["y"].mean())
    score = run(model, "score", validation).table["log_likelihood"]
    assert model.summary["validation_loss"] == pytest.approx(-score.mean(), rel=1e-4)


def test_the_seed_decides_the_fit():
    first, again, other = (fit(TABLE, seed=seed, dropout=0.2, augment=True, **QUICK).summary for seed in (1, 1, 2))
    assert first == again != other


def test_units_do_not_matter(model):
    scaled = TABLE.assign(dose=TABLE["dose"] * 1e6, y=TABLE["y"] * 1e-6 + 5)
    own = run(fit(scaled, **QUICK), "predict", scaled).table["y"]
    np.testing.assert_allclose((own - 5) * 1e6, run(model, "predict", TABLE).table["y"], atol=0.01)


@pytest.mark.parametrize(
    "settings",
    [*({"activation": name} for name in ("sigmoid", "tanh", "relu", "selu")), {"optimizer": "sgd"}, {"hidden": []}],
)
def test_every_kind_of_network_learns_a_line(settings):
    own = run(fit(TABLE, targets={"y": "normal"}, ensemble=1, **settings), "predict", TABLE).table
    assert (own["y"] - TABLE["dose"] / 10).abs().mean() < 0.5


def test_an_unseen_level_and_an_empty_cell_are_predicted_with_a_warning(model):
    result = run(model, "predict", TABLE[:2].assign(site=["east", "north"], dose=[50, np.nan]))
    assert result.table["y"].between(3, 7).all()
    assert "dose is empty in row 2" in result.facts["warnings"][0]
    assert "east" in result.facts["warnings"][1]


def test_a_missing_column_is_refused(model):
    with pytest.raises(InputError, match="no column dose"):
        run(model, "predict", TABLE.drop(columns="dose"))


def test_one_wild_input_does_not_hide_its_column():
    own = run(
        fit(TABLE.assign(dose=TABLE["dose"].mask(TABLE.index == 0, 1e6)), targets={"y": "normal"}), "predict", TABLE
    )
    assert (own.table["y"] - TABLE["dose"] / 10).abs().mean() < 0.5


def test_a_wild_label_is_named():
    table = TABLE.assign(y=TABLE["y"].mask(TABLE.index == 4, 9999))
    assert any("from its mean in row 5" in warning for warning in fit(table, **QUICK).summary["warnings"])


def test_inputs_that_say_nothing_are_warned_of():
    assert "no better" in fit(TABLE, targets={"y": "normal"}, inputs=["seen"], ensemble=1).summary["warnings"][0]


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_a_diverging_fit_says_so(optimizer):
    with pytest.raises(FitError, match=r"diverged.*learning_rate"):
        fit(TABLE, optimizer=optimizer, learning_rate=100, **QUICK)


@pytest.mark.parametrize(
    ("table", "fields", "words"),
    [
        (TABLE[:5], {}, "too few rows"),
        (TABLE.assign(y=1.0), {}, "column y: Every label is the same"),
        (TABLE.assign(y=TABLE["y"][:3]), {}, "column y: There are too few labels"),
        (
            TABLE.assign(y=TABLE["y"].abs().mask(TABLE.index == 6, 0)),
            {"targets": {"y": "lognormal"}},
            "row 7, column y",
        ),
        (TABLE, {"targets": {"ID": "bernoulli"}}, "make it categorical"),
        (TABLE, {"targets": {"site": "normal"}}, "row 1, column site"),
        (TABLE, {"targets": {"seen": "normal"}}, "A date"),
        (TABLE, {"targets": {"y": "normal", "Y": "normal"}}, "twice"),
        (TABLE, {"inputs": ["dose", "y"]}, "both a target and an input"),
        (TABLE, {"inputs": ["study"]}, "No column is left"),
        (TABLE, {"images": ["site"]}, "no pictures"),
        (TABLE, {"encoder": "resnet18"}, "has none"),
        (TABLE, {"augment": ["flip"]}, "only add noise"),
        (TABLE, {"hidden": [4096] * 8}, "limit"),
    ],
)
def test_the_check_refuses(table, fields, words):
    with pytest.raises(InputError, match=words):
        SupervisedModel.check(spec(**QUICK | fields), numbered(table))


@pytest.mark.parametrize(
    "target",
    [
        {"distribution": "bernoulli", "covariance": "full"},
        {"distribution": "lognormal", "output": "softplus"},
        {"covariance": "diagonal", "sd": 1},
    ],
)
def test_a_target_refuses_fields_that_do_not_suit_it(target):
    with pytest.raises(ValidationError, match=r"[Rr]emove"):
        spec(targets={"y": target})
