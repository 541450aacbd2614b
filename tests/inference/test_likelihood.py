"""The marginal likelihood and its derivatives, against closed forms and differences."""

import numpy as np
import pytest
from scipy import linalg, optimize, stats

from latentia.checks.residuals import decorrelate
from latentia.inference.marginal import Marginal
from latentia.inference.objective import Iterate, prior_of
from latentia.inference.parameters import Space, start_values
from latentia.language.model import parse_model
from latentia.runtime import Runtime
from latentia.solver.design import bind
from tests.support import result, run, table, trial

LINE = """
param level = 2
param slope = -0.5
param noise = 0.2 positive
latent a, b ~ Normal(cov=[[1], [0.3, 0.5]])
observe DV ~ Normal(level + a + (slope + b) * t, var=noise)
"""
TIMES = np.array([0.0, 1, 3])


@pytest.mark.parametrize("method", ["focei", "laplace"])
def test_a_linear_gaussian_model_has_its_analytic_likelihood_and_posterior(method):
    data = trial(LINE, "TIME\n0\n1\n3", 5)
    residuals = data["DV"].to_numpy().reshape(5, 3) - (2 - 0.5 * TIMES)
    design, prior = np.column_stack([np.ones(3), TIMES]), np.array([[1, 0.3], [0.3, 0.5]])
    marginal = design @ prior @ design.T + 0.2 * np.eye(3)
    expected = stats.multivariate_normal(cov=marginal).logpdf(residuals)
    scores = run(LINE, "score", data, method=method)
    np.testing.assert_allclose(scores["log_likelihood"], expected, rtol=1e-10)
    np.testing.assert_allclose(scores["ofv"], -2 * expected - 3 * np.log(2 * np.pi), rtol=1e-10)

    posterior = np.linalg.inv(design.T @ design / 0.2 + np.linalg.inv(prior))
    encoded = run(LINE, "encode", data)
    np.testing.assert_allclose(encoded[["a", "b"]], residuals @ design @ posterior / 0.2, rtol=1e-8)
    np.testing.assert_allclose(encoded[["a_sd", "b_sd"]].iloc[0], np.sqrt(np.diag(posterior)), rtol=1e-10)
    whitened = residuals @ np.linalg.inv(linalg.sqrtm(marginal))
    np.testing.assert_allclose(run(LINE, "predict", data)["CWRES"], whitened.ravel(), atol=1e-5)


def test_laplace_matches_a_naive_version_on_counts():
    code = "latent e ~ Normal(var=0.5)\nobserve DV ~ NegativeBinomial(2 * exp(e), size=3)"

    def loss(e):
        return -stats.nbinom(3, 3 / (3 + 2 * np.exp(e))).logpmf([0, 7, 4]).sum() - stats.norm(0, 0.5**0.5).logpdf(e)

    mode = optimize.minimize_scalar(loss).x
    curvature = (loss(mode + 1e-3) - 2 * loss(mode) + loss(mode - 1e-3)) / 1e-6
    found = run(code, "score", "ID,TIME,DV\n1,0,0\n1,1,7\n1,2,4")["log_likelihood"][0]
    assert found == pytest.approx(-loss(mode) + np.log(2 * np.pi / curvature) / 2, abs=1e-5)


RICH = """
param ka = 1.5 positive ~ LogNormal(0, sd=0.5)
param lk = -1.5 ~ Normal(-1, sd=1)
param share = 0.6 in (0, 1)
param ratio = 2 in (-inf, 9)
param sigma = 0.2 positive
latent a, b ~ Normal(cov=[[0.1], [0.03, 0.1]])
latent kappa ~ Normal(var=0.05) per OCC
latent group ~ Categorical([share, 1 - share])
k = exp(lk + b + kappa) * if(group == 1, 1, ratio)
depot' = -ka * exp(a) * depot
central' = ka * exp(a) * depot - k * central
observe DV ~ Normal(central, var=0.01 + (sigma * central)^2)
"""


@pytest.mark.parametrize("method", ["focei", "laplace"])
def test_the_gradient_and_hessian_match_differences_of_the_whole_objective(method):
    design = "TIME,AMT,OCC,SS,II\n0,10,1,0,0\n1,.,1,.,.\n4,.,1,.,.\n24,10,2,1,12\n25,.,2,.,.\n30,.,2,.,."
    model = parse_model(RICH)
    bound = bind(model, trial(RICH, design, 6))
    space, marginal = Space(bound.structure, model, start_values(model)), Marginal(bound, method, Runtime())

    def at(shift):
        position = space.at(space.start + shift)
        # Solved twice, which takes the modes to rounding error.
        first = Iterate(space, prior_of(model), position, marginal.at(position.population))
        return first.moved(0 * shift)

    pairs = [(at(shift), at(-shift)) for shift in 1e-4 * np.eye(len(space.start))]
    here = at(0 * space.start)
    np.testing.assert_allclose(here.gradient, [(a.loss - b.loss) / 2e-4 for a, b in pairs], atol=2e-5, rtol=1e-5)
    np.testing.assert_allclose(here.hessian, [(a.gradient - b.gradient) / 2e-4 for a, b in pairs], atol=2e-3, rtol=1e-3)


def test_laplace_is_reported_as_defined_but_never_optimised_into_a_singular_hessian():
    # At the mode 0, the curvature is 1 - 2 * y / noise times the prior's.
    code = "param noise = 2.5 positive\nlatent e ~ Normal(var=1)\nobserve DV ~ Normal(e^2, var=noise)"
    data = table("ID,TIME,DV\n1,0,1.2")
    scored = result(code, "score", data, method="laplace")
    assert scored.table["ofv"][0] == pytest.approx(1.2**2 / 2.5 + np.log(2.5) + np.log(1 - 2.4 / 2.5))
    assert "nearly flat" in scored.facts["warnings"][0]

    model = parse_model(code)
    bound = bind(model, data)
    space, marginal = Space(bound.structure, model, start_values(model)), Marginal(bound, "laplace", Runtime())
    positions = [space.at(space.start + shift) for shift in 1e-5 * np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])]
    here, *moved = (Iterate(space, prior_of(model), at, marginal.at(at.population)) for at in positions)
    differences = [(moved[k].loss - moved[k + 1].loss) / 2e-5 for k in (0, 2)]
    np.testing.assert_allclose(here.gradient, differences, rtol=1e-4)
    assert here.gradient[0] < 0


def test_the_best_of_two_modes_is_found():
    # From 0 the slope leads to the mode near -1, though that near 2 fits far better.
    code = "latent e ~ Normal(var=1)\nobserve DV ~ Normal(if(t == 0, (e - 0.5)^2, e), sd=if(t == 0, 0.1, 1))"
    assert run(code, "encode", "ID,TIME,DV\n1,0,2.25\n1,1,4")["e"][0] == pytest.approx(2, abs=0.01)


def test_decorrelation_holds_when_variances_span_decades():
    rng = np.random.default_rng(0)
    sizes = 10.0 ** np.linspace(-2, 2, 30)
    residuals, loadings = sizes * rng.standard_normal(30), sizes[:, None] * rng.standard_normal((30, 3))
    root = linalg.sqrtm(np.diag(sizes**2) + loadings @ loadings.T)
    found = decorrelate(residuals, sizes**2, loadings, np.array([0, 30]))
    np.testing.assert_allclose(found, np.linalg.solve(root, residuals), atol=1e-4)
