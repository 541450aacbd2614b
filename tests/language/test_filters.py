import pytest

from latentia.errors import InputError
from latentia.language.filters import select_rows
from tests.support import table

DATA = table("""
    ID,DV,SEX,dose.mg
    01,.,male,10
    2,3,female,20
    3,BLQ,.,20
    4,0.5,male,30
""")


@pytest.mark.parametrize(
    ("condition", "rows"),
    [
        ('sex == "male"', [1, 4]),
        ('SEX != "male"', [2, 3]),
        ("ID == 1 or ID > 3", [1, 4]),
        ('ID == "01"', [1]),
        ("`dose.mg` / 10 >= 2", [2, 3, 4]),
        ('`dose.mg` == "20"', [2, 3]),
        ('missing(DV) or DV != "BLQ" and DV > 1', [1, 2]),
        ("not missing(SEX)", [1, 2, 4]),
    ],
)
def test_rows_keep_their_numbers(condition, rows):
    assert select_rows(DATA, condition).index.tolist() == rows


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ('DV != "BLQ" and DV > 1', r"row 1.*missing\(DV\) or"),
        ("DV > 1", "row 3, column DV"),
        ("SXE == 1", "no column SXE"),
        ("ID = 1", "unexpected `=`"),
        ("ID > 9", "No row"),
        ('"male"', "need a column"),
    ],
)
def test_refusals(condition, words):
    with pytest.raises(InputError, match=words):
        select_rows(DATA, condition)


def test_a_filter_may_not_drop_the_row_of_a_scan_unasked():
    frame = table("ID,TIME,EVID,DVID,SIZE\n1,0,0,pk,3\n1,5,2,.,4\n1,9,0,pk,.\n1,9,0,pd,.")
    with pytest.raises(InputError, match="drops this event"):
        select_rows(frame, 'DVID == "pk"')
    assert select_rows(frame, 'EVID == 2 or DVID == "pk"').index.tolist() == [1, 2, 3]
    assert select_rows(frame, 'EVID != 2 and DVID == "pk"').index.tolist() == [1, 3]
