import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from latentia.errors import DataError, LimitError
from latentia.features.column import Column
from latentia.features.inputs import InputCoding
from latentia.features.kinds import kind_of
from latentia.features.results import restored_cells, row_table
from latentia.features.selection import choose_columns, require_variation
from latentia.tables.pictures import encode_pictures

ROWS = 200


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    columns = {
        "patient_id": rng.integers(1000, 1100, ROWS),
        "line": np.arange(1, ROWS + 1),
        "code": [f"P{number:04}" for number in range(ROWS)],
        "note": [f"seen on day {number}" for number in range(ROWS)],
        "weight": np.where(rng.random(ROWS) < 0.1, np.nan, rng.normal(70, 10, ROWS).round(1)),
        "pressure": 5 * rng.integers(18, 36, ROWS),
        "change": rng.integers(-30, 30, ROWS),
        "dose": rng.choice([0, 50, 200], ROWS),
        "died": rng.integers(0, 2, ROWS),
        "arm": rng.choice(["a", "b", "c"], ROWS),
        "ticked": rng.choice(["yes", None], ROWS),
        "visit": (np.datetime64("2020-01-01") + rng.integers(0, 900, ROWS)).astype("datetime64[us]"),
        "site": ["Leeds"] * ROWS,
        "blank": np.full(ROWS, np.nan),
    }
    return pd.DataFrame(columns, index=pd.RangeIndex(1, ROWS + 1))


def test_kinds(table):
    assert [kind_of(name, table[name]) for name in table] == [
        *["identifier"] * 3,
        *["text", "number", "count", "number", "count"],
        *["category"] * 3,
        *["date", "constant", "constant"],
    ]
    assert kind_of("scan", encode_pictures(np.zeros((2, 1, 4, 4), np.float32))) == "picture"


@pytest.mark.parametrize("name", ["lipid", "uric_acid", "COVID", "width", "patients_seen", "notes", "drug_name"])
def test_names_that_only_resemble_an_identifier(name):
    assert kind_of(name, pd.Series([3, 9, 4, 4, 7])) == "count"


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("follow_up", ["Call Ann Lee", "moved to 4 Elm Road", *[None] * 98], "text"),
        ("Comments", ["see chart", "ok"] * 50, "text"),
        ("Last Name", [f"n{k % 20}" for k in range(100)], "identifier"),
        ("home_phone", list(range(7_700_900_000, 7_700_990_000, 900)), "identifier"),
        ("cause", ["heart failure", "heart failure", "stroke", *[None] * 97], "category"),
    ],
)
def test_personal_details_are_not_taken_for_levels_or_measurements(name, cells, kind):
    assert kind_of(name, pd.Series(cells)) == kind


def test_what_is_left_out_is_named(table):
    columns, warnings = choose_columns(table, None, besides=["died"])
    assert {column.name for column in columns} == set(table) - {"patient_id", "line", "code", "note", "died"}
    assert [warning.split()[1] for warning in warnings] == ["patient_id", "line", "code", "note", "site", "blank"]
    with pytest.raises(DataError, match="No column is left"):
        require_variation(choose_columns(table, ["site", "BLANK"])[0])


def test_cells_survive_the_trip_through_values_and_json(table):
    learned = [column.with_rounding(table) for column in choose_columns(table, None)[0]]
    columns = [Column.from_json(json.loads(json.dumps(column.to_json()))) for column in learned]
    values = {column.name: column.values(table) for column in columns if column.kind != "constant"}
    restored = pd.DataFrame(restored_cells(columns, values, ROWS))
    pd.testing.assert_frame_equal(restored, table[restored.columns].reset_index(drop=True), check_exact=True)


def test_new_values_get_the_range_and_rounding_of_the_old(table):
    assert Column.learn(table, "pressure").restore([-5, 122.4, 1e9]).tolist() == [90, 120, 175]
    assert Column.learn(table, "dose").restore([20, 120, 130]).tolist() == [0, 50, 200]
    assert Column.learn(table, "weight").restore([70.2649]).tolist() == [70.3]
    assert Column.learn(table, "visit").restore([18_300.4]).tolist() == [pd.Timestamp("2020-02-08")]


