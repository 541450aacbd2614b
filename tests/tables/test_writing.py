import csv
import io
import json
import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latentia.tables import writing
from latentia.tables.reading import read_table
from latentia.tables.writing import MEDIA_TYPES, TableWriter, from_stored, to_stored, write_table


def records(content, format):
    match format:
        case "json":
            return json.loads(content)["rows"]
        case "csv":
            rows = csv.DictReader(io.StringIO(content.decode(), newline=""))
            return [{name: cell or None for name, cell in row.items()} for row in rows]
        case "arrow":
            return pa.ipc.open_stream(content).read_all().to_pylist()
    return pq.read_table(pa.BufferReader(content)).to_pylist()


@pytest.mark.parametrize("format", MEDIA_TYPES)
@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.floats()))
def test_floats_come_back_exactly_or_as_null(format, values):
    frame = pd.DataFrame({"v": np.array(values, dtype=float), "n": 1})
    back = [row["v"] and float(row["v"]) for row in records(write_table(frame, format), format)]
    assert back == [value if math.isfinite(value) else None for value in values]


@pytest.mark.parametrize("format", MEDIA_TYPES)
def test_text_and_categories(format, monkeypatch):
    monkeypatch.setattr(writing, "TEXT_BATCH_ROWS", 2)
    monkeypatch.setattr(writing, "BINARY_BATCH_ROWS", 2)
    labels = ['say "é",\n\\', None, "b"]
    frame = pd.DataFrame({'a,"b': labels, "level": pd.Categorical(labels)}, index=[5, 6, 7])
    assert records(write_table(frame, format), format) == [{'a,"b': label, "level": label} for label in labels]


@pytest.mark.parametrize("format", MEDIA_TYPES)
def test_a_table_in_parts_reads_as_the_whole(format):
    frame = pd.DataFrame({"100%d": [1.5, np.nan, 3], "ID": ["%b", None, "c"], "n": [1, 2, 3]})
    writer = TableWriter(format, sink := io.BytesIO())
    for part in (frame[:1], frame[1:1], frame[1:]):
        writer.add(part)
    content = writer.finish({"seed": 3}) + sink.getvalue()
    number = str if format == "csv" else lambda value: value
    assert records(content, format) == [
        {"100%d": number(1.5), "ID": "%b", "n": number(1)},
        {"100%d": None, "ID": None, "n": number(2)},
        {"100%d": number(3), "ID": "c", "n": number(3)},
    ]
    if read := {"arrow": lambda file: pa.ipc.open_stream(file).read_all(), "parquet": pq.read_table}.get(format):
        assert json.loads(read(pa.BufferReader(content)).schema.metadata[b"latentia"]) == {"seed": 3}


def test_json_holds_facts_flags_and_dates():
    frame = pd.DataFrame(
        {"ok": [True], "day": pd.to_datetime(["2024-01-31"]), "at": pd.to_datetime(["2024-01-31 08:30"])}
    )
    assert json.loads(write_table(frame, "json", {"seed": np.int64(3)})) == {
        "rows": [{"ok": True, "day": "2024-01-31", "at": "2024-01-31T08:30:00"}],
        "seed": 3,
    }


def test_csv_defuses_formulas_and_leaves_numbers_and_grades():
    frame = pd.DataFrame({"=name": pd.Categorical(["=1+1", "@x", "-2.5", "-x", "-", "+/-", "++"]), "v": -1.5})
    rows = records(write_table(frame, "csv"), "csv")
    assert [row["'=name"] for row in rows] == ["'=1+1", "'@x", "-2.5", "'-x", "-", "+/-", "++"]
    assert rows[0]["v"] == "-1.5"


def test_storage_keeps_row_numbers_and_types():
    frame = read_table(b"C,ID,n,x,day\n.,01,1,.,2024-01-31\nC,02,2,1,.\n.,.,3,inf,.\n").frame
    pd.testing.assert_frame_equal(from_stored(to_stored(frame)), frame, check_exact=True)


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("\u00a0=1+1", "'\u00a0=1+1"),
        ("\uff1d1+1", "'\uff1d1+1"),
        ("\t1", "'\t1"),
        ("a;=SUM(1)", "a;'=SUM(1)"),
        ("a\n@SUM(1)", "a\n'@SUM(1)"),
        ("5;-5", "5;-5"),
        ("-1e-3", "-1e-3"),
    ],
)
def test_csv_defuses_hidden_formulas_in_cells_and_headers(text, written):
    assert records(write_table(pd.DataFrame({text: [text]}), "csv"), "csv") == [{written: written}]
