from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latentia.errors import DataError
from latentia.tables.events import read_events
from latentia.tables.joining import Side
from latentia.tables.timed_joining import join_at
from latentia.tables.writing import from_stored, to_stored
from tests.tables.test_joining import side


def joined(left, right, on="ID", at="TIME", **options):
    frame = join_at(side("left", left, on), side("right", right, on), at, **options).table.frame
    return from_stored(to_stored(frame))


def cells(frame, *names):
    return [(row, *values) for row, *values in frame[list(names)].fillna(-1).itertuples()]


def test_a_scan_between_rows_gets_a_row_and_the_others_keep_their_numbers():
    frame = joined("ID,TIME,AMT,DV a,0,100,. a,4,.,7 b,0,50,. b,4,.,3", "ID,TIME,x b,0,5 a,2,6 a,0,4 a,9,8")
    assert cells(frame, "ID", "TIME", "EVID", "AMT", "DV", "x") == [
        (1, "a", 0, 1, 100, -1, 4),
        (5, "a", 2, 2, -1, -1, 6),
        (2, "a", 4, 0, -1, 7, -1),
        (6, "a", 9, 2, -1, -1, 8),
        (3, "b", 0, 1, 50, -1, 5),
        (4, "b", 4, 0, -1, 3, -1),
    ]


ROWS = st.tuples(st.sampled_from("abc"), st.integers(0, 6))


@settings(max_examples=40, deadline=None)
@given(st.lists(ROWS, min_size=1), st.lists(ROWS, unique=True))
def test_carried_forward_each_row_has_the_latest_scan_so_far(rows, scans):
    rows = sorted(rows, key=lambda row: row[1])  # which interleaves the subjects
    scans = list(dict.fromkeys([*scans, (rows[0][0], 3)]))
    left = pd.DataFrame(rows, range(1, len(rows) + 1), ["ID", "TIME"])
    right = pd.DataFrame(scans, columns=["ID", "TIME"]).assign(x=lambda frame: frame["TIME"])
    frame = join_at(Side("left", left, ["ID"]), Side("right", right, ["ID"]), "TIME").table.frame
    events = read_events(frame)
    assert sorted(events.table.index[events.is_sample]) == list(frame.index[frame["EVID"] == 0]) == list(left.index)
    assert frame.groupby("ID")["TIME"].first().to_dict() == left.groupby("ID")["TIME"].first().to_dict()
    wanted = [max((taken for who, taken in scans if who == id and taken <= time), default=-1) for id, time in rows]
    assert frame.groupby("ID")["x"].ffill().fillna(-1)[left.index].tolist() == wanted


def test_a_screening_scan_does_not_move_the_start_and_an_unread_one_does_not_hide_it():
    frame = joined("ID,TIME,DV a,0,1 a,0,2 a,5,3", "ID,TIME,x a,-7,2 a,-30,1 a,-1,.")
    assert cells(frame, "TIME", "x") == [(1, 0, 2), (2, 0, 2), (3, 5, -1)]


def test_an_added_row_inherits_only_what_never_changes():
    frame = joined("ID,TIME,DV,ARM,WT,MDV a,0,1,low,70,0 a,4,1,low,80,0", "ID,TIME,x a,2,6")
    assert frame.loc[3].dropna().to_dict() == {"ID": "a", "TIME": 2, "ARM": "low", "EVID": 2, "x": 6}


CROSSOVER = "ID,TIME,EVID,AMT,PERIOD a,0,1,9,1 a,8,0,.,1 a,0,4,9,2 a,8,0,.,2"


def test_where_time_restarts_the_key_names_the_period():
    frame = joined(CROSSOVER, "ID,PERIOD,TIME,x a,2,3,7 a,1,9,6 a,1,0,5", on="ID PERIOD")
    assert cells(frame, "PERIOD", "TIME", "x") == [
        (1, 1, 0, 5),
        (2, 1, 8, -1),
        (5, 1, 9, 6),
        (3, 2, 0, -1),
        (6, 2, 3, 7),
        (4, 2, 8, -1),
    ]


def test_dates_and_times_are_compared_as_such():
    frame = joined(
        "ID,TIME,DV a,2024-01-31T08:00,1 a,2024-02-01T08:00,2", "ID,taken,x a,2024-01-31T20:30,6", at="taken"
    )
    np.testing.assert_array_equal(read_events(frame).time, [0, 12.5, 24])


@pytest.mark.parametrize(("keep_unmatched", "rows"), [(True, [1, 2, 4, 3]), (False, [1, 2, 4])])
def test_a_subject_with_no_scan_is_kept_or_dropped_whole(keep_unmatched, rows):
    assert list(joined("ID,TIME a,0 a,1 b,0", "ID,TIME,x a,2,6 c,0,1", keep_unmatched=keep_unmatched).index) == rows


@pytest.mark.parametrize(
    ("left", "right", "words"),
    [
        (CROSSOVER, "ID,TIME,x a,3,7", "row 3.*restarts.*period"),
        ("ID,TIME a,0", "ID,TIME,x a,1,7 a,1,8", "row 2.*twice"),
        ("ID,TIME a,0", "ID,TIME,x a,1,7 a,.,8", "row 2.*no time"),
        ("ID,TIME a,08:00 a,09:00", "ID,TIME,x a,1,7", "elapsed time"),
        ("ID,DATE,TIME a,2024-01-31,20 a,2024-02-01,8", "ID,TIME,x a,21,7", "elapsed time"),
        ("ID,TIME a,0", "ID,TIME,x a,2024-01-31,7", "elapsed time"),
        ("ID,TIME,x a,0,1", "ID,TIME,x a,0,7", "suffix"),
    ],
)
def test_what_is_unclear_is_refused(left, right, words):
    with pytest.raises(DataError, match=f"(?i){words}"):
        joined(left, right)


def test_an_embedding_that_pools_later_scans_is_refused():
    right = replace(side("right", "ID,TIME,x a,0,1", "ID"), times={"TIME": pd.Series([5.0])})
    with pytest.raises(DataError, match="pool_by"):
        join_at(side("left", "ID,TIME a,0 a,9", "ID"), right, "TIME")
