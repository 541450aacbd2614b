import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from latentia.errors import DataError, InputError, LimitError
from latentia.tables import limits
from latentia.tables.events import describe_events
from latentia.tables.reading import read_table

CLEAN = pd.DataFrame(
    {"ID": ["7", "7", "8"], "TIME": [0, 1.5, 2], "AMT": [250, np.nan, np.nan], "DV": [np.nan, 8.25, 3]}, index=[1, 2, 3]
)
BODY = "7,0,250,.\n7,1.5,.,8.25\n8,2,.,3\n"
FILE = "ID,TIME,AMT,DV\n" + BODY


def read(text):
    return read_table(text.encode())


@pytest.mark.parametrize(
    "text",
    [
        FILE,
        "\ufeff" + FILE.replace("\n", "\r\n"),
        FILE.replace("\n", "\r"),
        FILE.replace(",", "\t"),
        FILE.replace(",", "|"),
        FILE.replace(",", ";"),
        FILE.replace(",", " , "),
        FILE.replace(",", "   ").replace("\n7", "\n  7"),
        "# " + FILE.replace(",", " "),
        FILE.rstrip() + "\n\n\n",
        '"ID","TIME","AMT","DV"\n"7","0","250","NA"\n"7", "1.5","","8.25"\n8,2e0,,+3',
    ],
)
def test_spellings_of_one_table_read_alike(text):
    pd.testing.assert_frame_equal(read(text).frame, CLEAN)


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("Trial 4, part B\n\n" + FILE, "above the header"),
        ("Exported,2024-05-01\nRows,3\n" + FILE, "2 lines above"),
        ("# ID, TIME and DV, as sent\n" + FILE, "above the header"),
        ("TABLE NO.  1 of the trial in adults\n" + FILE.replace(",", "  "), "above the header"),
        ("sep=;\n" + FILE.replace(",", ";"), "above the header"),
        ("#" + FILE, '"#ID"'),
        ("@" + FILE, '"@ID"'),
        (FILE.replace("\n8", "\n,,,\n\n   \n8"), "3 empty rows"),
        (FILE.replace("\n8", "\n\n8"), "1 empty row"),
        (FILE.replace("\n8", "\n# next, please\n#8,1,.,99\n8"), "2 comment lines"),
        (FILE.replace("\n8", "\nID,TIME,AMT,DV\n8"), "repeat"),
        ("ID,TIME,AMT,DV\n,h,(mg),ng/mL\n" + BODY, "units"),
        ("ID,TIME,AMT,DV\n,-,-,-\n" + BODY, "units"),
        (FILE + "Total,,250,11.25\n", "last row"),
        (FILE.replace("\n", ",\n"), "empty column"),
        ("ID,TIME,AMT,DV\n7,0,250\n7,1.5,,8.25\n8,2,,3,,\n", "row 1"),
        ("ID,TIME,AMT,DV,ID\n7,0,250,.,7\n7,1.5,.,8.25,7\n8,2,.,3,8\n", "identical"),
        ("ID;TIME;AMT;DV\n7;0;250;\n7;1,5;;8,25\n8;2;;3\n", "8.25"),
        ("ID TIME AMT DV\n7 0,0 250 .\n7 1,5 . 8,25\n8 2,0 . 3\n", "8.25"),
    ],
)
def test_what_surrounds_the_data_is_dropped_and_noted(text, note):
    table = read(text)
    pd.testing.assert_frame_equal(table.frame, CLEAN)
    assert note in " ".join(table.notes)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Cohort\nage,sex,bmi\n50,F,22.5\n", ["age", "sex", "bmi"]),
        ("Person,,Visit,\nage,sex,day,bmi\n50,F,1,22.5\n", ["age", "sex", "day", "bmi"]),
        (",age,sex\n0,50,F\n1,60,M\n", ["column_1", "age", "sex"]),
        ("gene,0,4,24\nA,1.5,2.5,3.5\n", ["gene", "0", "4", "24"]),
        ("gene,0,4,24\nA,1.5,2.5,3.5\nB,,,\nC,,,\n", ["gene", "0", "4", "24"]),
        ("name,town\nAnn Lee,New York\nBo Yu,San Jose\n", ["name", "town"]),
        ("name,age\nAnn,unknown\nBo,41\n", ["name", "age"]),
        ("a,b,c\nx,y,z\np,q,r\ns,t,4\n", ["a", "b", "c"]),
        ("full name\nAnn Lee\nBo\n", ["full name"]),
        ("mass, kg;height, m\n70,5;1,8\n", ["mass, kg", "height, m"]),
        ('"dose\n(mg)",effect\n1,2\n', ["dose\n(mg)", "effect"]),
    ],
)
def test_finds_the_header_of_a_general_table(text, names):
    assert list(read(text).frame) == names


