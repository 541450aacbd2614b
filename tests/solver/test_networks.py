import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.special import expit

from latentia.inference.weights import Scale, Weights, matrix
from latentia.language.activations import ACTIVATIONS
from latentia.language.model import parse_model
from latentia.solver import readouts, steps
from latentia.solver.solution import Solution
from tests.support import batch_and_inputs

IN_NUMPY = {
    "tanh": np.tanh,
    "sigmoid": expit,
    "silu": lambda x: x * expit(x),
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x: np.maximum(x, 0.2 * x),
    "selu": lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(x)),
    "softplus": lambda x: np.logaddexp(x, 0),
}
HEAD = "param sd = 0.5 positive\nlatent z[2] ~ Normal(var=1)\ncovariate WT\n"
EVERYWHERE = {
    "response": "network f(4 -> 9 -> 3 -> 1)\nobserve DV ~ Normal(f(t, z, WT), sd=sd)",
    "the same call twice": "network f(2 -> 3 -> 1)\na = 2 * t\nobserve DV ~ Normal(f(a, z[1]) * f(2 * t, z[1]), sd=sd)",
    "latents alone": "network f(2 -> 1)\nobserve DV ~ Normal(f(z), sd=sd)",
    "untaken branch": "network f(2 -> 3 -> 1)\nobserve DV ~ Normal(if(t > 2, f(log(t - 2), z[1]), z[2]), sd=sd)",
    "parameters and doses": """
        network f(2 -> 4 -> 3, activation=silu)
        k, lag, base = f(WT, z[1])
        x' = -exp(k) * x
        initial x = base
        dose x: lag=logistic(lag) / 2
        observe DV ~ Normal(x, sd=sd * exp(z[2]))""",
    "dynamics": """
        network f(4 -> 5 -> 5 -> 2)
        network g(1 -> 2 -> 1, activation=softplus)
        a, b = f(x, y, z)
        x' = a - x
        y' = b * g(WT) - y + g(x)
        observe DV ~ Normal(x + y, sd=sd)""",
    "no hidden layer": "network f(2 -> 1)\nx' = f(x, z[1]) - 2 * x\nobserve DV ~ Normal(x, sd=sd)",
    "stiff": "network f(2 -> 3 -> 1)\nx' = y - x\ny' = 1e6 * (f(x, z[1]) - y)\nobserve DV ~ Normal(x, sd=sd)",
}


def records(subjects=11, steady=0):
    rows = [
        f"{s},0,1,.,{s / 10},{steady},{3 * steady}\n"
        + "".join(f"{s},{t},0,0.3,{s / 10},0,0\n" for t in range(1, 3 + s % 4))
        for s in range(1, subjects + 1)
    ]
    return "ID,TIME,AMT,DV,WT,SS,II\n" + "".join(rows)


def random_weights(model):
    return 0.5 * np.random.default_rng(1).standard_normal(model.weight_count)


def in_numpy(model, weights, name, signal):
    for depth, layer in enumerate(model.layers[name]):
        signal = IN_NUMPY[model.network(name).activation](signal) if depth else signal
        signal = matrix(weights, layer) @ np.append(signal, 1)
    return signal


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_network_gives_what_numpy_does(activation):
    code = f"network f(4 -> 19 -> 8 -> 1, activation={activation})\nobserve DV ~ Normal(f(t, z, WT), sd=sd)"
    batch, inputs = batch_and_inputs(HEAD + code, "ID,TIME,DV,WT\n1,1,0,0.7\n1,2,0,0.7", spread=1)
    model = batch.design.model
    found = Solution(batch, inputs, weights=(weights := random_weights(model))).read(readouts.moments)[:, 0]
    expected = [in_numpy(model, weights, "f", [t, *inputs[0, 1:3], 0.7])[0] for t in (1, 2)]
    assert found == pytest.approx(expected, rel=1e-12)


def test_a_neural_ode_gives_what_scipy_does():
    code = "network f(4 -> 64 -> 64 -> 1)\nx' = f(t, x, z) - x\nobserve DV ~ Normal(x, sd=sd)"
    batch, inputs = batch_and_inputs(HEAD + code, records(1), spread=1)
    model = batch.design.model
    weights = random_weights(model) / 2

    def slope(t, x):
        return in_numpy(model, weights, "f", [t, x[0], *inputs[0, 1:3]]) - x

    expected = solve_ivp(slope, (0, 3), [1.0], t_eval=[1, 2, 3], rtol=1e-10, atol=1e-12).y[0]
    assert Solution(batch, inputs, weights=weights).read(readouts.moments)[:, 0] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("place", [*EVERYWHERE, "steady state"])
def test_each_subject_pulls_back_to_the_weights(place):
    code = EVERYWHERE.get(place, "network f(2 -> 3 -> 1)\nx' = -exp(f(x, z[1]) / 2) * x\nobserve DV ~ Normal(x, sd=sd)")
    data = records(steady=int(place == "steady state"))
    batch, inputs = batch_and_inputs(HEAD + code, data if "'" in code else data.replace(",0,1,.,", ",0,0,0,"), spread=1)
    weights, rng = random_weights(batch.design.model), np.random.default_rng(2)
    solution = Solution(batch, inputs, weights=weights, records=True)
    if place == "stiff":
        assert [leg.step for leg in solution._journey.legs if len(leg.order)] == [steps.IMPLICIT]
    cotangents = rng.standard_normal((2, *solution.total(readouts.likelihood).shape))
    pulled = solution.pull_back(readouts.likelihood, cotangents)

    for _ in range(3):
        along = np.concatenate([rng.standard_normal(inputs.shape[1] - 1), [0], rng.standard_normal(len(weights))])
        of_inputs, of_weights = np.split(1e-6 * along, [inputs.shape[1]])
        up, down = (
            Solution(batch, inputs + sign * of_inputs, weights=weights + sign * of_weights, replay=solution).total(
                readouts.likelihood
            )
            for sign in (1, -1)
        )
        assert pulled @ along == pytest.approx((cotangents * (up - down)).sum(axis=2) / 2e-6, rel=2e-5, abs=1e-5)


def test_scales_are_folded_into_the_weights():
    model, rng = parse_model(HEAD + EVERYWHERE["dynamics"]), np.random.default_rng(3)

    def scales(end):
        return {net.name: Scale(*(0.5 + rng.random((2, net.widths[end])))) for net in model.networks}

    weights, x = Weights(model, random_weights(model), scales(0), scales(-1)), rng.random(4)
    standard = in_numpy(model, weights.standard, "f", (x - weights.inputs["f"].centre) / weights.inputs["f"].spread)
    expected = weights.outputs["f"].centre + weights.outputs["f"].spread * standard
    assert in_numpy(model, weights.in_units, "f", x) == pytest.approx(expected)
    assert weights.rescaled(scales(0), scales(-1)).in_units == pytest.approx(weights.in_units)
    shift, cotangent = rng.standard_normal((2, model.weight_count))
    moved = Weights(model, weights.standard + shift, weights.inputs, weights.outputs)
    assert weights.pull_back(cotangent) @ shift == pytest.approx(cotangent @ (moved.in_units - weights.in_units))
