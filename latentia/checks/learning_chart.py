"""Losses against epochs."""

import pandas as pd

from latentia.checks.charts import PALETTE, SIZE, Spec, axis, inline, page


def learning_chart(table: pd.DataFrame) -> Spec:
    """A panel for each measure: a validation loss is often on another scale than the loss that is trained."""
    panels = []
    for at, (measure, rows) in enumerate(table.groupby("measure", sort=False)):
        points = pd.DataFrame({"x": rows["epoch"], "y": rows["value"], "member": rows["member"]})
        title = str(measure).replace("_", " ").capitalize()
        mark = {"type": "line", "color": PALETTE[at], "strokeWidth": 1.5, "point": rows["epoch"].nunique() == 1}
        encoding = {"x": axis("x", "Epoch"), "y": axis("y", title), "detail": {"field": "member"}}
        panels.append(SIZE | {"data": inline(points), "mark": mark, "encoding": encoding})
    return page("Learning curve", panels, columns=3)
