import json
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from latentia.checks.charts import MAX_POINTS, render
from latentia.checks.vpc import visual_predictive_check
from latentia.checks.vpc_chart import vpc_chart


def chart(x, strata, limit=None):
    draws = np.random.default_rng(0).lognormal(size=(21, len(x)))
    table = visual_predictive_check(
        x=x, observed=draws[0], strata=strata, simulated=[draws[1:]], quantiles=[0.1, 0.5, 0.9], bins=None, limit=limit
    )
    points = strata.assign(x=x, y=draws[0])
    return vpc_chart(table, points=points, x_title="Time <h>", y_title="a.b", strata=list(strata))


def texts(spec):
    return [node.text for node in ElementTree.fromstring(render(spec, "svg")).iter() if node.tag.endswith("text")]


def test_panels_show_users_text_as_it_is():
    strata = pd.DataFrame({"arm['a'].b": ["<script>", 'say "x"\x01'] * 30})
    shown = texts(chart(np.repeat([1.0, 2, 4], 20), strata, limit=np.tile([0.5, np.nan], 30)))
    assert {"arm['a'].b: <script>", "arm['a'].b: say \"x\"", "Time <h>", "a.b", "Observed median"} <= set(shown)
    assert shown.count("Below limit") == 1


def test_text_on_the_horizontal_axis():
    spec = chart(np.array(["fed", "fasted"] * 10), pd.DataFrame(index=range(20)))
    assert {"fed", "fasted"} <= set(texts(spec))
    assert render(spec, "png").startswith(b"\x89PNG")


def test_many_points_are_thinned_and_the_chart_is_strict_json():
    spec = chart(np.arange(9000.0), pd.DataFrame(index=range(9000)), limit=np.ones(9000))
    points = json.loads(json.dumps(spec, allow_nan=False))["concat"][0]["vconcat"][0]["layer"][0]
    assert len(points["data"]["values"]) == MAX_POINTS
