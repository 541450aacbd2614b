import re
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latentia.errors import InputError, ModelError
from latentia.language.expressions import names_in
from latentia.language.model import parse_model
from latentia.solver import readouts
from latentia.solver.solution import Solution
from tests.support import batch_and_inputs, table

OBSERVE = "\nobserve DV ~ Normal(0, sd=1)"


def test_vectors_are_written_out_wherever_they_are_declared():
    model = parse_model(
        "a, b = f(c, z, z[2])\nnetwork f(5 -> 3 -> 2, activation=relu) ~ Laplace(0, scale=4)\n"
        "covariate c[2]\nlatent z[2] ~ Normal(var=1) fixed" + OBSERVE
    )
    (call,), (network,) = model.network_calls, model.networks
    assert [name.name for name in names_in(call)] == ["c1", "c2", "z[1]", "z[2]", "z[2]"]
    assert [variable.expression.output for variable in model.variables] == [0, 1]
    assert (network.activation, network.l1, network.l2, model.weight_count) == ("relu", 0.25, 0, 6 * 3 + 4 * 2)


@pytest.mark.parametrize(
    ("code", "line", "words"),
    [
        ("network f(2 -> 1)\na = f(t)", 2, "takes 2 inputs, and was given 1"),
        ("network f(1 -> 2)\na = f(t)", 2, "several outputs"),
        ("network f(1 -> 2)\na, b, c = f(t)", 2, "3 outputs"),
        ("network f(1 -> 1)", 1, "never called"),
        ("network f(1 -> 1)\nnetwork f(1 -> 1)", 2, "already"),
        ("network exp(1 -> 1)", 1, "built-in"),
        ("network f(1)", 1, "A network is written"),
        ("network f(1 -> 2.5 -> 1)", 1, "whole size"),
        ("network f(1 -> 1, activation=swish)", 1, "Choose from tanh"),
        ("network f(1 -> 1) ~ Normal(1, sd=1)", 1, "weights take"),
        ("network effect(1 -> 1)\na = efect(t)", 2, "Did you mean `effect`"),
        ("network f(1 -> 1)\nparam p = f(1)", 2, "plain numbers"),
        ("network f(1 -> 1)\nobserve Y ~ Poisson(1) when f(1) > 0", 2, "cannot call a network"),
        ("latent z[2] ~ Normal(var=1)\na = 2 * z", 2, "is a vector"),
        ("latent z[2] ~ Normal(var=1)\na = z[3]", 2, "not defined"),
    ],
)
def test_a_fault_names_its_line_and_remedy(code, line, words):
    with pytest.raises(ModelError, match=re.escape(words)) as refusal:
        parse_model(code + OBSERVE)
    assert refusal.value.line == line


HEAD = """param p = 1 positive
latent e ~ Normal(var=0.1)
latent group ~ Categorical([0.5, 0.5])
covariate WT
network f(2 -> 3 -> 1)
unused = f(t, e)
"""
DATA = table("ID,TIME,AMT,DV,WT\n1,0,1,.,70\n1,1,.,1,70\n1,2,.,2,70")
FORMS = [
    "{}+{}",
    "{}*{}",
    "{}/{}",
    "{}^{}",
    "{}>{}",
    "{}=={}",
    "f({},{})",
    "min({},{})",
    "if({},{},1)",
    "log({})-sqrt({})",
    "({})and({})",
]
EXPRESSIONS = st.recursive(
    st.sampled_from(["x", "x", "t", "tad", "p", "e", "group", "WT", "0", "1", "-2", "0.5", "inf"]),
    lambda inner: st.builds(lambda form, a, b: f"({form.format(a, b)})", st.sampled_from(FORMS), inner, inner),
    max_leaves=5,
)
RESPONSES = st.sampled_from(["Normal({}, sd=p)", "LogNormal(0, var={})", "Poisson({})", "Categorical(logits=[0, {}])"])


@settings(max_examples=30, derandomize=True, deadline=None)
@given(EXPRESSIONS, EXPRESSIONS, RESPONSES, EXPRESSIONS)
def test_any_model_is_compiled_and_run_or_refused(rate, lag, response, argument):
    code = f"{HEAD}x' = {rate}\ndose x: lag={lag.replace('x', 'p')}\nobserve DV ~ {response.format(argument)}"
    with suppress(InputError):
        batch, inputs = batch_and_inputs(code, DATA)
        solution = Solution(batch, inputs, weights=np.full(13, 0.1), records=True)
        sums = solution.total(readouts.likelihood)
        solution.pull_back(readouts.likelihood, np.ones((1, *sums.shape)))
        assert solution.status[0] == 0 or np.isnan(sums).all()
