"""Charts of goodness of fit, individual fits, NPDE, latents against covariates, and networks."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from latentia.checks.associations import is_grouping
from latentia.checks.charts import (
    GUIDE,
    INK,
    MAX_POINTS,
    MEDIAN_BAND,
    MUTED,
    OUTER_BAND,
    OUTSIDE,
    SIZE,
    SMALL,
    Spec,
    axis,
    inline,
    page,
    printable,
)

FEWEST_FOR_TREND = 10


def goodness_of_fit(table: pd.DataFrame) -> Spec:
    panels = []
    for title, rows in _by_response(table):
        panels += [scatter(rows, x, "DV", title, is_diagonal=True) for x in ("PRED", "IPRED")]
        panels += [scatter(rows, x, "CWRES", title) for x in ("TIME", "PRED")]
    return page("Goodness of fit", panels, columns=4 if len(panels) > 4 else 2)


def npde(table: pd.DataFrame) -> Spec:
    panels = []
    for title, rows in _by_response(table):
        ranked = rows.assign(**{"Normal quantile": ndtri((rows["NPDE"].rank(method="first") - 0.5) / len(rows))})
        panels.append(scatter(ranked, "Normal quantile", "NPDE", title, is_diagonal=True, has_trend=False))
        panels += [scatter(rows, x, "NPDE", title) for x in ("TIME", "EPRED")]
    return page("Normalised prediction distribution errors", panels, columns=3)


def individual_fits(table: pd.DataFrame) -> Spec:
    looks = {"domain": ["Observed", "Individual", "Population"], "range": [INK, OUTER_BAND, MEDIAN_BAND]}
    panels = []
    for title, of_response in _by_response(table):
        for subject, rows in of_response.groupby("ID", observed=True, sort=False):
            curve, samples = rows[rows["kind"] == "curve"], rows[rows["kind"] == "sample"]
            drawn = [
                (curve, "PRED", "Population", {"type": "line", "strokeWidth": 1.4}),
                (curve, "IPRED", "Individual", {"type": "line", "strokeWidth": 1.8}),
                (samples, "DV", "Observed", {"type": "circle", "size": 24, "opacity": 1}),
            ]
            layers = [
                {
                    "data": inline(finite_points(part, "TIME", column).assign(period=part["period"])),
                    "mark": mark,
                    "encoding": {"color": {"datum": label, "scale": looks}, "detail": {"field": "period"}},
                }
                for part, column, label, mark in drawn
            ]
            encoding = {"x": axis("x", "TIME"), "y": axis("y", title or "DV")}
            panels.append(SMALL | {"title": printable(f"ID {subject}"), "encoding": encoding, "layer": layers})
    return page("Individual fits", panels, columns=4)


def covariate_effects(latents: pd.DataFrame, covariates: pd.DataFrame, tests: pd.DataFrame) -> Spec:
    panels = []
    for latent, covariate, p_value in tests[["latent", "covariate", "p_value"]].itertuples(index=False):
        rows = pd.DataFrame({"x": covariates[covariate], "y": latents[latent]}).dropna()
        encoding = {"x": axis("x", covariate), "y": axis("y", latent)}
        if is_grouping(covariates[covariate]):
            encoding["x"] = {"field": "x", "type": "nominal", "title": printable(covariate), "axis": {"labelAngle": 0}}
            box = {"type": "boxplot", "color": OUTER_BAND, "size": 26, "median": {"color": INK}}
            panel: Spec = {"data": inline(thinned(rows)), "layer": [{"mark": box, "encoding": encoding}]}
        else:
            panel = scatter(rows, "x", "y", "")
            panel["layer"][1]["encoding"] = encoding
        title = {"text": f"p = {p_value:.2g}", "color": OUTSIDE if p_value < 0.01 else MUTED, "fontWeight": 400}
        panels.append(panel | SMALL | {"title": title})
    return page("Latents against covariates", panels, columns=covariates.shape[1])


def network_curves(table: pd.DataFrame) -> Spec:
    looks = {"domain": ["Subjects", "Typical"], "range": [OUTER_BAND, INK]}
    panels = []
    for (network, name, output), rows in table.groupby(["network", "input", "output"], sort=False):
        drawn = [
            (rows[rows["ID"].notna()], "Subjects", {"strokeWidth": 1, "opacity": 0.45}),
            (rows[rows["ID"].isna()], "Typical", {"strokeWidth": 2.2}),
        ]
        layers = [
            {
                "data": inline(finite_points(part, "x", "y").assign(subject=part["ID"])),
                "mark": {"type": "line", **style},
                "encoding": {"color": {"datum": label, "scale": looks}, "detail": {"field": "subject"}},
            }
            for part, label, style in drawn
        ]
        has_several = table.loc[table["network"] == network, "output"].nunique() > 1
        title = f"{network}, output {output}" if has_several else str(network)
        panels.append(SIZE | {"encoding": {"x": axis("x", str(name)), "y": axis("y", title)}, "layer": layers})
    return page("Networks against their inputs", panels, columns=3)


def _by_response(table: pd.DataFrame) -> list[tuple[Any, pd.DataFrame]]:
    return list(table.groupby("response", sort=False)) if "response" in table else [("", table)]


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
