"""Tangents and pullbacks against central differences, for each kind of step and event."""

import numpy as np
import pytest

from latentia.solver import readouts, steps
from latentia.solver.solution import Solution
from tests.support import batch_and_inputs

HEAD = """
param a = 1.1
param b = 0.3
param c = 0.7
param sigma = 0.3
latent e1, e2 ~ Normal(var=0.1)
covariate WT linear
ka = a * exp(e1)
k = b * exp(e2)
depot' = -ka * depot
"""
TAIL = "observe DV ~ Normal(central, var=sigma^2 + (0.1 * central)^2)\n"
ELIMINATIONS = {
    steps.LINEAR: "central' = ka * depot - k * central + c / 10\n",
    steps.EXPLICIT: "central' = ka * depot - 9 * k * WT / 70 * central^1.2 / (c + central)\n",
    steps.IMPLICIT: """
        bound = 1e5 * (central * (2 - complex) - c * complex)
        central' = ka * depot - k * central - bound
        complex' = bound
        """,
}
FEATURES = {
    "bolus": "",
    "initial value": "initial central = c * exp(e1)\n",
    "lag and fraction": "dose depot: lag=c * exp(e1 / 2), fraction=logistic(a + e2)\n",
    "duration": "dose central: duration=13 * c * exp(e2 / 3), lag=b, rate=a * exp(e1)\n",
}
DATA = """
ID,TIME,AMT,DV,CMT,RATE,II,ADDL,SS,EVID,WT
1,0,5,.,1,0,6,2,0,1,60
1,0.3,.,1,.,.,.,.,.,0,.
1,2,.,3,.,.,.,.,.,0,.
1,3,4,.,2,{rate},0,0,0,1,.
1,7.5,.,4,.,.,.,.,.,0,80
1,20,.,1,.,.,.,.,.,0,70
2,0,3,.,1,1.3,8,0,1,1,90
2,1.7,.,2,.,.,.,.,.,0,90
2,4,2,.,2,{other},7,1,2,1,90
2,13,.,2,.,.,.,.,.,0,85
2,0,2,.,1,0,0,0,0,4,85
2,3,.,1,.,.,.,.,.,0,85
"""


def check(code, data, tolerance=2e-6):
    batch, inputs = batch_and_inputs(code, data, spread=0.2)
    solution = Solution(batch, inputs, records=True)
    sums = solution.total(readouts.likelihood)
    assert np.isfinite(sums).all()

    def slope(shift):
        ahead, behind = (
            Solution(batch, inputs + s, replay=solution).total(readouts.likelihood) for s in (shift, -shift)
        )
        return (ahead - behind) / (2 * shift.max())

    differences = np.array([slope(shift) for shift in 1e-5 * np.eye(inputs.shape[1])[:-1]])
    latents = len(batch.design.structure.latents)
    np.testing.assert_allclose(sums[:, 1 : 1 + latents], differences[-latents:, :, 0].T, rtol=tolerance, atol=tolerance)
    cotangents = np.random.default_rng(1).standard_normal((2, *sums.shape))
    pulled = solution.pull_back(readouts.likelihood, cotangents)[..., :-1]
    expected = np.einsum("krs,irs->kri", cotangents, differences)
    np.testing.assert_allclose(pulled, expected, rtol=tolerance, atol=tolerance * np.abs(expected).max())
    return solution


@pytest.mark.parametrize("feature", FEATURES)
@pytest.mark.parametrize("step", ELIMINATIONS)
def test_each_step_with_each_kind_of_dose(step, feature):
    rates = {"rate": -2, "other": -1} if feature == "duration" else {"rate": 1.5, "other": 0}
    solution = check(HEAD + ELIMINATIONS[step] + FEATURES[feature] + TAIL, DATA.format(**rates), tolerance=2e-5)
    assert solution._journey.legs[-1].step == step


@pytest.mark.parametrize(
    "dynamics",
    [
        "central' = ka * depot - if(t > 5 * c * exp(e1), 2, 1) * k * central",
        "central' = ka * depot - k * central * (1 + (tad < 2 * c + e2))",
        "central' = ka * depot - k * central * (1 + max(t - 4 * c, 0) / 10)",
        "central' = ka * depot - k * central * (1 + 0.3 * sin(c * t))",
        "central' = ka * depot - k * central^(1 + c) / (1 + sqrt(central))",
        "level = log(central)\ncentral' = ka * depot - k * central * if(central > 1, 1 + c * level^2, 1)",
    ],
)
def test_switches_and_guards_in_the_dynamics(dynamics):
    check(HEAD + dynamics + "\n" + TAIL, DATA.format(rate=1.5, other=0), tolerance=2e-5)


def test_a_branch_not_taken_spoils_no_derivative():
    code = """
        param k = 0.2
        param base = 1
        latent e ~ Normal(var=0.1)
        depot' = -depot
        central' = depot - k * exp(e) * central
        level = log(central)
        observe DV ~ Normal(level, sd=0.3) when DVID == 1
        observe DV ~ Normal(base * exp(e) + if(central > 0, level, 0), sd=0.3) when DVID == 2
    """
    check(code, "ID,TIME,AMT,DV,DVID\n1,0,5,.,.\n1,0,.,1,2\n1,1,.,1,1\n1,2,.,2,2")


@pytest.mark.parametrize(
    ("response", "value", "censored"),
    [
        ("Normal(m, sd=s)", 1.5, 1),
        ("LogNormal(m, sd=s)", 1.5, -1),
        ("StudentT(m, scale=s, df=4 * s)", 1.5, 0),
        ("StudentT(m, scale=s, df=4 * s)", -3, 1),
        ("StudentT(m, scale=s, df=4 * s)", 1.5, 1),
        ("Laplace(m, scale=s)", 2.5, 1),
        ("Bernoulli(logit=m * s)", 1, 0),
        ("Bernoulli(p=s / (1 + m))", 0, 0),
        ("Categorical(logits=[0, m, s])", 2, 0),
        ("Categorical([0, s / (1 + m), 1 - s / (1 + m)])", 3, 0),
        ("Poisson(m * s)", 3, 0),
        ("NegativeBinomial(m, size=s * exp(e))", 0, 0),
    ],
)
def test_each_distribution(response, value, censored):
    code = f"param a = 1.2\nparam s = 0.8\nlatent e ~ Normal(var=1)\nm = a * exp(e)\nobserve DV ~ {response}"
    check(code, f"ID,TIME,DV,CENS\n1,0,{value},{censored}\n2,0,{value},{censored}")
