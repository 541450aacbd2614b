import numpy as np
import pandas as pd
import pytest

from latentia.errors import DataError
from latentia.tables.columns import find_column, numbers, require_column
from latentia.tables.reading import read_table, table_from_records


def table_of(cells, name="v", delimiter=",", beside="1"):
    lines = [f"{name}{delimiter}other", *(f'"{cell}"{delimiter}"{beside}"' for cell in cells)]
    return read_table("\n".join(lines).encode())


@pytest.mark.parametrize(
    ("cells", "delimiter", "beside", "expected"),
    [
        (["1.234", "2"], ",", "1", [1.234, 2]),
        (["1,234.5", "2,000"], ",", "1", [1234.5, 2000]),
        (["1,234"], ",", "0.5", [1234]),
        (["1.234,5", "2.000"], ";", "1", [1234.5, 2000]),
        (["1,234"], ";", "0,5", [1.234]),
        (["1.234"], ";", "0,5", [1234]),
        (["1.234"], ";", "0.5", [1.234]),
        (["0,125", "1,250"], "\t", "1", [0.125, 1.25]),
        (["1\u00a0234,5", "\u22122,5"], ";", "1", [1234.5, -2.5]),
        (["1.5", "NaN", "n/a", ".", "NA", ""], ",", "1", [1.5] + [np.nan] * 5),
    ],
)
def test_spellings_of_numbers(cells, delimiter, beside, expected):
    np.testing.assert_array_equal(table_of(cells, "v", delimiter, beside).frame["v"], expected)


@pytest.mark.parametrize(
    ("cells", "delimiter", "beside"),
    [
        (["5", "1,234"], ",", "1"),
        (["5", "1,234"], ";", "1"),
        (["5", "1.234"], ";", "1"),
        (["5", "1.234"], "\t", "0,5"),
        (["5000,5", "1.234"], ";", "1"),
        (["5000.5", "1,234"], ",", "1"),
    ],
)
def test_ambiguous_numbers_are_refused(cells, delimiter, beside):
    with pytest.raises(DataError, match=r"row 2, column v.*could be 1\.234 or 1234"):
        table_of(cells, "v", delimiter, beside)


@pytest.mark.parametrize(
    ("cells", "dtype"),
    [(["1", "2.0"], "int64"), (["1", "."], "float64"), (["."], "float64"), (["1e300"], "float64"), (["a"], "str")],
)
def test_types(cells, dtype):
    assert table_of(cells).frame["v"].dtype == dtype


@pytest.mark.parametrize("cells", [["0123", "4567"], ["12345678901234567", "12345678901234568"], ["00", "5"]])
def test_codes_keep_every_digit(cells):
    assert table_of(cells).frame["v"].tolist() == cells


def test_ids_are_text():
    assert table_of(["01", "001", "1.0", "1.10", "1.000"], "id").frame["id"].tolist() == [
        "01",
        "001",
        "1",
        "1.10",
        "1.000",
    ]
    assert table_from_records([{"ID": 1.0}, {"ID": 2}, {"ID": 2.5}]).frame["ID"].tolist() == ["1", "2", "2.5"]


def test_labels_that_look_alike_are_joined_or_pointed_out():
    assert table_of(["Jose\u0301", "Jos\u00e9"]).frame["v"].nunique() == 1
    assert "look alike" in table_of(["male", "Male"]).notes[0]


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-31", "2024-02-01"],
        ["31/01/2024", "01/02/2024"],
        ["1/31/2024", "2/1/2024"],
        ["31/01/24", "01/02/24"],
        ["31.01.2024", "01.02.2024"],
        ["2024/01/31", "2024/2/1"],
        ["31 Jan 2024", "01FEB2024"],
        ["January 31, 2024", "1-Feb-24"],
        ["2024-01-31T01:00:00+01:00", "2024-02-01T00:00:00Z"],
        ["1/31/2024 12:00 AM", "1/31/2024 24:00"],
    ],
)
def test_spellings_of_dates(cells):
    expected = np.array(["2024-01-31", "2024-02-01", "NaT"], dtype="M8[us]")
    np.testing.assert_array_equal(table_of([*cells, "."]).frame["v"].to_numpy(), expected, strict=True)


@pytest.mark.parametrize("cells", [["01/01/2024", "01/02/2024"], ["24/01/24", "24/01/31"]])
def test_ambiguous_dates_are_refused(cells):
    with pytest.raises(DataError, match=f"row 2, column DATE.*{cells[1]}.*YYYY-MM-DD"):
        table_of(cells, "DATE")


@pytest.mark.parametrize(("name", "cell"), [("DAT1", "01/02/24"), ("DAT2", "24/02/01"), ("DAT3", "2024-01-02")])
def test_nonmem_date_columns_fix_the_order(name, cell):
    assert table_of([cell], name).frame[name][1] == pd.Timestamp("2024-02-01")


@pytest.mark.parametrize("cells", [["31/01/2024", "01/31/2024"], ["2024-02-30"], ["1.2.3"]])
def test_impossible_dates_stay_text(cells):
    assert table_of(cells).frame["v"].tolist() == cells


@pytest.mark.parametrize(
    ("cell", "remedy"),
    [("clotted", "where"), ("<0,5", "CENS"), ("BLQ", "CENS"), ("inf", "finite"), ("#DIV/0!", "where")],
)
def test_text_among_numbers_is_refused_on_use_until_filtered_out(cell, remedy):
    frame = table_of(["8,6", cell, ".", "1.200,5"], "DV", ";").frame
    with pytest.raises(DataError, match=f'row 2, column DV: "{cell}".*{remedy}'):
        numbers(frame, "DV")
    np.testing.assert_array_equal(numbers(frame.drop(2), "DV"), [8.6, np.nan, 1200.5])


def test_mixed_decimal_marks_are_refused_on_use():
    with pytest.raises(DataError, match=r"row 2.*decimal point"):
        numbers(table_of(["1.5", "2,5"]).frame, "v")


def test_a_column_is_found_by_its_present_name():
    frame = pd.DataFrame({"wt": [1]})
    for name in ("a", "b", "c"):
        assert find_column(frame, name.upper()) is None
        frame[name] = 0
        assert find_column(frame, name.upper()) == name
    frame.columns = ["wt", "Age", "b", "c"]
    assert [find_column(frame, name) for name in ("a", "age")] == [None, "Age"]


def test_finding_columns():
    frame = pd.DataFrame(columns=["wt", "WT", "Time", "Subject ID"])
    assert [find_column(frame, name) for name in ("WT", "TIME", "AGE")] == ["WT", "Time", None]
    with pytest.raises(DataError, match="wt and WT"):
        find_column(frame, "Wt")
    with pytest.raises(DataError, match=r"it is needed.*Did you mean Subject ID"):
        require_column(frame, "ID", "it is needed")
