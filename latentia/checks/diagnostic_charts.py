"""Charts of goodness of fit, individual fits, NPDE, latents against covariates, and networks."""

from typing import Any

import pandas as pd
from scipy.special import ndtri

from latentia.checks.associations import is_grouping
from latentia.checks.charts import (
    INK,
    MEDIAN_BAND,
    MUTED,
    OUTER_BAND,
    OUTSIDE,
    SIZE,
    SMALL,
    Spec,
    axis,
    axis_of_levels,
    inline,
    page,
    printable,
)
from latentia.checks.scatter_chart import finite_points, scatter, thinned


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
            encoding["x"] = axis_of_levels(covariate)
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
