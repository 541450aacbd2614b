"""What all Vega-Lite charts share, and charts as pictures.

Users' names and values appear only as titles and data. Field names and expressions are all ours.
"""

import re
from typing import Any, Literal

import pandas as pd

Spec = dict[str, Any]
MAX_POINTS = 3_000
INK, MUTED, GRID, OUTSIDE = "#1c2733", "#66727f", "#e9edf1", "#d62f3a"
MEDIAN_BAND, OUTER_BAND = "#f0a03c", "#4b93d1"
THEME = {
    "font": "Helvetica, Arial, sans-serif",
    "background": "white",
    "padding": 16,
    "view": {"stroke": None},
    "title": {"anchor": "start", "color": INK, "fontSize": 13, "fontWeight": 600},
    "axis": {
        "domainColor": "#b8c1ca",
        "tickColor": "#b8c1ca",
        "gridColor": GRID,
        "labelColor": MUTED,
        "labelFontSize": 11,
        "titleColor": INK,
        "titleFontSize": 12,
        "titleFontWeight": 500,
        "titlePadding": 10,
        "tickCount": 7,
    },
    "legend": {
        "orient": "top",
        "title": None,
        "labelColor": INK,
        "labelFontSize": 11,
        "labelLimit": 300,
        "clipHeight": 14,
        "layout": {"top": {"margin": 24}},
    },
}


def page(description: str, panels: list[Spec], columns: int) -> Spec:
    return {
        "$schema": "https://vega.github.io/schema/vega-lite/v5.json",
        "description": description,
        "config": THEME,
        "concat": panels,
        "columns": columns,
        "spacing": 28,
        "resolve": {"scale": {"y": "independent"}},
    }


def render(spec: Spec, format: Literal["svg", "png"]) -> bytes:
    import vl_convert  # holds a JavaScript engine, which most requests never need

    if format == "svg":
        return vl_convert.vegalite_to_svg(spec, allowed_base_urls=[]).encode()
    return vl_convert.vegalite_to_png(spec, scale=2, allowed_base_urls=[])


def printable(text: str) -> str:
    return re.sub(r"[\x00-\x1f\ufffe\uffff]", " ", text)  # SVG cannot hold these


def inline(frame: pd.DataFrame) -> Spec:
    if frame["x"].dtype.kind not in "fiu":
        frame = frame.assign(x=[printable(str(level)) for level in frame["x"]])
    return {"values": frame.astype(object).where(frame.notna(), None).to_dict("records")}
