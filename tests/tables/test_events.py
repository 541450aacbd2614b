import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latentia.errors import DataError
from latentia.tables.events import describe_events, read_events
from latentia.tables.reading import read_table


def frame_of(text):
    """Rows are separated by spaces, and an underscore stands for a space."""
    return read_table(text.replace(" ", "\n").replace("_", " ").encode()).frame


def test_kinds_of_row():
    events = read_events(
        frame_of(
            "id,time,evid,mdv,amt,rate,ii,addl,ss,cens 1,0,1,1,50,-2,12,3.0,1,1 1,1,0,0,.,.,12,.,.,-1 "
            "1,2,0,1,0,0,0,0,0,0 1,3,2,1,.,.,.,.,.,. 1,0,3,1,.,.,.,.,.,. 1,-1,4,1,20,5,.,.,.,."
        )
    )
    assert events.is_dose.tolist() == [1, 0, 0, 0, 0, 1]
    assert events.is_reset.tolist() == [0, 0, 0, 0, 1, 1]
    assert events.is_sample.tolist() == [0, 1, 1, 0, 0, 0]
    assert events.is_ignored.tolist() == [1, 0, 1, 1, 1, 1]
    assert events.amount.tolist() == [50, 0, 0, 0, 0, 20]
    assert events.rate.tolist() == [-2, 0, 0, 0, 0, 5]
    assert events.interval.tolist() == [12, 0, 0, 0, 0, 0]
    assert events.additional.tolist() == [3, 0, 0, 0, 0, 0]
    assert events.steady.tolist() == [1, 0, 0, 0, 0, 0]
    assert events.censored.tolist() == [0, -1, 0, 0, 0, 0]


def test_without_evid_amounts_and_constant_infusions_are_doses():
    events = read_events(frame_of("ID,TIME,AMT,RATE,SS 1,0,0,5,1 1,1,0,0,0 1,1,10,.,. 1,1,.,.,."))
    assert events.is_dose.tolist() == [1, 0, 1, 0]
    assert events.is_sample.tolist() == [0, 1, 0, 1]


def test_time_is_zero_without_time_or_doses():
    assert read_events(frame_of("ID,DV 1,3 1,4")).time.tolist() == [0, 0]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["1", "01", "b", "10"]), min_size=1, max_size=20))
def test_interleaved_subjects_are_grouped_in_order_of_appearance(ids):
    rows = range(1, len(ids) + 1)
    events = read_events(pd.DataFrame({"ID": ids, "TIME": rows}, index=rows))
    assert events.ids == list(dict.fromkeys(ids))
    for subject, name in enumerate(events.ids):
        own = slice(*events.first_row[subject : subject + 2])
        expected = [row for row in rows if ids[row - 1] == name]
        assert events.table.index[own].tolist() == events.time[own].tolist() == expected
        assert set(events.subject[own]) == {subject}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("SUBJ,TIME 1,0", "no column ID"),
        ("ID,AMT 1,5", "no column TIME"),
        ("ID,TIME 1,0 .,1", "row 2, column ID"),
        ("ID,TIME 1,0 1,.", "row 2, column TIME"),
        ("ID,TIME 1,0 1,predose", "row 2, column TIME.*predose"),
        ("ID,TIME 1,5 1,4", "row 2, column TIME.*from 5 in row 1 to 4"),
        ("ID,TIME 1,5 2,0 1,0", "row 3, column ID.*TIME"),
        ("ID,TIME,EVID,AMT 1,5,0,. 2,0,0,. 1,0,4,10", "row 3, column ID"),
        ("ID,TIME,AMT 1,0,1 2,0,-5 1,1,-6", "row 2, column AMT.*-5"),
        ("ID,TIME,AMT,EVID 1,0,5,0", "column AMT.*EVID"),
        ("ID,TIME,AMT,EVID 1,0,5,.", "column AMT.*EVID"),
        ("ID,TIME,AMT,EVID 1,0,5,3", "column AMT.*EVID"),
        ("ID,TIME,AMT,EVID 1,0,.,1", "AMT is missing"),
        ("ID,TIME,EVID 1,0,1", "AMT is missing"),
        ("ID,TIME,EVID 1,0,101", "EVID is 101"),
        ("ID,TIME,MDV 1,0,2", "MDV is 2"),
        ("ID,TIME,AMT,DV,MDV 1,0,5,3.2,0", "column MDV.*own"),
        ("ID,TIME,CENS 1,0,0.5", "CENS is 0.5"),
        ("ID,TIME,AMT,RATE 1,0,5,-3", "RATE is -3"),
        ("ID,TIME,AMT,RATE 1,0,.,3", "RATE is 3 on a row that is not a dose"),
        ("ID,TIME,AMT,II,ADDL 1,0,5,12,2.5", "ADDL is 2.5"),
        ("ID,TIME,AMT,II,ADDL 1,0,5,12,-1", "ADDL is -1"),
        ("ID,TIME,AMT,II,ADDL 1,0,5,-12,1", "column II"),
        ("ID,TIME,AMT,ADDL 1,0,5,2", "ADDL.*II"),
        ("ID,TIME,AMT,II,ADDL 1,0,5,1,1e30", "column ADDL.*100,000"),
        ("ID,TIME,AMT,II,ADDL 1,0,5,1,60000 2,0,5,1,60000 2,1,5,1,60000", "row 3, column ADDL"),
        ("ID,TIME,AMT,SS 1,0,5,1", "SS.*II"),
        ("ID,TIME,AMT,SS,II 1,0,5,3,12", "SS is 3"),
        ("ID,TIME,AMT,SS,RATE 1,0,0,1,-2", "column RATE"),
        ("ID,TIME,AMT,SS,RATE,II 1,0,0,1,2,12", "column II"),
        ("ID,TIME 1,23:00 1,01:00", "row 2, column TIME.*DATE"),
        ("ID,TIME 1,08:00 1,8.30", "row 2, column TIME.*hh:mm"),
        ("ID,DAY,TIME 1,1,08:00 1,2,09:00", "row 2, column DAY"),
        ("ID,DATE,TIME 1,2024-01-01,8 1,2024-01-02,9", "row 2, column TIME.*hour of the day"),
        ("ID,DATE,TIME 1,2024-01-01,08:00 1,.,09:00", "row 2, column DATE"),
        ("ID,DATE,TIME 1,2024-01-01,08:00 1,2024-02-30,09:00", "row 2, column DATE.*2024-02-30"),
        ("ID,DATE,TIME 1,2024-01-01,00:00 1,2024-01-02,36:00", "row 2, column TIME"),
        ("ID,DATE,TIME 1,240131,08:00", "column DATE.*240131"),
    ],
)
def test_refusals(text, words):
    with pytest.raises(DataError, match=words):
        read_events(frame_of(text))


