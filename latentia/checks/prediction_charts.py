"""Predictions against known answers: ROC curves, calibration, and predicted against observed."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from latentia.checks.charts import GUIDE, LARGE, PALETTE, SIZE, Spec, axis, colours, inline, page, printable
from latentia.checks.scatter_chart import scatter
from latentia.errors import DataError

# For each target: the position of each row's level, and a column of probabilities for each level.
Classes = dict[str, tuple[Any, pd.DataFrame]]
MOST_CORNERS = 300
MOST_BINS, ROWS_A_BIN = 10, 20


def roc(classes: Classes) -> tuple[pd.DataFrame, Spec]:
    from sklearn.metrics import auc, roc_curve  # takes a second to load

    curves = []
    for names, is_level, chance in _levels(classes):
        if not is_level.all():
            false, true, _ = roc_curve(is_level, chance)
            rates = pd.DataFrame(names | {"false_positive_rate": false, "true_positive_rate": true})
            corners = np.unique(np.linspace(0, len(rates) - 1, MOST_CORNERS).round().astype(int))
            curves.append(rates.iloc[corners].assign(auc=auc(false, true)))
    if not curves:
        raise DataError("Every row has the same answer, and a ROC curve needs two. Add rows, or loosen `where`.")
    table = pd.concat(curves, ignore_index=True)
    points = table.rename(columns={"false_positive_rate": "x", "true_positive_rate": "y"})
    points["group"] = table["level"] + table["auc"].map(" (AUC {:.3f})".format)
    return table, _unit_squares("ROC curves", points, "False positive rate", "True positive rate", [{"type": "line"}])


def calibration(classes: Classes) -> tuple[pd.DataFrame, Spec]:
    """Bins hold equal numbers of rows, and have Wilson's 95% interval."""
    from scipy.stats import binomtest

    bins = []
    for names, is_level, chance in _levels(classes):
        count = np.clip(len(chance) // ROWS_A_BIN, 1, MOST_BINS)
        of_row = np.ceil(pd.Series(chance).rank(pct=True) * count).to_numpy()
        for is_in in (of_row == number for number in np.unique(of_row)):
            hits, rows = int(is_level[is_in].sum()), int(is_in.sum())
            lower, upper = binomtest(hits, rows).proportion_ci(method="wilson")
            found = {"predicted": chance[is_in].mean(), "observed": hits / rows, "lower": lower, "upper": upper}
            bins.append(names | {"rows": rows} | found)
    if not bins:
        raise DataError("No row has the level whose probability is charted. Add rows, or loosen `where`.")
    table = pd.DataFrame(bins)
    points = table.rename(columns={"predicted": "x", "observed": "y", "level": "group"})
    marks: list[Spec] = [{"type": "line", "point": True}, {"type": "rule", "opacity": 0.5}]
    return table, _unit_squares("Calibration", points, "Predicted probability", "Observed share (95% interval)", marks)


def predicted_vs_observed(table: pd.DataFrame, interval: float) -> Spec:
    panels, by_target = [], table.groupby("target", sort=False)
    for target, rows in by_target:
        rmse = np.sqrt(np.mean((rows["predicted"] - rows["observed"]) ** 2))
        covered = rows["observed"].between(rows["lower"], rows["upper"]).mean()
        panel = scatter(rows.rename(columns=str.capitalize), "Predicted", "Observed", "", is_diagonal=True)
        scores = f"RMSE {rmse:.3g}; {covered:.0%} within the {interval:.0%} interval"
        panels.append(panel | _size(len(by_target)) | {"title": {"text": printable(str(target)), "subtitle": scores}})
    return page("Predicted against observed", panels, columns=3)


def _levels(classes: Classes) -> Iterator[tuple[dict[str, Any], Any, Any]]:
    """Each against the rest: the second of two levels, or else the commonest ones."""
    for target, (codes, chances) in classes.items():
        commonest = pd.Series(codes).value_counts().index[: len(PALETTE)].astype(int)
        for at in sorted(at for at in commonest if at == 1 or chances.shape[1] > 2):
            yield {"target": target, "level": chances.columns[at]}, codes == at, chances.iloc[:, at].to_numpy(float)


def _size(panels: int) -> Spec:
    return LARGE if panels == 1 else SIZE


def _unit_squares(description: str, points: pd.DataFrame, x_title: str, y_title: str, marks: list[Spec]) -> Spec:
    panels, by_target = [], points.groupby("target", sort=False)
    unit = {"scale": {"domain": [0, 1]}}
    place = {"x": axis("x", x_title) | unit, "y": axis("y", y_title) | unit}
    diagonal = {"data": inline(pd.DataFrame({"x": [0, 1], "y": [0, 1]})), "mark": {"type": "line", **GUIDE}}
    for target, rows in by_target:
        rows = rows.drop(columns="target").assign(group=rows["group"].map(printable), step=range(len(rows)))
        colour = colours(rows["group"])
        colour["legend"]["columns"] = 2
        own: Spec = {
            "line": {"order": {"field": "step"}},
            "rule": {"y": place["y"] | {"field": "lower"}, "y2": {"field": "upper"}},
        }
        layers = [
            {"data": inline(rows), "mark": mark, "encoding": {"color": colour} | own[mark["type"]]} for mark in marks
        ]
        panel = {"title": printable(str(target)), "encoding": place, "layer": [diagonal, *layers]}
        panels.append(_size(len(by_target)) | panel)
    return page(description, panels, columns=3) | {"resolve": {"scale": {"color": "independent"}}}
