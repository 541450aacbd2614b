import numpy as np
import pytest
from scipy import special, stats

from latentia.arithmetic import ARRAYS
from latentia.distributions import DISTRIBUTIONS

SHARES = [0.2, 0.5, 0.3]
CONTINUOUS = [
    ("Normal", {"mean": 1.0, "sd": 2.0}, stats.norm(1, 2)),
    ("Normal", {"mean": 1.0, "var": 4.0}, stats.norm(1, 2)),
    ("LogNormal", {"log_median": 0.5, "sd": 0.4}, stats.lognorm(0.4, scale=np.exp(0.5))),
    ("StudentT", {"mean": 1.0, "scale": 2.0, "df": 3.5}, stats.t(3.5, 1, 2)),
    ("StudentT", {"mean": 1.0, "scale": 2.0, "df": 60.0}, stats.t(60, 1, 2)),
    ("Laplace", {"mean": 1.0, "scale": 2.0}, stats.laplace(1, 2)),
]
DISCRETE = [
    ("Bernoulli", {"logit": 0.7}, stats.bernoulli(special.expit(0.7))),
    ("Bernoulli", {"p": 0.2}, stats.bernoulli(0.2)),
    ("Categorical", {"p": SHARES}, stats.rv_discrete(values=([1, 2, 3], SHARES))),
    ("Categorical", {"logits": list(np.log(SHARES) + 800)}, stats.rv_discrete(values=([1, 2, 3], SHARES))),
    ("Poisson", {"mean": 3.2}, stats.poisson(3.2)),
    ("NegativeBinomial", {"mean": 3.0, "size": 1.5}, stats.nbinom(1.5, 1.5 / 4.5)),
]
LEVELS = np.array([1e-7, 0.01, 0.03, 0.2, 0.5, 0.6, 0.97, 0.9999])


def build(name, given):
    return DISTRIBUTIONS[name], DISTRIBUTIONS[name].parameters(ARRAYS, **given)


@pytest.mark.parametrize(("name", "given", "reference"), CONTINUOUS + DISCRETE)
def test_log_density(name, given, reference):
    kind, parameters = build(name, given)
    y = reference.ppf(LEVELS)
    expected = reference.logpmf(y) if (name, given, reference) in DISCRETE else reference.logpdf(y)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(kind.log_density(ARRAYS, y, parameters), expected, rtol=1e-10)


@pytest.mark.parametrize(("name", "given", "reference"), CONTINUOUS)
def test_tails(name, given, reference):
    kind, parameters = build(name, given)
    y = reference.ppf(LEVELS)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(kind.log_tail(ARRAYS, y, 1, parameters), reference.logcdf(y), rtol=1e-7)
        np.testing.assert_allclose(kind.log_tail(ARRAYS, y, -1, parameters), reference.logsf(y), rtol=1e-7)


@pytest.mark.parametrize(("name", "given", "reference"), CONTINUOUS + DISCRETE)
def test_draws_and_moments(name, given, reference):
    kind, parameters = build(name, given)
    draws = kind.draw(np.random.default_rng(0), [np.full(100_000, value) for value in parameters])
    points = reference.ppf(LEVELS)
    np.testing.assert_allclose((draws[:, None] <= points).mean(axis=0), reference.cdf(points), atol=0.005)
    expected = (0.5, 0.16) if name == "LogNormal" else (reference.mean(), reference.var())
    np.testing.assert_allclose(kind.moments(ARRAYS, parameters), expected, rtol=1e-9)


@pytest.mark.parametrize("shares", [[0.5, 0.6], [1.2, -0.2]])
def test_impossible_probabilities_have_no_density(shares):
    with np.errstate(all="ignore"):
        kind, parameters = build("Categorical", {"p": shares})
        assert np.isnan(kind.log_density(ARRAYS, 1, parameters))