@pytest.mark.parametrize(
    "text",
    [
        "ID,TIME 1,2024-02-28T22:00 1,2024-03-01_06:30 2,2024-05-05T10:00",
        "ID,DATETIME,DV 1,2024-02-28T22:00,1 1,2024-03-01T06:30,2 2,2024-05-05T10:00,3",
        "ID,DATE,TIME 1,2/28/2024,22:00 1,3/1/2024,6:30 2,5/5/2024,10:00",
        "ID,DAT1,TIME 1,28/2/24,10:00_PM 1,1/3/24,6:30_AM 2,5/5/24,10:00_AM",
        "ID,DATE,TIME 1,20240228,22:00 1,20240301,06:30:00 2,20240505,10:00",
        "ID,DATE,TIME 1,1,22:00 1,3,06:30 2,1,10:00",
        "ID,DATE,TIME 1,2024-02-28,22 1,2024-03-01,6.5 2,2024-05-05,10",
        "ID,DATE,TIME 1,2024-02-28,0 1,2024-03-01,32.5 2,2024-05-05,0",
        "ID,TIME 1,08:00 1,40:30 2,10:00",
    ],
)
def test_dates_and_clock_times_become_hours(text):
    frame = frame_of(text)
    events = read_events(frame)
    assert events.time.tolist() == events.table["TIME"].tolist() == [0, 32.5, 0]
    assert "time" in describe_events(frame)[1].lower()
    np.testing.assert_array_equal(read_events(events.table).time, events.time)


def test_dates_are_usable_once_the_bad_row_is_filtered_out():
    frame = frame_of("ID,DATE,TIME 1,30/01/2024,08:00 1,unknown,. 1,31/01/2024,09:00")
    assert read_events(frame.drop(2)).time.tolist() == [0, 25]


def test_description():
    assert describe_events(frame_of("ID,TIME,AMT,II,ADDL,DV 1,0,5,12,2,0 1,1,.,.,.,3 2,0,5,12,.,7")) == [
        "Event data: 2 subjects, 4 doses (2 from ADDL) and 1 sample.",
        "II without ADDL or SS repeats nothing, so one dose is given: row 3.",
        "DV is not used where the row is not a sample: row 3.",
    ]
    [note] = describe_events(frame_of("ID,TIME 1,2 1,1"))
    assert "TIME falls" in note
    assert describe_events(frame_of("ID,age 1,50")) == []
