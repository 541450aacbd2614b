"""Rows as points in a latent space."""

import numpy as np
import pandas as pd

from latentia.checks.charts import LARGE, OUTER_BAND, Spec, axis, colours, inline, labels, page
from latentia.checks.scatter_chart import thinned
from latentia.errors import DataError


def latent_chart(places: pd.DataFrame, groups: pd.Series | None) -> Spec:
    """More than two coordinates are shown by their principal components, and one alone against the row's place."""
    values = places.to_numpy(float)
    if not (is_placed := np.isfinite(values).all(axis=1)).any():
        raise DataError("No row can be read, so there is nothing to place. Check the columns that the model needs.")
    values, titles = values[is_placed], list(places.columns)
    if len(titles) == 1:
        values, titles = np.column_stack([values, np.arange(1, len(values) + 1)]), [*titles, "Position in the data"]
    elif len(titles) > 2:
        values, titles = _principal_components(values)
    points = pd.DataFrame(values, columns=["x", "y"])
    encoding = {"x": axis("x", titles[0]), "y": axis("y", titles[1])}
    if groups is not None:
        points["group"] = labels(groups).to_numpy()[is_placed]
        encoding["color"] = colours(sorted(set(points["group"])), str(groups.name))
    mark = {"type": "circle", "color": OUTER_BAND, "size": 24, "opacity": 0.7 if len(points) < 500 else 0.45}
    return page("Latent space", [LARGE | {"data": inline(thinned(points)), "mark": mark, "encoding": encoding}], 1)


def _principal_components(values: np.ndarray) -> tuple[np.ndarray, list[str]]:
    centred = values - values.mean(axis=0)
    variances, directions = np.linalg.eigh(centred.T @ centred)
    shares = variances[::-1] / (variances.sum() or 1)
    titles = [f"Principal component {k + 1} ({abs(shares[k]):.0%} of the variance)" for k in range(2)]
    return centred @ directions[:, [-1, -2]], titles
