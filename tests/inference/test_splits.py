import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from latentia.errors import DataError
from latentia.families.base import Holdout
from latentia.inference.splits import related_rows, split_rows, subject_column, withhold_folds, withhold_share


def visits(subjects=50, name="ID"):
    rng = np.random.default_rng(0)
    ids = np.repeat(np.arange(subjects), rng.integers(1, 6, subjects))
    return pd.DataFrame({name: ids, "x": rng.random(len(ids)), "y": rng.random(len(ids))})


@pytest.mark.parametrize(("name", "holdout"), [("ID", None), ("patient_id", None), ("site", Holdout(by="SITE"))])
def test_a_subject_stays_on_one_side(name, holdout):
    data = visits(name=name)
    split = split_rows(data, holdout, ["x", "y"], seed=1, fraction=0.2)
    assert split.by == name
    assert split.validation[name].nunique() == 10
    assert not set(split.training[name]) & set(split.validation[name])
    assert len(split.training) + len(split.validation) == len(data)


def test_copies_stay_on_one_side_even_under_other_ids():
    once = visits().assign(y=lambda table: table["y"].mask(table["y"] < 0.2))
    data = pd.concat([once, once.assign(ID=once["ID"] + 100)], ignore_index=True)
    split = split_rows(data, Holdout(fraction=0.3), ["x", "y"], seed=1)
    assert len(split.validation) > 0.2 * len(data)
    assert not set(split.training["x"]) & set(split.validation["x"])


def test_copies_of_a_picture_stay_on_one_side():
    data = pd.DataFrame({"image": [bytes([number % 20]) for number in range(60)]})
    split = split_rows(data, None, ["image"], seed=1)
    assert len(split.validation) == 6
    assert not set(split.training["image"]) & set(split.validation["image"])


def test_rows_that_match_by_chance_are_not_copies():
    data = pd.DataFrame(np.random.default_rng(0).integers(2, size=(400, 2)), columns=["sex", "arm"])
    split = split_rows(data, None, ["sex", "arm"], seed=1)
    assert len(split.validation) == 40
    assert len(split.training.drop_duplicates()) == len(split.validation.drop_duplicates()) == 4


def test_links_are_transitive_and_empty_cells_link_nothing():
    data = pd.DataFrame({"ID": ["a", "a", "b", None, None], "x": range(5), "y": range(5)})
    groups = related_rows(data, ["x", "y"], "ID", [np.array(["p", "q", "q", None, None])])
    assert groups.tolist() == [0, 0, 0, 1, 2]


def test_one_subject_cannot_be_split():
    with pytest.raises(DataError, match=r"column ID.*one subject"):
        split_rows(visits().assign(ID=1), Holdout(by="ID"), ["x"], seed=1)


@given(st.lists(st.integers(1, 40), min_size=2, max_size=30), st.floats(0.01, 0.99), st.integers(0, 100))
def test_withheld_rows_are_whole_groups_and_never_none_or_all(sizes, fraction, seed):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    folds = withhold_folds(groups, 5, seed)
    for rows in (withhold_share(groups, fraction, seed), *folds):
        assert 0 < len(rows) < len(groups)
        assert not set(groups[rows]) & set(np.delete(groups, rows))
    assert np.bincount(np.concatenate(folds)).max() == 1


def test_each_fold_gets_its_share_of_a_rare_level():
    strata = (np.arange(200) < 10).astype(int)
    assert [strata[fold].sum() for fold in withhold_folds(np.arange(200), 5, 1, strata)] == [2] * 5


@pytest.mark.parametrize("name", ["PTID", "PatientNum", "MRN", "subject_no", "animal_id", "lesionId"])
def test_subjects_are_found_under_their_usual_names(name):
    data = visits(name=name)
    assert subject_column(data.assign(site_id=data[name] % 4, image_id=data.index), None) == name


def test_what_is_not_a_subject_is_not_kept_whole():
    data = visits(name="class_id")
    assert subject_column(data, None, targets=["class_id"]) is None
    assert subject_column(data, None, modelled=["class_id"]) is None
    assert subject_column(data.assign(patient_id=data.index), None) is None
    assert subject_column(pd.DataFrame({"patient": [0, 1] * 20}), None) is None
