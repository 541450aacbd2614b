"""Points of two columns, with a guide and a trend."""

import numpy as np
import pandas as pd

from latentia.checks.charts import GUIDE, MAX_POINTS, OUTER_BAND, OUTSIDE, SIZE, Spec, axis, inline, printable

FEWEST_FOR_TREND = 10


def finite_points(rows: pd.DataFrame, x: str, y: str) -> pd.DataFrame:
    points = pd.DataFrame({"x": rows[x], "y": rows[y]})
    return points[np.isfinite(points["x"]) & np.isfinite(points["y"])]


def thinned(points: pd.DataFrame) -> pd.DataFrame:
    """The extremes always stay: they are what a check is for."""
    if len(points) <= MAX_POINTS:
        return points
    ranks = points["y"].rank(method="first")
    is_extreme = np.minimum(ranks, len(points) + 1 - ranks) <= MAX_POINTS // 100
    return pd.concat(
        [points[is_extreme], points[~is_extreme].sample(MAX_POINTS - int(is_extreme.sum()), random_state=0)]
    )


def scatter(
    rows: pd.DataFrame, x: str, y: str, title: str, *, is_diagonal: bool = False, has_trend: bool = True
) -> Spec:
    points = finite_points(rows, x, y)
    encoding = {"x": axis("x", x), "y": axis("y", y)}
    ends = [points.min(axis=None), points.max(axis=None)] if is_diagonal else [points["x"].min(), points["x"].max()]
    guide = inline(pd.DataFrame({"x": ends, "y": ends if is_diagonal else 0}))
    dots = {"type": "circle", "color": OUTER_BAND, "size": 18, "opacity": 0.6 if len(points) < 500 else 0.25}
    plain = {name: {"field": name, "type": "quantitative"} for name in "xy"}
    layers = [
        {"data": guide, "mark": {"type": "line", **GUIDE}, "encoding": plain},
        {"data": inline(thinned(points)), "mark": dots, "encoding": encoding},
    ]
    if has_trend and len(points) >= FEWEST_FOR_TREND:
        bins = np.ceil(points["x"].rank(pct=True) * min(len(points) // FEWEST_FOR_TREND + 1, 10))
        layers.append(
            {"data": inline(points.groupby(bins).mean()), "mark": {"type": "line", "color": OUTSIDE}, "encoding": plain}
        )
    return SIZE | {"layer": layers} | ({"title": printable(title)} if title else {})
