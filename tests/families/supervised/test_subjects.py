"""Subjects that have several rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

from latentia.errors import DataError
from latentia.families.base import Holdout
from latentia.families.supervised.model import SupervisedModel
from latentia.runtime import Runtime
from tests.families.supervised.fits import fit, numbered, run, spec, stored

QUICK = {"ensemble": 2, "epochs": 30}


def views(subjects, seed):
    """Four noisy views of each subject, for which the log odds of illness are exactly the sum of x."""
    rng = np.random.default_rng(seed)
    ill = np.repeat(rng.integers(2, size=subjects), 4)
    names = [f"{seed}-{number // 4}" for number in range(len(ill))]
    return pd.DataFrame({"dog": names, "x": ill - 0.5 + rng.standard_normal(len(ill)), "ill": ill})


TRAINING, NEW = views(600, 0), views(300, 1)


@pytest.fixture(scope="module")
def model():
    return stored(fit(TRAINING, targets={"ill": "bernoulli"}, pool_by="dog", **QUICK))


def test_a_pooled_probability_is_the_posterior_given_all_of_a_subjects_rows(model):
    shuffled = NEW.sample(frac=1, random_state=0)
    predicted = run(model, "predict", shuffled).table
    true = special.expit(shuffled.groupby("dog", sort=False)["x"].sum())
    assert predicted["dog"].tolist() == true.index.tolist()
    assert np.abs(predicted["ill_prob_1"].to_numpy() - true).mean() < 0.04
    assert (model.columns, model.summary["kept_whole"]) == (["dog", "x"], ["dog"])


def test_one_row_is_not_given_the_confidence_of_four(model):
    predicted = run(model, "predict", NEW[::4]).table["ill_prob_1"].to_numpy()
    assert np.abs(predicted - special.expit(NEW["x"][::4])).mean() < 0.04


def test_rows_that_repeat_one_another_add_nothing():
    copies = TRAINING.assign(x=TRAINING.groupby("dog")["x"].transform("first"))
    model = fit(copies, targets={"ill": "bernoulli"}, pool_by="dog", **QUICK)
    predicted = run(model, "predict", copies).table["ill_prob_1"].to_numpy()
    assert np.abs(predicted - run(model, "predict", copies[::4]).table["ill_prob_1"]).mean() < 0.01


def test_a_pooled_number_has_the_conjugate_normal_posterior():
    rng = np.random.default_rng(0)
    table = TRAINING[["dog"]].assign(y=np.repeat(rng.standard_normal(600), 4))
    table["x"] = table["y"] + rng.standard_normal(2400)
    predicted = run(fit(table, targets={"y": "normal"}, pool_by="dog", **QUICK), "predict", table).table
    assert np.abs(predicted["y"].to_numpy() - table.groupby("dog", sort=False)["x"].sum() / 5).mean() < 0.1
    assert (predicted["y_upper"] - predicted["y"]).mean() == pytest.approx(1.645 / 5**0.5, rel=0.1)


def test_every_verb_answers_once_for_a_subject(model):
    once = NEW.assign(ill=NEW["ill"].where(NEW.index % 4 == 2))
    truth, chance = NEW["ill"].to_numpy()[::4], run(model, "predict", NEW).table["ill_prob_1"].to_numpy()
    expected = np.log(np.where(truth, chance, 1 - chance))
    np.testing.assert_allclose(run(model, "score", once).table["log_likelihood"], expected)
    assert run(model, "encode", NEW[:8]).table["row"].tolist() == [1, 5]
    drawn = run(model, "simulate", NEW[:8], replicates=2).table
    assert drawn[["replicate", "row"]].to_numpy().tolist() == [[1, 1], [1, 5], [2, 1], [2, 5]]
    report = model.assess(numbered(once), numbered(TRAINING), 1, Runtime())
    assert (report["rows"], report["warnings"]) == ({"training": 600, "held_out": 300}, [])
    assert report["targets"]["ill"]["metrics"]["log_loss"] == pytest.approx(-expected.mean())


def test_a_validation_dataset_is_pooled_too():
    model = fit(TRAINING, Holdout(numbered(NEW)), targets={"ill": "bernoulli"}, pool_by="dog", ensemble=1, epochs=10)
    scores = run(model, "score", NEW).table["log_likelihood"]
    assert model.summary["validation_loss"] == pytest.approx(-scores.mean(), abs=0.02)


@pytest.mark.parametrize(("column", "cell", "words"), [("ill", 7, "differs"), ("dog", None, "empty")])
def test_a_subject_needs_a_name_and_one_label(column, cell, words):
    data = numbered(TRAINING.copy())
    data.loc[3, column] = cell
    with pytest.raises(DataError, match=rf"(?i)row 3.*{words}"):
        SupervisedModel.check(spec(targets={"ill": "categorical"}, pool_by="dog"), data)


def test_an_assessment_names_subjects_that_were_trained_on(model):
    again = pd.concat([NEW, TRAINING[:8].assign(x=0.0)])
    assert "shares 2 values of dog" in model.assess(numbered(again), numbered(TRAINING), 1, Runtime())["warnings"][0]


@pytest.mark.parametrize("name", ["PTID", "eye_id"])
def test_recognising_a_subject_does_not_pass_for_learning(name):
    rng, subjects = np.random.default_rng(0), np.repeat(np.arange(50), 6)
    table = pd.DataFrame(rng.standard_normal((50, 5))[subjects] + rng.normal(0, 0.02, (300, 5))).add_prefix("x")
    table = table.assign(**{name: [f"P{number}" for number in subjects], "y": rng.standard_normal(50)[subjects]})
    summary = fit(table, targets={"y": "normal"}, **QUICK).summary
    assert summary["validation_loss"] > summary["loss_without_inputs"] - 0.3
