import math
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from latentia.errors import InputError, LimitError, ModelError
from latentia.language.model import parse_model
from tests.support import example, predictions

OBSERVE = "\nobserve DV ~ Normal(0, sd=1)"


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("1 + 2 * 3 - 4 / 8", 6.5),
        ("-x^2", -9),
        ("2^x**2", 512),
        ("2^-1", 0.5),
        ("12 / x / 2", 2),
        ("10 - x - 2", 5),
        ("(x > 2) + (x <= 2) * 10 + (x != 3) * 100", 1),
        ("not x > 5 and x == 3 or 0", 1),
        ("if(x < 0, log(-x), sqrt(x + 1))", 2),
        ("0 and log(-x)", 0),
        ("min(x, 7, 2) + max(x, 1) + abs(-x)", 8),
        ("logistic(x) + softplus(x) + tanh(x)", 1 / (1 + math.exp(-3)) + math.log1p(math.exp(3)) + math.tanh(3)),
        ("sin(x)^2 + cos(x)^2 + exp(log(.5e1))", 6),
        ("(-x)^x", -27),
        ("t + order + notes + dose + start", 2 + 4),
    ],
)
def test_expressions(expression, value):
    names = "order = 1\nnotes = 1\ndose = 1\nstart = 1"
    code = f"observe DV ~ Normal({expression},  # a comment (\n  sd=1)\nparam x = 3\n{names}"
    assert predictions(code, "ID,TIME\n1,2")[0] == pytest.approx(value)


@pytest.mark.parametrize(
    ("code", "line", "words"),
    [
        ("central' = -0.1 * centrl", 1, ["centrl", "Did you mean `central`"]),
        ("a = (1 +\n  WT)", 2, ["WT", "covariate WT"]),
        ("\n\nobserve DV ~ Normal(1, 0.04)", 3, ["sd=", "var="]),
        ("observe DV ~ Normal(1, sd=1, var=1)", 1, ["sd="]),
        ("observe DV ~ normal(1, sd=1)", 1, ["Did you mean `Normal`"]),
        ("observe DV ~ Bernoulli(0.5)", 1, ["logit="]),
        ("observe DV ~ Poisson(2) lloq=1", 1, ["cannot be censored"]),
        ("latent eta ~ Normal(0, 0.1)", 1, ["named spread"]),
        ("latent eta ~ Normal(1, var=0.1)", 1, ["mean 0"]),
        ("latent eta ~ Normal(var=0)", 1, ["fixed"]),
        ("latent a, b ~ Normal(cov=[[1], [2, 1]])", 1, ["positive definite"]),
        ("latent a, b ~ Normal(cov=[[1, 0], [0, 1]])", 1, ["lower triangle"]),
        ("param p = 0 positive", 1, ["strictly between 0 and inf"]),
        ("param p = q", 1, ["plain numbers"]),
        ("param p = 1 when 1", 1, ["does not apply"]),
        ("param p", 1, ["param name = 1"]),
        ("a = 1\na = 2", 2, ["already given on line 1"]),
        ("param t = 1", 1, ["built-in"]),
        ("a = a + 1", 1, ["defined by itself"]),
        ("a = EXP(1)", 1, ["Did you mean `exp`"]),
        ("a = exp(1, 2)", 1, ["Give it 1"]),
        ("a = 1\nb = exp(a", 2, ["never closed"]),
        ("a = 1 +", 1, ["ends too early"]),
        ("a = 1 < 2 < 3", 1, ["unexpected `<`"]),
        ("d/dt(x) = -x", 1, ["state' ="]),
        ("a = __import__(1)", 1, ["no function"]),
        ('a = 1 + "male"', 1, ["compared with a covariate"]),
        ("covariate WT AGE", 1, ["commas"]),
        ("initial x = 1", 1, ["not a state"]),
        ("x' = -x\ninitial x = x", 2, ["cannot read the state"]),
        ("x' = -x\ndose x: delay=1", 2, ["lag="]),
        ("a = " + "(1 + " * 200 + "1" + ")" * 200, 1, ["deep"]),
    ],
)
def test_a_fault_names_its_line_and_remedy(code, line, words):
    with pytest.raises(ModelError) as refusal:
        parse_model(code + OBSERVE * ("observe" not in code and "exp(a" not in code))
    assert refusal.value.line == line
    assert [word for word in words if word not in str(refusal.value)] == []


@pytest.mark.parametrize("code", ["#" * 100_001, "\n".join(f"x{k}' = 1" for k in range(101))])
def test_limits(code):
    with pytest.raises(LimitError, match="limit is"):
        parse_model(code + OBSERVE)


def test_a_long_chain_of_variables_needs_no_recursion():
    chain = "\n".join(f"a{k + 1} = a{k} + 1" for k in reversed(range(2000)))
    assert predictions(f"{chain}\na0 = t\nobserve DV ~ Normal(a2000, sd=1)", "ID,TIME\n1,1").tolist() == [2001]


def test_values_layout_and_line_endings_do_not_change_the_structure():
    code, _ = example("theophylline")
    assert parse_model(code) == parse_model("\ufeff\n" + code.replace("= 30", "= 40").replace("\n", "\r\n"))
    assert parse_model(code) != parse_model(code.replace("central / v", "central * v"))


TOKENS = re.findall(r"\w+|\s|\S", example("warfarin")[0])


@given(
    st.lists(st.tuples(st.integers(0, len(TOKENS) - 1), st.sampled_from([*TOKENS, "[", "]", "", "1e999"])), max_size=4)
)
def test_damaged_text_is_parsed_or_refused_with_a_message(edits):
    tokens = list(TOKENS)
    for at, token in edits:
        tokens[at] = token
    try:
        outcome = parse_model("".join(tokens)).responses
    except InputError as refusal:
        outcome = str(refusal)
    assert outcome


@pytest.mark.parametrize("declaration", ["covariate inf", "param inf = 0", "inf = 0"])
def test_a_name_that_spells_infinity_is_never_read_as_it(declaration):
    code = declaration + "\nobserve DV ~ Normal(if({} > 0, 10, 1), sd=1)"
    for written in ("inf", "-inf"):
        with pytest.raises(ModelError, match="infinity"):
            parse_model(code.format(written))
    model = parse_model(code.format("`inf`"))
    assert model.reads(model.responses[0].draw.expressions) == {"inf"}
