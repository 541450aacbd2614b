"""The visual predictive check as a chart."""

from typing import Any

import numpy as np
import pandas as pd

from latentia.checks.charts import (
    INK,
    MAX_POINTS,
    MEDIAN_BAND,
    MUTED,
    OUTER_BAND,
    OUTSIDE,
    Spec,
    axis,
    axis_of_levels,
    inline,
    labels,
    page,
    printable,
)
from latentia.errors import LimitError

MAX_PANELS = 36
BAND_OPACITY = 0.3


def vpc_chart(
    table: pd.DataFrame, *, points: pd.DataFrame | None, x_title: str, y_title: str, strata: list[str]
) -> Spec:
    """A panel for each stratum of a predictive check. `points` has the columns x, y and the strata."""
    panel_of_row = _panel_titles(table, strata)
    titles = panel_of_row.unique()
    if len(titles) > MAX_PANELS:
        raise LimitError(f"The chart would have {len(titles)} panels, and the limit is {MAX_PANELS}. Use fewer strata.")
    if points is not None:
        points = points[np.isfinite(points["y"]) & points["x"].notna()]
        panel_of_point = _panel_titles(points, strata)
    is_numeric = table["x"].dtype.kind in "fiu"
    x = axis("x", x_title, grid=False, tickCount=7) if is_numeric else axis_of_levels(x_title)
    width, height = (680, 360) if len(titles) == 1 else (380, 250)
    panels = []
    for title in titles:
        rows = table[panel_of_row == title].drop(columns=strata)
        is_curve = is_numeric and rows["x"].nunique() > 1
        layers = _quantile_layers(rows, is_curve, y_title)
        if points is not None:
            layers.insert(0, _points_layer(points[panel_of_point == title], rows, MAX_POINTS // len(titles)))
        stack = [{"width": width, "height": height, "encoding": {"x": x}, "layer": layers}]
        if "below_observed" in rows and rows["below_observed"].notna().any():
            stack.append({"width": width, "height": 90, "encoding": {"x": x}, "layer": _share_layers(rows, is_curve)})
        panel: Spec = {"vconcat": stack, "resolve": {"scale": {"x": "shared"}}}
        panels.append(panel | {"title": printable(title)} if strata else panel)
    return page("Visual predictive check", panels, columns=2 if len(panels) <= 4 else 3)


def _panel_titles(frame: pd.DataFrame, strata: list[str]) -> pd.Series:
    titles = pd.Series("", index=frame.index, dtype="str")
    for at, name in enumerate(strata):
        titles = titles + f"{', ' if at else ''}{name}: " + labels(frame[name])
    return titles


def _y(field: str) -> Spec:
    return {"field": field, "type": "quantitative"}


def _points_layer(points: pd.DataFrame, rows: pd.DataFrame, most: int) -> Spec:
    if rows["x"].dtype.kind in "fiu":
        points = points[points["x"].between(rows["x_from"].min(), rows["x_to"].max())]
    if len(points) > most:
        points = points.sample(most, random_state=0)
    return {
        "data": inline(points[["x", "y"]]),
        "mark": {"type": "circle", "color": MUTED, "size": 16, "opacity": 0.45 if len(points) < 500 else 0.22},
        "encoding": {"y": _y("y")},
    }


def _band_mark(is_curve: bool) -> Spec:
    return (
        {"type": "area", "opacity": BAND_OPACITY} if is_curve else {"type": "bar", "size": 36, "opacity": BAND_OPACITY}
    )


def _quantile_layers(rows: pd.DataFrame, is_curve: bool, y_title: str) -> list[Spec]:
    is_share = bool(rows["quantile"].isna().all())
    is_median, middle = (rows["quantile"] == 0.5) | is_share, "share" if is_share else "median"
    outer = ", ".join(f"{100 * level:g}%" for level in rows["quantile"][~is_median].unique())
    outer = f"{outer} quantiles" if len(outer) < 20 else "other quantiles"
    data = inline(
        rows[["x", "quantile", "observed", "lower", "median", "upper", "outside"]].assign(
            band=np.where(is_median, f"Simulated {middle} (95% interval)", f"Simulated {outer}"),
            line=np.where(is_median, f"Observed {middle}", f"Observed {outer}"),
        )
    )
    kinds = [kind for kind, is_shown in enumerate([is_median.any(), not is_median.all()]) if is_shown]

    def scale(domain: list[str], looks: list[Any]) -> Spec:
        return {"domain": [domain[kind] for kind in kinds], "range": [looks[kind] for kind in kinds]}

    bands = scale([f"Simulated {middle} (95% interval)", f"Simulated {outer}"], [MEDIAN_BAND, OUTER_BAND])
    lines = scale([f"Observed {middle}", f"Observed {outer}"], [[1, 0], [5, 3]])
    each = {"detail": {"field": "quantile", "type": "ordinal"}}
    stacked = {"direction": "vertical"}
    band_legend = stacked | {"symbolType": "square", "symbolSize": 170, "symbolOpacity": 0.45}
    line_legend = stacked | {"symbolType": "stroke", "symbolSize": 450, "symbolStrokeColor": INK}
    layers: list[Spec] = [
        {
            "mark": _band_mark(is_curve),
            "encoding": each
            | {
                "y": axis("lower", y_title, tickCount=7),
                "y2": {"field": "upper"},
                "fill": {"field": "band", "type": "nominal", "scale": bands, "legend": band_legend},
            },
        },
        {
            "mark": {"type": "line", "color": INK, "strokeWidth": 1.6}
            if is_curve
            else {"type": "point", "shape": "stroke", "size": 1300, "color": INK, "opacity": 1},
            "encoding": each
            | {
                "y": _y("observed"),
                "strokeDash": {"field": "line", "type": "nominal", "scale": lines, "legend": line_legend},
            },
        },
        {"mark": {"type": "circle", "color": INK, "size": 14, "opacity": 1}, "encoding": {"y": _y("observed")}},
    ]
    if rows["outside"].any():
        legend = {"symbolFillColor": OUTSIDE, "symbolStrokeWidth": 0}
        layers.append(
            {
                "transform": [{"filter": "datum.outside"}],
                "mark": {"type": "point", "filled": True, "color": OUTSIDE, "size": 50, "opacity": 1},
                "encoding": {"y": _y("observed"), "shape": {"datum": "Outside its interval", "legend": legend}},
            }
        )
    return [{"data": data} | layer for layer in layers]


def _share_layers(rows: pd.DataFrame, is_curve: bool) -> list[Spec]:
    data = inline(rows[["x", "below_observed", "below_lower", "below_upper"]].drop_duplicates("x"))
    y = _y("below_lower") | {
        "title": "Below limit",
        "scale": {"domain": [0, 1]},
        "axis": {"format": "%", "tickCount": 2},
    }
    observed = {"y": _y("below_observed")}
    layers: list[Spec] = [
        {"mark": _band_mark(is_curve) | {"color": OUTER_BAND}, "encoding": {"y": y, "y2": {"field": "below_upper"}}},
        {"mark": {"type": "circle", "color": INK, "size": 14, "opacity": 1}, "encoding": observed},
    ]
    if is_curve:
        layers.append({"mark": {"type": "line", "color": INK, "strokeWidth": 1.6}, "encoding": observed})
    return [{"data": data} | layer for layer in layers]
