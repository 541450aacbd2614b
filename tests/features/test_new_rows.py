"""Rows that come later, and by another road, than the training table."""

import numpy as np
import pandas as pd
import pytest

from latentia.features.column import Column
from latentia.features.inputs import InputCoding
from latentia.features.kinds import kind_of

SPELLINGS = [["False", "True"], ["FALSE", "TRUE"], [0, 1], [False, True]]


@pytest.mark.parametrize("trained", SPELLINGS)
@pytest.mark.parametrize("sent", SPELLINGS)
def test_true_and_false_match_in_any_spelling(trained, sent):
    column = Column.learn(pd.DataFrame({"smoker": trained * 5}), "smoker")
    assert column.values(pd.DataFrame({"smoker": sent[::-1]})).tolist() == [1, 0]


def test_a_value_in_another_unit_is_named():
    training, warnings = pd.DataFrame({"creatinine": np.linspace(0.5, 3, 30)}), []
    coding = InputCoding.learn(training, [Column.learn(training, "creatinine")])
    coding.matrix(pd.DataFrame({"creatinine": [4.0, 88.0]}, index=[1, 2]), warnings)
    assert len(warnings) == 1
    assert "0.5 to 3, in row 2." in warnings[0]


def test_row_numbers_are_known_after_a_shuffled_split():
    rng = np.random.default_rng(0)
    assert kind_of("Unnamed: 0", pd.Series(rng.permutation(500)[:350])) == "identifier"
    assert kind_of("platelets", pd.Series(rng.integers(100, 400, 350))) == "count"