def test_rows_marked_in_a_c_column_keep_their_numbers():
    table = read("C,ID,TIME,DV\n.,1,0,5\nC,1,1,spilt\nC see the log\n,1,2,4\n")
    assert table.frame["DV"].to_dict() == {1: 5, 4: 4}
    assert "rows 2, 3" in table.notes[0]


@pytest.mark.parametrize("text", ["C,y\nA,1\nC,2\n", "C,ID\nCase,1\nControl,2\n", "tag,y\n#a,1\n#b,2\n"])
def test_values_that_resemble_comment_marks_are_kept(text):
    assert len(read(text).frame) == 2


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (FILE + "8,3,.,2,5\n", "row 4.*5 cells.*decimal commas"),
        (FILE.replace("1.5,.,", "1.5,"), "row 2.*3 cells"),
        ("ID,TIME,AMT,DV,WT\n1,0,100,.,70\n1,1,9,70\n1,2,.,8,70\n", "row 2.*4 cells"),
        ("a,b,c\n1,2,3\n4,5", "row 2.*2 cells"),
        ("a b c\n1 2\n1 2\n1 2 3\n1 2 3\n", "row 1.*2 cells"),
        ('a,b\n1,"open\n2,x\n3,y\n', "row 1.*not closed"),
        ('a,b\n1,"open\n2,x\n3,"again\n', "row 1.*not closed"),
        ("DV,DV\n1,2\n", "column DV.*Rename"),
        (BODY, "column names"),
        ("ID,TIME\n", "no data rows"),
        (" \n", "empty"),
    ],
)
def test_damaged_files_are_refused(text, words):
    with pytest.raises(DataError, match=words):
        read(text)


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16", "utf-16-le"])
def test_other_encodings_are_refused_with_the_remedy(encoding):
    with pytest.raises(DataError, match="CSV UTF-8"):
        read_table("ID,unit\n1,µg\n".encode(encoding))


def test_limits(monkeypatch):
    with pytest.raises(LimitError, match="columns"):
        read(",".join(f"c{at}" for at in range(20_001)) + "\n" + "1," * 20_000 + "1")
    monkeypatch.setattr(limits, "MAX_ROWS", 10)
    with pytest.raises(LimitError, match="rows"):
        read(FILE + BODY * 4)


LABELS = st.text(' ,;|\t\n"é#x', max_size=6).map(lambda middle: f"x{middle}x")


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.floats(-1e12, 1e12), LABELS), min_size=1, max_size=8), st.sampled_from(",\t|"))
@example([(0.0, "x\n#x"), (0.0, "x;,x")], ",")
@example([(0.0, "x;\n;x")], ",")
def test_reads_back_what_the_csv_module_writes(rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("value", "label"), *rows])
    assert list(read(text.getvalue()).frame.itertuples(index=False, name=None)) == rows


PIECES = [*'\n\n,,;\t "#.C10-', "ID", "TIME", "AMT", "DATE", "1,234", "2024-01-01", "8:30", "NA", "Total", "h"]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.sampled_from(["", "ID,TIME\n", "ID,DATE,TIME\n"]), st.lists(st.sampled_from(PIECES), max_size=20))
def test_any_text_gives_a_well_formed_table_or_a_refusal(header, pieces):
    try:
        frame = read(header + "".join(pieces)).frame
    except InputError:
        return
    assert set(map(str, frame.dtypes)) <= {"float64", "int64", "str", "datetime64[us]"}
    assert all(note.endswith(".") for note in describe_events(frame))
