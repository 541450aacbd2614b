"""Fills a table's empty cells from their conditional distributions."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from latentia.errors import InputError
from latentia.families.gaussian.density import Filling
from latentia.families.gaussian.layout import Layout, Rows
from latentia.features.column import Column, Floats
from latentia.tables.cells import spell
from latentia.tables.columns import require_column

BISECTIONS = 60


def best_guesses(filling: Filling, rows: Rows, interval: float | None) -> dict[str, Tensor]:
    """[row, column] arrays: the mean and limits of each number, and the likeliest level with its probability."""
    guesses = {"": torch.einsum("kn,knd->nd", filling.weights, filling.means)}
    if interval:
        row, column = rows.numbers.isnan().nonzero(as_tuple=True)
        mixtures = filling.weights[:, row], filling.means[:, row, column], filling.variances[:, row, column].sqrt()
        for suffix, share in (("_lower", (1 - interval) / 2), ("_upper", (1 + interval) / 2)):
            guesses[suffix] = rows.numbers.index_put((row, column), mixture_quantile(*mixtures, share))
    if filling.levels:
        guesses["level"] = torch.stack([levels.argmax(1) for levels in filling.levels], 1)
        guesses["_prob"] = torch.stack([levels.amax(1) for levels in filling.levels], 1)
    return guesses


def mixture_quantile(weights: Tensor, means: Tensor, deviations: Tensor, share: float) -> Tensor:
    """For normal mixtures [component, cell]. The answer lies among the components' own quantiles."""
    own = means + deviations * torch.special.ndtri(means.new_tensor(share))
    low, high = own.amin(0), own.amax(0)
    for _ in range(BISECTIONS if len(means) > 1 else 0):
        middle = (low + high) / 2
        is_below = (weights * torch.special.ndtr((middle - means) / deviations)).sum(0) < share
        low, high = middle.where(is_below, low), high.where(is_below, middle)
    return (low + high) / 2


def filled_columns(layout: Layout, data: pd.DataFrame, guesses: dict[str, Tensor], limits: bool) -> dict[str, Any]:
    """The model's columns, with every filled cell exactly as it came."""
    made: dict[str, dict[str, Any]] = {}
    numbers = {suffix: layout.in_units(guesses[suffix]) for suffix in ("", "_lower", "_upper") if suffix in guesses}
    for position, column in enumerate(layout.numeric):
        values = column.values(data)
        made[column.name] = {
            suffix: column.cells(np.where(np.isnan(values), _plausible(column, own[:, position]), values))
            for suffix, own in numbers.items()
        }
    for position, column in enumerate(layout.categories):
        cells = data[require_column(data, column.name, "the model was fitted to it")].reset_index(drop=True)
        made[column.name] = {"": _with_levels(cells, column.cells(guesses["level"][:, position].numpy()))}
        if limits:
            made[column.name]["_prob"] = np.where(cells.isna(), guesses["_prob"][:, position].numpy(), 1.0)
    names = [column.name for column in layout.columns if column.name in made]
    extras = {name + suffix: cells for name in names for suffix, cells in made[name].items() if suffix}
    if clash := next((name for name in names if name in extras), None):
        raise InputError(f"`interval` would add a column {clash}, and the model has one. Rename it and fit again.")
    return {name: made[name][""] for name in names} | extras


def _plausible(column: Column, values: Floats) -> Floats:
    if column.kind == "date":
        return np.rint(values / column.step) * column.step if column.step else values
    return np.maximum(values, 0) if column.low >= 0 else values


def _with_levels(cells: pd.Series, guessed: pd.Series) -> pd.Series:
    is_empty = cells.isna()
    if is_empty.all():
        return guessed
    if is_empty.any() and (cells.dtype.kind in "fiu") != (guessed.dtype.kind in "fiu"):
        cells, guessed = cells.map(spell).astype("str"), guessed.map(spell).astype("str")
    return cells.mask(is_empty, guessed) if is_empty.any() else cells
