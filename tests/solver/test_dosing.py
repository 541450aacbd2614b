"""Random regimens against SciPy, and against other ways of writing the same regimen."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

from latentia.errors import DataError
from tests.support import define, predictions, run, table

MODEL = """
param ka = 1
param lag = 0
param fraction = 1
param sigma = 1
depot' = -ka * depot
central' = ka * depot - 0.3 * central - 0.2 * central + 0.1 * peripheral {extra}
peripheral' = 0.2 * central - 0.1 * peripheral
dose depot: lag=lag, fraction=fraction
observe DV ~ Normal(central, sd=sigma)
"""
EXACT = MODEL.format(extra="")
# Terms too small to matter, which hide that the system is linear; the second makes it stiff too.
EXPLICIT = MODEL.format(extra="- 1e-30 * central^2")
IMPLICIT = MODEL.format(extra="- 1e-30 * shadow^2") + "shadow' = 1e7 * (central - shadow)"
SATURABLE = MODEL.format(extra="- 3 * central / (2 + central)")


def tenths(low, high):
    return st.integers(int(10 * low), int(10 * high)).map(lambda n: n / 10)


DOSE = st.fixed_dictionaries(
    {
        "TIME": tenths(0, 20),
        "AMT": tenths(1, 50),
        "CMT": st.sampled_from([1, 2]),
        "RATE": st.sampled_from([0, 0, 1.7, 23]),
        "II": tenths(3, 12),
        "ADDL": st.integers(0, 3),
    }
)
DOSES = st.lists(DOSE, min_size=1, max_size=3)
VALUES = st.fixed_dictionaries(
    {"ka": st.sampled_from([0.05, 0.5, 4]), "lag": tenths(0, 15), "fraction": tenths(0.3, 1.5)}
)
TIMES = np.array([0.05, 1.23, 4.56, 9.87, 14.32, 22.22, 37.77, 61.11])


def solve(code, values, doses, times=TIMES):
    rows = pd.DataFrame([*doses, *({"TIME": time} for time in times)]).sort_values("TIME", kind="stable")
    return predictions(define(code, values), table(rows.assign(ID=1)))


def written_out(doses):
    return [d | {"TIME": d["TIME"] + k * d["II"], "ADDL": 0, "II": 0} for d in doses for k in range(d["ADDL"] + 1)]


def scipy_solution(values, doses, saturable=0):
    inputs = []
    for dose in written_out(doses):
        lag, fraction = (values["lag"], values["fraction"]) if dose["CMT"] == 1 else (0, 1)
        start, amount = dose["TIME"] + lag, fraction * dose["AMT"]
        inputs.append((start, start + (amount / dose["RATE"] if dose["RATE"] else 0), amount, dose))

    def rates(_, x, infusion):
        absorbed, lost = values["ka"] * x[0], 0.5 * x[1] + saturable * x[1] / (2 + x[1])
        return np.add(infusion, [-absorbed, absorbed - lost + 0.1 * x[2], 0.2 * x[1] - 0.1 * x[2]])

    stops = sorted({0, *TIMES, *(time for start, end, *_ in inputs for time in (start, end) if time < TIMES[-1])})
    state, found = np.zeros(3), {}
    for now, then in zip(stops, stops[1:], strict=False):  # noqa: RUF007
        infusion = np.zeros(3)
        for start, end, amount, dose in inputs:
            infusion[dose["CMT"] - 1] += dose["RATE"] * (start <= now < end)
            state[dose["CMT"] - 1] += amount * (start == now == end)
        state = solve_ivp(rates, (now, then), state, args=(infusion,), method="DOP853", rtol=1e-11, atol=1e-13).y[:, -1]
        found[then] = state[1]
    return np.array([found[time] for time in TIMES])


@given(VALUES, DOSES)
def test_every_step_agrees_with_scipy(values, doses):
    expected = scipy_solution(values, doses)
    np.testing.assert_allclose(solve(EXACT, values, doses), expected, rtol=1e-9, atol=1e-11)
    np.testing.assert_allclose(solve(EXPLICIT, values, doses), expected, rtol=1e-5, atol=1e-8)
    np.testing.assert_allclose(solve(IMPLICIT, values, doses), expected, rtol=1e-5, atol=1e-8)
    np.testing.assert_allclose(solve(SATURABLE, values, doses), scipy_solution(values, doses, 3), rtol=3e-5, atol=1e-8)


@given(VALUES, DOSE, st.sampled_from([EXACT, EXPLICIT, SATURABLE]))
def test_steady_state_equals_a_long_train_of_doses(values, dose, code):
    dose |= {"TIME": 0}
    train = dose | {"TIME": -200 * dose["II"], "ADDL": 200 + dose["ADDL"]}
    np.testing.assert_allclose(
        solve(code, values, [dose | {"SS": 1}]), solve(code, values, [train]), rtol=3e-5, atol=1e-8
    )


@given(VALUES, DOSE, DOSE)
def test_a_second_steady_state_adds_to_the_first(values, first, second):
    first, second = first | {"TIME": 0, "SS": 1}, second | {"TIME": 0}
    apart = solve(EXACT, values, [first]) + solve(EXACT, values, [second | {"SS": 1}])
    np.testing.assert_allclose(solve(EXACT, values, [first, second | {"SS": 2}]), apart, rtol=1e-9)


@given(VALUES, DOSES, st.sampled_from([EXACT, SATURABLE]))
def test_additional_doses_equal_their_written_out_rows(values, doses, code):
    np.testing.assert_allclose(
        solve(code, values, doses), solve(code, values, written_out(doses)), rtol=1e-5, atol=1e-8
    )


@given(VALUES, DOSES, tenths(0, 60), st.sampled_from([(EXACT, 1e-11), (SATURABLE, 2e-5)]))
def test_an_extra_output_time_changes_nothing(values, doses, extra, case):
    code, tolerance = case
    times = np.sort([*TIMES, extra])
    more = solve(code, values, doses, times)[times != extra]
    np.testing.assert_allclose(more, solve(code, values, doses), rtol=tolerance, atol=tolerance * 1e-3)


def test_ties_between_samples_and_doses():
    code = "param lag = 0\ncentral' = 0\ndose central: lag=lag\nobserve DV ~ Normal(central, sd=1)"
    # 3 * 0.7 and 0.1 + 0.2 miss 2.1 and 0.3 by a rounding error, each the wrong way.
    additional = "ID,TIME,AMT,II,ADDL\n1,0,1,0.7,5\n1,2.1,.,.,."
    assert predictions(code, additional).tolist() == [3]
    assert predictions(define(code, {"lag": 0.2}), "ID,TIME,AMT\n1,0.1,1\n1,0.3,.").tolist() == [1]
    assert predictions(code, "ID,TIME,AMT\n1,1,.\n1,1,1\n1,1,.").tolist() == [0, 1]


def test_a_reset_cancels_pending_doses_and_infusions():
    data = "ID,TIME,AMT,RATE,II,ADDL,EVID\n1,0,10,1,4,9,1\n1,5,0,0,0,0,3\n1,30,.,.,.,.,0"
    assert predictions(EXACT, data).tolist() == [0]


def test_a_constant_infusion_at_steady_state_ends_at_its_row():
    code = "central' = -0.1 * central\nobserve DV ~ Normal(central, sd=1)"
    data = "ID,TIME,AMT,RATE,SS,EVID\n1,0,0,5,1,1\n1,0,.,.,.,0\n1,3,.,.,.,0"
    np.testing.assert_allclose(predictions(code, data), [50, 50 * np.exp(-0.3)], rtol=1e-10)


def test_a_state_that_only_accumulates_restarts_at_steady_state():
    code = "central' = -0.1 * central\nauc' = central\nobserve DV ~ Normal(auc, sd=1)"
    data = "ID,TIME,AMT,II,SS\n1,0,100,12,1\n1,0,.,.,.\n1,12,.,.,."
    np.testing.assert_allclose(predictions(code, data), [0, 100 / 0.1], rtol=1e-10)


def test_input_above_a_saturable_elimination_has_no_steady_state():
    code = "central' = -2 * central / (1 + central)\nobserve DV ~ Normal(central, sd=1)"
    data = "ID,TIME,AMT,II,SS\n7,0,{},12,1\n7,12,.,.,."
    # At steady state a cycle eliminates one dose: log(peak / trough) + peak - trough = 2 * 12.
    (trough,) = predictions(code, data.format(23.5))
    assert np.log1p(23.5 / trough) + 23.5 == pytest.approx(24, abs=1e-4)
    with pytest.raises(DataError, match=r"subject 7.*no steady state"):
        predictions(code, data.format(25))


def test_a_response_at_steady_state_starts_from_its_baseline():
    code = """
        central' = -0.2 * central
        effect' = 5 / (1 + central) - 0.05 * effect
        initial effect = 100
        observe DV ~ Normal(effect, sd=1)
    """
    steady = predictions(code, "ID,TIME,AMT,II,SS\n1,0,3,12,1\n1,5,.,.,.")
    np.testing.assert_allclose(steady, predictions(code, "ID,TIME,AMT,II,ADDL\n1,0,3,12,50\n1,605,.,.,."), rtol=1e-5)


def test_time_after_dose_follows_additional_doses():
    code = "central' = 1 * (tad < 2)\nobserve DV ~ Normal(central, sd=1)"
    found = run(code, "predict", "ID,TIME,AMT,II,ADDL\n1,0,1,10,2\n1,10,.,.,.\n1,21,.,.,.", outputs=["tad"])
    assert found["tad"].tolist() == [10, 1]
    np.testing.assert_allclose(found["PRED"], [1 + 2, 3 + 5])
