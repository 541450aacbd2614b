"""Whether the artifact of a ppca or gmm model is of one piece."""

from typing import Any

import numpy as np
from pydantic import BaseModel, PositiveFloat, PositiveInt

from latentia.families.base import Artifact
from latentia.families.soundness import Arrays, require, require_shapes, require_sound_columns, typed, within
from latentia.features.column import Column


class Summary(BaseModel):
    rows: PositiveInt


class StoredLayout(BaseModel):
    columns: list[Column]
    centre: list[float]
    scale: list[PositiveFloat]


class State(BaseModel):
    summary: Summary
    layout: StoredLayout


def require_sound(spec: Any, artifact: Artifact) -> None:
    layout = typed(State, artifact.state).layout
    require_sound_columns(layout.columns)
    width = sum(not column.has_levels for column in layout.columns)
    levels = [len(column.levels) for column in layout.columns if column.kind == "category"]
    require(len(layout.centre) == len(layout.scale) == width, "layout")
    density = within(artifact.arrays, "density.")
    if spec.family == "gmm":
        count = len(density["weights"])
        spreads = (count, width, width) if density["covariances"].ndim == 3 else (count, width)
        require_shapes(density, {"weights": (count,), "means": (count, width), "covariances": spreads})
        require_shapes(density, {f"levels.{at}": (count, size) for at, size in enumerate(levels)})
    else:
        size = density["loadings"].shape[-1]
        require(0 < size < width and (density["noise"] > 0).all(), "density")
        require_shapes(density, {"mean": (width,), "loadings": (width, size), "noise": (width,)})
        require_shapes(density, {f"logits.{at}": (size + 1, count) for at, count in enumerate(levels)})
    _require_tree(within(artifact.arrays, "gaps."), width + len(levels))


def _require_tree(gaps: Arrays, width: int) -> None:
    """Every path must end, at a leaf that has patterns."""
    nodes, rows = len(gaps["children"]), len(gaps["patterns"])
    require_shapes(gaps, {"starts": (nodes + 1,), "columns": (nodes,), "children": (nodes, 2)}, np.int64)
    require_shapes(gaps, {"thresholds": (nodes,)})
    require_shapes(gaps, {"patterns": (rows, width)}, bool)
    children, starts, is_leaf = gaps["children"], gaps["starts"], gaps["children"][:, 0] < 0
    require(((children > np.arange(nodes)[:, None]) & (children < nodes))[~is_leaf].all(), "children")
    require(((starts >= 0) & (starts <= rows)).all() and (np.diff(starts)[is_leaf] > 0).all(), "starts")
    require(((gaps["columns"] >= 0) & (gaps["columns"] < width)).all(), "columns")
