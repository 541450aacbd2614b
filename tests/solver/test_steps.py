import threading

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from latentia.errors import CancelledError
from latentia.runtime import Runtime
from latentia.solver import readouts, steps
from latentia.solver.batch import Batch
from latentia.solver.journey import Leg
from latentia.solver.program import Status
from latentia.solver.solution import Solution
from latentia.solver.walker import Plan
from tests.support import batch_and_inputs, example, predictions


@pytest.mark.parametrize(("step", "order"), [(steps.EXPLICIT, 5), (steps.IMPLICIT, 4)])
def test_order_of_convergence(step, order):
    code = "x' = -2 * t * x^2\ninitial x = 1\nobserve DV ~ Normal(x, sd=1)"
    batch, inputs = batch_and_inputs(code, "ID,TIME\n1,0\n1,1")
    planned = Solution(batch, inputs, records=True)

    def error(count):
        following = np.append(np.arange(1, count), -1)
        plan = Plan(np.array([0]), np.array([count]), np.full(count, 1 / count), following, np.array([count]))
        planned._journey.legs = [Leg(step, np.array([0]), plan)]
        return abs(Solution(batch, inputs, replay=planned).states[1, 0] - 0.5)

    assert np.log2(error(32) / error(64)) == pytest.approx(order, abs=0.35)


@pytest.mark.parametrize("gap", [0, 1e-12, 1e-8, 1e-4])
def test_equal_rates_keep_their_value_and_derivative(gap):
    code = f"""
        latent e ~ Normal(var=1)
        depot' = -(0.5 + {gap} + e) * depot
        central' = (0.5 + {gap} + e) * depot - 0.5 * central
        observe DV ~ Normal(central, sd=1)
    """
    batch, inputs = batch_and_inputs(code, "ID,TIME,AMT\n1,0,1\n1,6,.")
    assert batch.code.first_step == steps.LINEAR
    value, *_, tangent = Solution(batch, inputs).read(readouts.moments)[0]
    # The series of ka t exp(-ke t) (1 - exp(-x)) / x in x = gap t
    x, scale = 6 * gap, 6 * np.exp(-3)
    shape, slope = 1 - x / 2 + x**2 / 6 - x**3 / 24, 6 * (-1 / 2 + x / 3 - x**2 / 8 + x**3 / 30)
    assert value == pytest.approx((0.5 + gap) * scale * shape, rel=1e-12)
    assert tangent == pytest.approx(scale * (shape + (0.5 + gap) * slope), rel=1e-11)


def test_robertsons_stiff_problem():
    code = """
        a' = -0.04 * a + 1e4 * b * c
        b' = 0.04 * a - 1e4 * b * c - 3e7 * b^2
        c' = 3e7 * b^2
        observe DV ~ Normal(b, sd=1)
    """

    def rates(_, x):
        a, b, c = x
        return [-0.04 * a + 1e4 * b * c, 0.04 * a - 1e4 * b * c - 3e7 * b**2, 3e7 * b**2]

    expected = solve_ivp(rates, (0, 1e5), [1, 0, 0], "Radau", [40, 1e5], rtol=1e-10, atol=1e-16).y[1]
    np.testing.assert_allclose(predictions(code, "ID,TIME,AMT\n1,0,1\n1,40,.\n1,1e5,."), expected, rtol=2e-5)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_accuracy_does_not_depend_on_units(unit):
    code = f"central' = -central^2 / {unit}\nobserve DV ~ Normal(central, sd=1)"
    found = predictions(code, f"ID,TIME,AMT\n1,0,{unit}\n1,3,.\n1,999,.")
    np.testing.assert_allclose(found / unit, [1 / 4, 1 / 1000], rtol=1e-5)


