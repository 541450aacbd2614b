"""Requests that would run, and mislead."""

import numpy as np
import pandas as pd
import pytest

from latentia.errors import InputError
from latentia.families.supervised.model import SupervisedModel
from latentia.runtime import Runtime
from tests.families.supervised.fits import fit, numbered, spec

TABLE = numbered(pd.DataFrame(np.random.default_rng(0).standard_normal((200, 2)), columns=["x", "y"]))


def test_a_measurement_is_not_a_category():
    with pytest.raises(InputError, match="200 levels among 200 labels"):
        SupervisedModel.check(spec(targets={"y": "categorical"}), TABLE)


def test_molecules_are_not_dropped_as_identifiers():
    table = TABLE.assign(SMILES=["C" * length for length in TABLE.index])
    with pytest.raises(InputError, match=r"SMILES.*`molecules`"):
        SupervisedModel.check(spec(targets={"y": "normal"}), table)


def test_a_rare_event_spelled_otherwise_is_scored_and_its_accuracy_doubted():
    event = TABLE.index % 20 == 0
    training = TABLE.assign(y=np.where(event, "TRUE", "FALSE"))
    model = fit(training, targets={"y": "bernoulli"}, ensemble=1, epochs=5)
    report = model.assess(TABLE.assign(y=event.astype(int)), training, 1, Runtime())
    assert report["targets"]["y"]["confusion"]["true_by_predicted"] == [[190, 0], [10, 0]]
    assert "FALSE in every row" in report["warnings"][0]


@pytest.mark.parametrize("name", ["x", "y"])
def test_a_value_below_a_limit_gets_a_remedy_that_this_family_has(name):
    table = TABLE.assign(**{name: TABLE[name].round(2).astype("str").mask(TABLE.index == 7, "<0.5")})
    with pytest.raises(InputError, match=rf"row 7, column {name}: .*no censoring") as refusal:
        SupervisedModel.check(spec(targets={"y": "normal"}), table)
    assert "CENS" not in str(refusal.value)
