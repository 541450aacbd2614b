import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from latentia.errors import DataError, InputError
from latentia.tables.joining import Side, join, renaming
from latentia.tables.reading import read_table


def side(name, text, keys, **options):
    return Side(name, read_table(text.replace(" ", "\n").encode()).frame, keys.split(), **options)


def joined(left, right, on="ID", right_on=None, **options):
    return join(side("left", left, on), side("right", right, right_on or on), **options).table


KEYS = st.tuples(st.sampled_from("abc"), st.integers(0, 3))


@given(st.lists(KEYS, min_size=1), st.lists(KEYS, unique=True), st.booleans())
def test_a_join_is_a_look_up(left_keys, right_keys, keep_unmatched):
    right_keys = list(dict.fromkeys([*right_keys, left_keys[0]]))
    left = pd.DataFrame(left_keys, range(5, 5 + len(left_keys)), ["k", "n"])
    right = pd.DataFrame(right_keys, columns=["k", "n"]).assign(value=range(len(right_keys)))
    sides = Side("left", left, ["k", "n"]), Side("right", right, ["k", "n"])
    found = join(*sides, keep_unmatched=keep_unmatched).table.frame["value"].fillna(-1).to_dict()
    wanted = {row: right_keys.index(key) if key in right_keys else -1 for row, key in enumerate(left_keys, 5)}
    assert found == {row: value for row, value in wanted.items() if keep_unmatched or value >= 0}


def test_text_keys_meet_numbers_by_value():
    table = joined("ID,x 007,1 12,2 A1,3 2.5,4", "subject,y 12.0,20 7,70 2.5,25", right_on="subject")
    assert table.frame["y"].fillna(0).tolist() == [70, 20, 0, 25]
    assert list(table.frame) == ["ID", "x", "y"]


def test_long_codes_are_not_rounded_to_match():
    table = joined("ID,x 9007199254740993,1 5,2", "n,y 9007199254740992.0,1 5,2", right_on="n")
    assert table.frame["y"].isna().tolist() == [True, False]


def test_whatever_has_no_match_is_reported_and_empty_keys_match_nothing():
    table = joined("ID,x a,1 b,2 .,3 a,4", "ID,y a,1 .,2 .,3 z,4")
    assert table.frame["y"].fillna(0).tolist() == [1, 0, 0, 1]
    assert table.notes == [
        "Matched 2 of 4 rows of the left dataset.",
        'Kept with empty cells, having no match: rows 2, 3, from the key "b".',
        'Not used from the right dataset, having no match: rows 2, 3, 4, from the key "".',
        "Copied to several left rows each: 1 row of the right dataset.",
    ]


def test_row_is_the_row_number_which_survives_comment_rows():
    table = joined("C,ID,x .,1,5 C,1,6 .,2,7", "row,z 3,0.3 1,0.1", on="row")
    assert table.frame["z"].to_dict() == {1: 0.1, 3: 0.3}
    numbered = side("left", "row,x 2,5 1,6", "row", by_row_number=True)
    assert join(numbered, side("right", "row,z 1,0.1 2,0.2", "row")).table.frame["z"].tolist() == [0.1, 0.2]


def test_a_shared_column_is_kept_once_if_it_agrees_and_renamed_if_asked():
    assert list(joined("ID,WT a,1 b,.", "ID,wt,y b,.,2 a,1,1").frame) == ["ID", "WT", "y"]
    assert joined("ID,WT a,1", "ID,WT a,2", suffix="_2").frame.loc[1].to_dict() == {"ID": "a", "WT": 1, "WT_2": 2}


@pytest.mark.parametrize(
    ("left", "right", "on", "named"),
    [
        ("ID,x a,1", "ID,y b,1 a,2 a,3", "ID", "row 3, column ID.*in row 2"),
        ("ID,WT a,1", "ID,wt a,2", "ID", "column wt.*suffix"),
        ("ID,x a,1", "ID,y A,1", "ID", 'such as "a".*such as "A"'),
        ("k,x 01,1 1,2", "k,y 1,1", "k", '"01" and "1"'),
        ("k,x 2024-01-31,1", "k,y 20240131,1", "k", "dates on the left"),
        ("ID,x a,1", "subject_id,y a,1", "ID", "key of the right dataset.*subject_id"),
    ],
)
def test_an_unsound_join_is_refused(left, right, on, named):
    with pytest.raises(DataError, match=named):
        joined(left, right, on)


def test_values_of_a_later_time_are_not_copied_to_earlier_rows():
    events = "ID,TIME a,0 a,9 b,0 b,9"
    assert joined(events, "ID,TIME,x a,0,1 b,-7,2", suffix="_scan").frame["x"].tolist() == [1, 1, 2, 2]
    with pytest.raises(DataError, match=r'row 3.*later TIME, 4.*"at": "TIME"'):
        joined(events, "ID,TIME,x a,0,1 b,4,2", suffix="_scan")


def test_a_stem_renames_its_numbered_columns():
    frame = pd.DataFrame(columns=["z1", "z12", "z1_sd", "zinc", "age"])
    names = renaming(frame, {"z": "scan", "AGE": "years"})
    assert list(names.values()) == ["scan1", "scan12", "scan1_sd", "zinc", "years"]
    with pytest.raises(InputError, match="two columns called age"):
        renaming(frame, {"zinc": "age"})
    with pytest.raises(DataError, match="no column y"):
        renaming(frame, {"y": "scan"})
