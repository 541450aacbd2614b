"""No value is carried backward unless the model asks."""

import numpy as np
import pytest

from latentia.errors import DataError
from latentia.tables.joining import Side
from latentia.tables.timed_joining import join_at
from tests.support import predictions, table

AREA = "covariate {}\narea' = {}\nobserve DV ~ Normal(area, sd=1)\n"
VISITS = "ID,TIME\n1,0\n1,4\n1,10"


def with_scans(scans, events=VISITS):
    sides = Side("left", table(events), ["ID"]), Side("right", table(f"ID,TIME,scan1\n{scans}"), ["ID"])
    return join_at(*sides, "TIME").table.frame


@pytest.mark.parametrize(
    ("rule", "areas"), [("locf", [0, 4, 6 + 4 * 7]), ("nocb", [0, 28, 70]), ("linear", [0, 4 + 8, 6 + 18 + 28])]
)
def test_a_scan_between_rows_takes_effect_at_its_own_time(rule, areas):
    found = predictions(AREA.format(f"scan[1] {rule}", "scan[1]"), with_scans("1,0,1\n1,6,7"))
    np.testing.assert_allclose(found, areas, rtol=1e-6)


@pytest.mark.parametrize("declared", ["scan[1] locf", "scan[1]", "scan1 locf", "scan1"])
@pytest.mark.parametrize("time", [4, 6])
def test_a_late_first_scan_is_refused(declared, time):
    with pytest.raises(DataError, match=f"row 1, column scan1.*until time {time}.*nocb"):
        predictions(AREA.format(declared, "scan1"), with_scans(f"1,{time},7"))


@pytest.mark.parametrize("rule", ["nocb", "linear"])
def test_a_late_first_scan_is_carried_backward_on_request(rule):
    found = predictions(AREA.format(f"scan[1] {rule}", "scan1"), with_scans("1,6,7"))
    np.testing.assert_allclose(found, [0, 28, 70], rtol=1e-6)


def test_a_value_serves_the_rows_of_its_own_time_but_not_that_time_before_a_restart():
    code = AREA.format("X locf", "X")
    assert predictions(code, "ID,TIME,X\n1,0,.\n1,0,2\n1,3,.")[2] == pytest.approx(6)
    with pytest.raises(DataError, match="row 1, column X"):
        predictions(code, "ID,TIME,EVID,X\n1,0,0,.\n1,3,0,.\n1,0,3,2\n1,3,0,.")


def test_rows_that_do_not_read_a_covariate_need_no_value():
    direct = "covariate X locf\nobserve DV ~ Normal(X, sd=1)"
    assert predictions(direct, "ID,TIME,AMT,X\n1,0,5,.\n1,1,.,2").tolist() == [2]
    dosed = "covariate X locf\nx' = -x\ndose x: fraction=X\nobserve DV ~ Normal(x, sd=1)"
    assert predictions(dosed, "ID,TIME,AMT,X\n1,0,.,.\n1,1,10,0.5\n1,2,.,.")[1] == pytest.approx(5 / np.e)


def test_a_start_before_the_first_scan_is_refused():
    with pytest.raises(DataError, match="starts at 0"):
        predictions(AREA.format("scan[1] locf", "scan1") + "start at 0", with_scans("1,4,7", "ID,TIME\n1,4\n1,10"))
