"""What a table means for a model, and what is refused because it could mean two things."""

import numpy as np
import pytest
from scipy import stats

from latentia.errors import InputError
from tests.support import BOLUS, fit, predictions, run, table, trial

WEIGHT = "covariate WT {}\ncentral' = -WT / 700 * central\nobserve DV ~ Normal(central / 10, sd=1)"
TURNOVER = "x' = 1 - x\nobserve DV ~ Normal(x, sd=1)\n"
SEX = 'param d = 1\ncovariate SEX\nobserve DV ~ Normal(d * (SEX == "male"), sd=1)'
LIMITED = "observe DV ~ Normal(1, sd=2) lloq=0.5"


@pytest.mark.parametrize(("rule", "mean_weight"), [("locf", 70), ("nocb", 140), ("linear", 105)])
@pytest.mark.parametrize("between", ["", "1,4,.,.,.,2\n"])
def test_a_changing_covariate_follows_its_rule_across_empty_cells(rule, mean_weight, between):
    data = f"ID,TIME,AMT,DV,WT,EVID\n1,0,100,.,70,1\n{between}1,10,.,3,140,0"
    assert predictions(WEIGHT.format(rule), data)[0] == pytest.approx(10 * np.exp(-mean_weight / 70), rel=1e-5)


def test_a_baseline_covariate_may_be_written_once():
    assert predictions(WEIGHT.format(""), "ID,TIME,AMT,WT\n1,0,100,.\n1,5,.,70\n1,10,.,.")[1] == pytest.approx(
        10 / np.e
    )


def test_where_the_dynamics_start():
    data = "ID,TIME\n1,2\n1,3"
    np.testing.assert_allclose(predictions(TURNOVER + "start at 0", data), 1 - np.exp([-2, -3]))
    np.testing.assert_allclose(predictions(TURNOVER + "start at first row", data), 1 - np.exp([0, -1]))
    np.testing.assert_allclose(predictions(TURNOVER + "initial x = 1", data), 1)


def test_a_dose_may_name_its_state():
    code = "depot' = -depot\n" + BOLUS
    assert predictions(code, "ID,TIME,AMT,CMT\n1,0,100,Central\n1,0,.,.").tolist() == [10]


@pytest.mark.parametrize(
    ("code", "data"),
    [
        (LIMITED, "ID,TIME,DV\n1,1,0.1"),
        (LIMITED, "ID,TIME,DV,BLQ\n1,1,.,1"),
        (LIMITED, "ID,TIME,DV,BLQ\n1,1,<0.5,1"),
        (LIMITED, "ID,TIME,DV,CENS\n1,1,.,1"),
        (LIMITED.replace("0.5", "LLOQ"), "ID,TIME,DV,LLOQ\n1,1,0,0.5"),
        ("observe DV ~ Normal(1, sd=2)", "ID,TIME,DV,CENS\n1,1,0.5,1"),
        ("observe DV ~ Normal(1, sd=2)", "ID,TIME,DV,CENS\n1,1,1.5,-1"),
    ],
)
def test_each_way_to_censor_gives_the_tail_probability(code, data):
    assert run(code, "score", data)["ofv"][0] == pytest.approx(-2 * stats.norm(1, 2).logcdf(0.5))


def test_simulation_censors_at_the_limit():
    draws = run(LIMITED, "simulate", "ID,TIME\n1,1", replicates=20_000, seed=1)
    assert draws["DV"].min() == 0.5
    assert (draws["CENS"] == (draws["DV"] == 0.5)).all()
    assert draws["CENS"].mean() == pytest.approx(stats.norm(1, 2).cdf(0.5), abs=0.01)


def test_empty_and_ignored_values_are_not_scored():
    data = "ID,TIME,AMT,DV,MDV\n1,0,100,0,1\n1,1,.,.,0\n1,1.5,.,lost,1\n1,2,.,8,0"
    assert run(BOLUS, "score", data)["ofv"][0] == pytest.approx((8 - 10 * np.exp(-0.2)) ** 2)


