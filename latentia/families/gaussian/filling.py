"""Fills a table's empty cells from their conditional distributions."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from latentia.arrays import Floats
from latentia.errors import InputError
from latentia.families.gaussian.density import Filling
from latentia.families.gaussian.layout import Layout, Rows
from latentia.tables.cells import spell
from latentia.tables.frames import Cells, cells_of

BISECTIONS = 60


def best_guesses(filling: Filling, rows: Rows, interval: float | None) -> dict[str, Tensor]:
    """[row, column] arrays: the mean and limits of each number, and the likeliest level with its probability."""
    guesses = {"": (filling.weights[..., None] * filling.means).sum(0)}
    if interval:
        row, column = rows.numbers.isnan().nonzero(as_tuple=True)
        mixtures = filling.weights[:, row], filling.means[:, row, column], filling.variances[:, row, column].sqrt()
        for suffix, share in (("_lower", (1 - interval) / 2), ("_upper", (1 + interval) / 2)):
            guesses[suffix] = rows.numbers.index_put((row, column), mixture_quantile(*mixtures, share))
    if filling.levels:
        likeliest = [levels.max(1) for levels in filling.levels]
        guesses["_prob"], guesses["level"] = (torch.stack(parts, 1) for parts in zip(*likeliest, strict=True))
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


def filled_columns(
    layout: Layout, data: pd.DataFrame, values: Floats, guesses: dict[str, NDArray[Any]], limits: bool
) -> dict[str, Cells]:
    """The model's columns, with every filled cell exactly as it came. `values` is [numeric column, row]."""
    made: dict[str, dict[str, Cells]] = {column.name: {} for column in layout.numeric}
    for suffix in ("", "_lower", "_upper") if limits else ("",):
        filled = np.where(np.isnan(values), _plausible(layout, guesses[suffix]), values)
        for column, own in zip(layout.numeric, filled, strict=True):
            made[column.name][suffix] = column.cells(own)
    for position, column in enumerate(layout.categories):
        cells = cells_of(data, column.found_in(data))
        is_empty = np.asarray(pd.isna(cells))
        guessed = column.cells(guesses["level"][:, position]) if is_empty.any() else None
        made[column.name] = {"": cells.copy() if guessed is None else _with_levels(cells, is_empty, guessed)}
        if limits:
            made[column.name]["_prob"] = np.where(is_empty, guesses["_prob"][:, position], 1.0)
    names = [column.name for column in layout.columns if column.name in made]
    extras = {name + suffix: cells for name in names for suffix, cells in made[name].items() if suffix}
    if clash := next((name for name in names if name in extras), None):
        raise InputError(f"`interval` would add a column {clash}, and the model has one. Rename it and fit again.")
    return {name: made[name][""] for name in names} | extras


def _plausible(layout: Layout, standardised: Floats) -> Floats:
    """[numeric column, row], in the data's units."""
    values = (standardised * layout.scale + layout.centre).T
    floors = [0.0 if column.low >= 0 and column.kind != "date" else -np.inf for column in layout.numeric]
    for column, own in zip(layout.numeric, values, strict=True):
        if column.kind == "date" and column.step:
            own[:] = np.rint(own / column.step) * column.step
    return np.maximum(values, np.array(floors)[:, None], order="C")


def _with_levels(cells: Cells, is_empty: NDArray[np.bool_], guessed: Cells) -> Cells:
    if is_empty.all():
        return guessed
    given, guesses = pd.Series(cells), pd.Series(guessed)
    if (given.dtype.kind in "fiu") != (guesses.dtype.kind in "fiu"):
        given, guesses = given.map(spell).astype("str"), guesses.map(spell).astype("str")
    return given.mask(is_empty, guesses).values
