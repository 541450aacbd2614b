import json
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from latentia.checks.charts import MAX_POINTS, render
from latentia.checks.data_charts import distributions
from latentia.checks.diagnostic_charts import covariate_effects
from latentia.checks.vpc import visual_predictive_check
from latentia.checks.vpc_chart import vpc_chart


def chart(x, strata, limit=None, x_title="Time <h>", y_title="a.b"):
    draws = np.random.default_rng(0).lognormal(size=(21, len(x)))
    table = visual_predictive_check(
        x=x, observed=draws[0], strata=strata, simulated=[draws[1:]], quantiles=[0.1, 0.5, 0.9], bins=None, limit=limit
    )
    points = strata.assign(x=x, y=draws[0])
    return vpc_chart(table, points=points, x_title=x_title, y_title=y_title, strata=list(strata))


def texts(spec):
    return [node.text for node in ElementTree.fromstring(render(spec, "svg")).iter() if node.tag.endswith("text")]


def test_panels_show_users_text_as_it_is():
    strata = pd.DataFrame({"arm['a'].b": ["<script>", 'say "x"\x01'] * 30})
    shown = texts(chart(np.repeat([1.0, 2, 4], 20), strata, limit=np.tile([0.5, np.nan], 30)))
    assert {"arm['a'].b: <script>", "arm['a'].b: say \"x\"", "Time <h>", "a.b", "Observed median"} <= set(shown)
    assert shown.count("Below limit") == 1


@pytest.mark.parametrize("values", [np.arange(20) / 7, np.array(["fed", "fasted"] * 10)])
def test_a_columns_name_is_never_read_as_an_expression(values):
    name = r"mg\u \"+"
    column, latents = pd.DataFrame({name: values}), pd.DataFrame({"eta": np.arange(20.0)})
    tests = pd.DataFrame({"latent": ["eta"], "covariate": [name], "p_value": [0.5]})
    assert name in texts(distributions({"Data": column})[1])
    assert name in texts(covariate_effects(latents, column, tests))
    assert texts(chart(values, pd.DataFrame(index=range(20)), x_title=name, y_title=name)).count(name) == 2


def test_the_widest_range_of_numbers_has_a_histogram():
    shares = distributions({"Data": pd.DataFrame({"x": [-1.7e308, 1, 1.7e308, 1.7e308]})})[0]["share"]
    assert shares[shares > 0].tolist() == [0.25, 0.25, 0.5]


def test_text_on_the_horizontal_axis():
    spec = chart(np.array(["fed", "fasted"] * 10), pd.DataFrame(index=range(20)))
    assert {"fed", "fasted"} <= set(texts(spec))
    assert render(spec, "png").startswith(b"\x89PNG")


def test_many_points_are_thinned_and_the_chart_is_strict_json():
    spec = chart(np.arange(9000.0), pd.DataFrame(index=range(9000)), limit=np.ones(9000))
    points = json.loads(json.dumps(spec, allow_nan=False))["concat"][0]["vconcat"][0]["layer"][0]
    assert len(points["data"]["values"]) == MAX_POINTS