@pytest.mark.parametrize(
    ("code", "data", "words"),
    [
        (WEIGHT.format(""), "ID,TIME,AMT,DV,WT\n1,0,100,.,70\n1,9,.,3,71", "row 2, column WT.*locf"),
        (WEIGHT.format("locf"), "ID,TIME,AMT,DV,WT\n1,0,9,1,70\n7,0,100,.,.\n7,1,.,9,.", "subject 7 has no value"),
        (WEIGHT.format(""), "ID,TIME,AMT,DV,WGT\n1,0,100,.,70\n1,1,.,9,70", "no column WT.*WGT"),
        (BOLUS, "ID,TIME,AMT,DV\n1,0,100,.\n1,1,.,clotted", "row 2, column DV.*clotted"),
        (BOLUS, "ID,TIME,AMT,DV\n1,0,100,.\n1,1,.,<0.5", "CENS"),
        (BOLUS, "ID,TIME,AMT,CONC\n1,0,100,.\n1,1,.,9", "no column DV"),
        (BOLUS, "ID,TIME,DOSE,DV\n1,0,100,.\n1,1,.,9", "no doses"),
        (BOLUS, "ID,TIME,AMT,DV,CMT\n1,0,100,.,3\n1,1,.,9,1", "row 1, column CMT.*1 = central"),
        (BOLUS, "ID,TIME,AMT,DV,CMT\n1,0,100,.,1\n1,1,.,9,1\n1,1,.,90,2", "row 3, column CMT.*pooled"),
        (BOLUS, "ID,TIME,AMT,DV,DVID\n1,0,100,.,.\n1,1,.,9,pk\n1,1,.,90,pd", "row 3, column DVID.*when"),
        (BOLUS, "ID,TIME,AMT,DV,RATE\n1,0,100,.,-2\n1,1,.,9,.", "row 1, column RATE.*duration="),
        (BOLUS + "dose central: duration=2", "ID,TIME,AMT,DV\n1,0,100,.\n1,1,.,9", "line 3.*no RATE column"),
        (BOLUS, "ID,TIME,AMT,DV,BLQ\n1,0,100,.,0\n1,1,.,0,1", "row 2, column BLQ.*lloq"),
        (BOLUS, "ID,TIME,AMT,DV,CENS\n1,0,100,.,0\n1,1,.,.,1", "row 2, column CENS.*no limit"),
        (BOLUS.replace("sd=1", "sd=central"), "ID,TIME,AMT,DV\n1,0,.,0.1\n1,0,100,.", "row 1.*variance of 0.*MDV"),
        (BOLUS.replace("1)\n", "1) when K == 1"), "ID,TIME,AMT,DV,K\n1,0,9,.,1\n1,1,.,9,2", "row 2.*no `observe` line"),
        (BOLUS + "observe DV ~ Poisson(1) when TIME > 0", "ID,TIME,DV\n1,1,9", "lines 2 and 3 both"),
        ("observe DV ~ LogNormal(0, sd=1)", "ID,TIME,DV\n1,1,0", "row 1, column DV.*above 0"),
        ("observe DV ~ Categorical([0.5, 0.5])", "ID,TIME,DV\n1,1,0", "numbered from 1"),
        ("observe DV ~ Poisson(1)", "ID,TIME,DV\n1,1,1.5", "whole number"),
        (TURNOVER, "ID,TIME,DV\n1,0,0\n2,2,1", "row 2.*subject 2.*start at 0"),
        (TURNOVER + "start at 0", "ID,TIME,DV\n1,-1,0", "before 0"),
        (SEX, "ID,TIME,DV,SEX\n1,1,1,male\n2,1,1,Male", "row 2, column SEX.*letter case"),
        (SEX, "ID,TIME,DV,SEX\n1,1,1,M\n2,1,1,F", "no row holds.*F, M"),
        (SEX, "ID,TIME,DV,SEX\n1,1,1,0\n2,1,1,1", "holds numbers"),
    ],
)
def test_refusals_name_the_place_and_the_remedy(code, data, words):
    with pytest.raises(InputError, match=words):
        fit(code, table(data))


def test_a_level_that_the_fit_never_saw_is_refused():
    model = fit(SEX, trial(SEX, "TIME\n1", 4, SEX=["male", "female"] * 2))
    assert predictions(model, "ID,TIME,SEX\n1,1,female").tolist() == [0]
    with pytest.raises(InputError, match='"M" was not in the training data'):
        predictions(model, "ID,TIME,SEX\n1,1,M")