@given(st.lists(st.integers(-(10**9), 10**9), min_size=3, max_size=40, unique=True), st.integers(0, 6))
def test_rounding_leaves_training_values_alone(digits, decimals):
    frame = pd.DataFrame({"x": [float(f"{digit}e-{decimals}") for digit in digits]})
    assert Column.learn(frame, "x", "number").restore(frame["x"]).tolist() == frame["x"].tolist()


def test_significant_digits_and_strays():
    values = np.random.default_rng(0).lognormal(0, 1.5, 2_000)
    frame = pd.DataFrame({"assay": [float(f"{value:.3g}") for value in values], "weight": (70 + values).round(1)})
    frame.loc[0] = frame.mean()
    assert Column.learn(frame, "assay").restore([0.084449, 1.2649, 12.449]).tolist() == [0.0844, 1.26, 12.4]
    assert Column.learn(frame, "weight").restore([71.26, 101.26]).tolist() == [71.3, 101.3]


def test_a_stray_word_among_numbers_is_refused_with_its_row():
    frame = pd.DataFrame({"crp": [*map(str, np.arange(30) / 2), "<0.5"]}, index=pd.RangeIndex(1, 32))
    with pytest.raises(DataError, match="row 31, column crp"):
        choose_columns(frame, None)


def test_unseen_levels_and_missing_columns(table):
    arm, new = Column.learn(table, "arm"), pd.DataFrame({"ARM": ["b", None, "z"]}, index=[4, 5, 6])
    with pytest.raises(DataError, match=r'row 6, column ARM: "z" was not seen in training, which had: a, b, c'):
        arm.values(new)
    warnings = []
    np.testing.assert_array_equal(arm.values(new, warnings), [1, np.nan, np.nan])
    assert '"z"' in warnings[0]
    with pytest.raises(DataError, match="no column died"):
        Column.learn(table, "died").values(new)


def test_levels_match_however_the_upload_was_typed(table):
    for cells in (["1", "0"], [1.0, 0.0]):
        assert Column.learn(table, "died").values(pd.DataFrame({"died": cells})).tolist() == [1, 0]
    stage = Column.learn(pd.DataFrame({"stage": ["1", "2", "3a"]}), "stage")
    assert stage.values(pd.DataFrame({"stage": [2, 1]})).tolist() == [1, 0]


def test_too_many_levels_are_refused():
    with pytest.raises(LimitError, match="1,001 levels"):
        choose_columns(pd.DataFrame({"code": [f"c{number}" for number in range(1001)]}), ["code"])


def test_inputs_are_scaled_by_the_training_part_alone(table):
    training, held_out = table.iloc[:150], table.iloc[150:].assign(arm="new")
    coding = InputCoding.learn(training, choose_columns(training, ["weight", "arm", "site"])[0])
    features = InputCoding.from_json(json.loads(json.dumps(coding.to_json()))).matrix(held_out, [])
    standard = (held_out["weight"] - training["weight"].mean()) / training["weight"].std(ddof=0)
    shares = np.tile(training["arm"].value_counts(normalize=True).sort_index(), (50, 1))
    np.testing.assert_allclose(features, np.column_stack([standard.fillna(0), standard.isna(), shares]), atol=1e-6)


def test_a_kept_column_stands_beside_its_prediction(table):
    result = row_table(table.iloc[10:12], {"dose": np.array([1.5, 2.5])}, ["dose", "code"])
    assert result.to_dict("list") == {
        "row": [11, 12],
        "dose": [1.5, 2.5],
        "dose_input": table["dose"].iloc[10:12].tolist(),
        "code": ["P0010", "P0011"],
    }


def test_a_long_column_keeps_its_rare_ends_and_its_finest_step():
    values = 5.0 * np.random.default_rng(0).integers(100, 90_000, 50_000)
    assert Column.learn(pd.DataFrame({"x": values}), "x", "number").step == 5
    values[[11, 12, 13]] = 7, np.nan, 1e6
    column = Column.learn(pd.DataFrame({"x": values}), "x", "number")
    assert (column.low, column.high, column.step, column.missing_share) == (7, 1e6, 1, 1 / 50_000)


def test_a_result_shares_no_memory_with_its_input(table):
    result = row_table(table, {}, ["weight"])
    assert not np.shares_memory(result["weight"].to_numpy(), table["weight"].to_numpy())
