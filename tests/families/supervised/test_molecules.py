import numpy as np
import pandas as pd
import pytest

from latentia.errors import DataError
from latentia.families.supervised.study import Study
from tests.families.supervised.fits import fit, numbered, run, spec, stored

pytest.importorskip("rdkit")

CORES = ["c1ccccc1", "c1ccncc1", "C1CCCCC1", "C1CCOC1", "c1ccsc1", "C1CC1", "c1cnccn1", "C1CCNCC1", "C1CCC1", "C1CCSC1"]
TABLE = pd.DataFrame(
    [
        {"smiles": end + "C" * length + core, "core": core, "halide": int(end in ("Cl", "Br"))}
        for core in CORES
        for end in ("Cl", "Br", "O", "N")
        for length in (1, 2, 3)
    ]
)
FIELDS = {"targets": {"halide": "bernoulli"}, "molecules": ["smiles"]}
UNREADABLE = ["C1CC", "C O", None, "C" * 1001, "CCO²"]


@pytest.fixture(scope="module")
def model():
    spoiled = pd.concat([TABLE, pd.DataFrame({"smiles": UNREADABLE, "halide": 1})])
    return fit(spoiled, ensemble=1, hidden=[32], epochs=30, **FIELDS)


def test_unreadable_molecules_are_left_out_of_the_fit_and_named(model):
    assert sum(model.summary["rows"].values()) == len(TABLE)
    assert "rows 121, 122, 123, 124" in model.summary["warnings"][0]
    assert model.columns == ["smiles"]


def test_new_scaffolds_are_predicted_however_they_are_written(model):
    new = pd.DataFrame({"smiles": ["ClCCc1ccoc1", "OCCc1ccoc1", "o1ccc(CCCl)c1"]})
    chance = run(stored(model), "predict", new).table["halide_prob_1"]
    assert chance[0] > 0.8 > 0.2 > chance[1]
    assert chance[2] == pytest.approx(chance[0], abs=1e-5)


@pytest.mark.parametrize("verb", ["predict", "simulate", "encode", "score"])
def test_an_unreadable_molecule_keeps_its_row_and_gets_no_answer(model, verb):
    result = run(model, verb, pd.DataFrame({"smiles": ["[Na+].[Cl-]", *UNREADABLE], "halide": 1}))
    assert result.table["row"].tolist() == [1, 2, 3, 4, 5, 6]
    answers = result.table.drop(columns=["row", "replicate"], errors="ignore")
    assert np.isfinite(answers.iloc[0]).all()
    assert answers[1:].isna().all(axis=None)
    assert "rows 2, 3, 4" in result.facts["warnings"][0]


def test_a_scaffold_is_withheld_whole():
    study = Study.prepare(spec(**FIELDS), numbered(TABLE), None, seed=1)
    assert sorted(core for rows in study.withheld for core in set(TABLE["core"][rows])) == sorted(CORES)


def test_a_column_with_no_molecules_is_refused():
    with pytest.raises(DataError, match=r"No row can be read.*smiles"):
        fit(TABLE.assign(smiles="aspirin"), **FIELDS)
