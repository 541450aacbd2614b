"""What all Vega-Lite charts share, and charts as pictures.

Users' names and values appear only as data, and as the titles of panels, axes and legends. Never as the title of a
field, which Vega-Lite pastes into the expressions of tooltips and descriptions.
"""

import re
import textwrap
from collections.abc import Iterable
from typing import Any, Literal

import pandas as pd

Spec = dict[str, Any]
MAX_POINTS = 3_000
INK, MUTED, EDGE, GRID, OUTSIDE = "#1c2733", "#66727f", "#b8c1ca", "#e9edf1", "#d62f3a"
MEDIAN_BAND, OUTER_BAND = "#f0a03c", "#4b93d1"
CAUTION, CAPTION_WIDTH = "#a84a00", 62
PALETTE = [OUTER_BAND, MEDIAN_BAND, "#3d9970", OUTSIDE, "#8e6bbf", "#8c613c", "#e377c2", INK, "#b5b827", "#4cc3d0"]
SIZE = {"width": 250, "height": 210}
SMALL = {"width": 200, "height": 140}
LARGE = {"width": 440, "height": 340}
GUIDE = {"color": MUTED, "strokeDash": [4, 3], "strokeWidth": 1}
THEME = {
    "font": "Helvetica, Arial, sans-serif",
    "background": "white",
    "padding": 16,
    "view": {"stroke": None},
    "mark": {"aria": False},  # a label on each of thousands of points would help nobody
    "title": {"anchor": "start", "color": INK, "fontSize": 13, "fontWeight": 600},
    "axis": {
        "domainColor": EDGE,
        "tickColor": EDGE,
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
        return _renumbered(vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])).encode()
    return vl_convert.vegalite_to_png(spec, scale=2, allowed_base_urls=[])


def _renumbered(svg: str) -> str:
    """Vega counts its clip paths from the start of the process, so one chart would never give the same file twice."""
    numbers: dict[str, int] = {}
    ids = r'(<clipPath id="clip|clip-path="url\(#clip)(\d+)'
    return re.sub(ids, lambda id: f"{id[1]}{numbers.setdefault(id[2], len(numbers))}", svg)


def printable(text: str) -> str:
    return re.sub(r"[\x00-\x1f\ufffe\uffff]", " ", text)  # SVG cannot hold these


def inline(frame: pd.DataFrame) -> Spec:
    if frame["x"].dtype.kind not in "fiu":
        frame = frame.assign(x=[printable(str(level)) for level in frame["x"]])
    return {"values": frame.astype(object).where(frame.notna(), None).to_dict("records")}


def captioned(spec: Spec, cautions: list[str]) -> Spec:
    lines = [line for caution in cautions for line in textwrap.wrap(printable(caution), CAPTION_WIDTH)]
    return spec | {"title": {"text": lines, "color": CAUTION, "fontSize": 12, "fontWeight": 500, "offset": 12}}


def axis(field: str, title: str, **looks: Any) -> Spec:
    scale = {"zero": False, "nice": False, "padding": 8}
    guide = {"title": printable(title), "tickCount": 5} | looks
    return {"field": field, "type": "quantitative", "scale": scale, "axis": guide}


def axis_of_levels(title: str, **looks: Any) -> Spec:
    return {"field": "x", "type": "nominal", "axis": {"title": printable(title), "labelAngle": 0} | looks}


def colours(groups: Iterable[str], title: str | None = None) -> Spec:
    """For the field `group`, in the order in which the groups first appear."""
    scale = {"domain": list(dict.fromkeys(groups)), "range": PALETTE}
    legend = {"title": title and printable(title), "columns": 5, "symbolOpacity": 1}
    return {"field": "group", "type": "nominal", "scale": scale, "legend": legend}


def labels(cells: pd.Series) -> pd.Series:
    """Levels as text, so that 1 and 1.0 are one."""
    text = cells.astype("str").str.removesuffix(".0") if cells.dtype.kind == "f" else cells.astype("str")
    return text.fillna("missing").map(printable)