@pytest.mark.parametrize(("ka", "vmax"), [(1, 15), (0.1, 300), (8, 15)])
def test_a_depot_is_followed_as_closely_as_the_state_that_it_feeds_needs(ka, vmax):
    def rates(_, x):
        return [-ka * x[0], ka * x[0] - vmax * x[1] / (250 + x[1])]

    code = f"depot' = -{ka} * depot\nx' = {ka} * depot - {vmax} * x / (250 + x)\nobserve DV ~ Normal(x, sd=1)"
    times = [0.1, 1, 5, 24, 72]
    expected = solve_ivp(rates, (0, 72), [500, 0], "DOP853", times, rtol=1e-12, atol=1e-14).y[1]
    data = "ID,TIME,AMT\n1,0,500\n" + "\n".join(f"1,{time},." for time in times)
    np.testing.assert_allclose(predictions(code, data), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("rest", "is_depot"),
    [
        ("x' = a - x^2", True),
        ("x' = a / (a + 1e-4) - x", False),
        ("x' = if(a > 1e-4, 1, 0) + a - x^2", False),
        ("x' = a - x^2\neffect = a / (a + 1e-4)", False),
        ("x' = -x^2", False),
    ],
)
def test_only_a_state_that_passes_its_content_on_in_proportion_is_a_depot(rest, is_depot):
    batch, _ = batch_and_inputs(f"a' = -a\n{rest}\nobserve DV ~ Normal(x, sd=1)", "ID,TIME,AMT\n1,0,1\n1,1,.")
    assert batch.code.system.floors.tolist() == [1 if is_depot else 1e-3, 1e-3]


def test_a_long_transit_chain_from_zero():
    chain = "\n".join(f"x{k}' = 2 * (x{k - 1} - x{k})" for k in range(1, 21))
    code = f"x0' = -2 * x0\n{chain}\nobserve DV ~ Normal(x20, sd=1)"
    expected = 20**20 * np.exp(-20) / np.prod(np.arange(1.0, 21))
    assert predictions(code, "ID,TIME,AMT\n1,0,1\n1,10,.")[0] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", ["theophylline", "warfarin"])
def test_a_subject_does_not_depend_on_its_neighbours(name):
    batch, inputs = batch_and_inputs(*example(name), spread=0.5)
    together = Solution(batch, inputs).total(readouts.likelihood)
    for subject in (0, 5, 11):
        alone = Batch(batch.design, np.array([subject]), Runtime(), with_tangents=True)
        assert (Solution(alone, inputs[[subject]]).total(readouts.likelihood) == together[subject]).all()


@pytest.mark.parametrize(
    ("dynamics", "status"),
    [
        ("x' = -log(K) * x", Status.NOT_FINITE),
        ("x' = -log(K) * x^2", Status.NOT_FINITE),
        ("x' = -x\ndose x: lag=K", Status.IMPOSSIBLE_DOSE),
        ("x' = -K * x^2", Status.TOO_MANY_STEPS),
    ],
)
def test_a_failed_subject_is_nan_with_a_reason_and_spares_the_rest(dynamics, status):
    code = f"covariate K\n{dynamics}\nobserve DV ~ Normal(x, sd=1)"
    batch, inputs = batch_and_inputs(code, "ID,TIME,AMT,DV,K\n1,0,1,.,-1\n1,5,.,1,-1\n2,0,1,.,2\n2,5,.,1,2")
    solution = Solution(batch, inputs)
    assert solution.status.tolist() == [status, Status.SOLVED]
    assert np.isnan(solution.total(readouts.likelihood)[:, 0]).tolist() == [True, False]


def test_compiled_code_notices_a_cancel():
    runtime = Runtime()
    rows = "\n".join(f"1,{time}" for time in range(0, 2_000_000, 20))
    code = "x' = cos(100 * t) - x / 100\nobserve DV ~ Normal(x, sd=1)"
    batch, inputs = batch_and_inputs(code, f"ID,TIME\n{rows}", runtime=runtime)
    threading.Timer(0.3, runtime.cancel).start()
    with pytest.raises(CancelledError):
        Solution(batch, inputs)
