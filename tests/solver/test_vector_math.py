import casadi as ca
import numpy as np
import pytest
from scipy import special

from latentia.solver.machine_code import MachineCode
from latentia.solver.mapping import NO_ROWS, Spans, map_rows
from latentia.solver.symbols import SYMBOLS
from latentia.solver.system import NOTHING, row_kernel

SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1.0, -1.0, 5e-324, 1e-310, 2.2e-308, 1.7e308, -1.7e308]
EDGES = [709.7, 709.8, 710.1, -708.5, -745.1, -745.2, -746.1, 0.17, 0.34, 1 + 2e-16, 1 - 1e-16, 1e-17, -1e-17]
RNG = np.random.default_rng(0)
WIDE = RNG.choice([-1, 1], 4000) * 10 ** RNG.uniform(-20, 20, 4000)
VALUES = np.concatenate([SPECIAL, EDGES, WIDE, RNG.uniform(-750, 750, 4000), RNG.uniform(-2, 2, 4000)])


def compiled(function, *columns):
    symbols = ca.SX.sym("x", len(columns))
    code = MachineCode([row_kernel(NOTHING, symbols, out=function(*ca.vertsplit(symbols)))])
    rows = np.arange(len(columns[0]))
    out = np.empty((len(rows), 1))
    map_rows(
        code, rows, Spans(rows, np.ones_like(rows), rows), NO_ROWS, np.column_stack(columns), NO_ROWS, out, NO_ROWS
    )
    return out[:, 0]


@pytest.mark.parametrize("name", ["exp", "log", "log1p", "tanh", "sin", "cos", "sqrt", "abs"])
def test_functions_match_numpy(name):
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(VALUES)
    np.testing.assert_allclose(compiled(getattr(SYMBOLS, name), VALUES), expected, rtol=1e-15, atol=1e-323)


def test_logistic_and_softplus_match_scipy_far_into_the_tails():
    values = VALUES[np.abs(VALUES) < 700]
    np.testing.assert_allclose(compiled(SYMBOLS.logistic, values), special.expit(values), rtol=1e-14)
    np.testing.assert_allclose(compiled(SYMBOLS.softplus, values), np.logaddexp(0, values), rtol=1e-14)


def test_lgamma_and_log_ndtr_match_scipy():
    positive, real = 10 ** RNG.uniform(-8, 8, 2000), RNG.uniform(-60, 30, 2000)
    np.testing.assert_allclose(compiled(SYMBOLS.lgamma, positive), special.gammaln(positive), rtol=1e-13, atol=1e-13)
    np.testing.assert_allclose(compiled(SYMBOLS.log_ndtr, real), special.log_ndtr(real), rtol=1e-11)


def test_powers_match_numpy_at_zero_and_for_negative_bases():
    base, exponent = (grid.ravel() for grid in np.meshgrid([-2, -0.5, 0, 0.5, 1, 3], [-3, -2, -0.5, 0, 0.75, 1, 2, 3]))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(compiled(SYMBOLS.power, base, exponent), base**exponent, rtol=1e-14)


@pytest.mark.parametrize(
    "function",
    [lambda x: SYMBOLS.where(x > 0, 1, 2), lambda x: SYMBOLS.max(x, 0), lambda x: x != 1, SYMBOLS.logistic],
)
def test_no_condition_swallows_nan(function):
    assert np.isnan(compiled(function, np.array([np.nan]))).all()
