"""Choosing the rows to withhold, so that none of them has a relative among the training rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from latentia.errors import DataError
from latentia.families.base import Holdout
from latentia.tables.columns import require_column

SUBJECT_NAME = re.compile(r"id|usubjid|(subj|subject|patient|participant|person)[\W_]?(id)?", re.IGNORECASE)

Positions = NDArray[np.intp]


@dataclass(frozen=True)
class Split:
    training: pd.DataFrame
    validation: pd.DataFrame
    by: str | None  # the column whose values were kept whole


def split_rows(
    data: pd.DataFrame, holdout: Holdout | None, columns: Sequence[str], seed: int, *, fraction: float = 0.1
) -> Split:
    """One split of a table, of which the model reads `columns`. `fraction` holds unless the holdout has its own."""
    holdout = holdout or Holdout()
    if holdout.table is not None:
        return Split(data, holdout.table, None)
    by = subject_column(data, holdout)
    withheld = np.zeros(len(data), bool)
    withheld[withhold_share(related_rows(data, columns, by), holdout.fraction or fraction, seed)] = True
    return Split(data[~withheld], data[withheld], by)


def subject_column(data: pd.DataFrame, holdout: Holdout | None) -> str | None:
    """The holdout's `by`, or else a column that is named like a subject's ID and repeats."""
    if holdout and holdout.by:
        return require_column(data, holdout.by, "`validation.by` names it")
    named = (column for column in data.columns if SUBJECT_NAME.fullmatch(column))
    return next((column for column in named if 1 < data[column].nunique() < data[column].count()), None)


def related_rows(
    data: pd.DataFrame, columns: Sequence[str], by: str | None, keys: Sequence[NDArray[Any]] = ()
) -> Positions:
    """A group number for each row. Rows share one if they are copies in `columns`, or share `by` or one of `keys`."""
    links = [_copies(data, columns), *keys, *([data[by].to_numpy()] if by else [])]
    rows, firsts = [], []
    for link in links:
        codes = pd.factorize(link)[0]
        _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
        rows.append(np.flatnonzero(codes >= 0))
        firsts.append(first[inverse][codes >= 0])
    edges = np.concatenate(rows), np.concatenate(firsts)
    graph = coo_array((np.ones(len(edges[0]), bool), edges), shape=(len(data), len(data)))
    count, groups = connected_components(graph, directed=False)
    if count < 2:
        raise DataError(
            "No rows can be withheld for validation, since all belong to one subject or scaffold, or are copies of "
            "one row. Add rows, or give `validation` a dataset of its own.",
            column=by,
        )
    return groups.astype(np.intp)


def _copies(data: pd.DataFrame, columns: Sequence[str]) -> NDArray[np.float64]:
    """A code shared by equal rows, or NaN where the columns are so coarse that different subjects match by chance.

    Withholding every row of such a pattern would test the model on cases that it was kept from ever seeing.
    """
    patterns = np.zeros(len(data), np.uint64)
    log_expected = np.full(len(data), np.log(max(len(data), 1)))
    for column in columns:
        codes, values = pd.factorize(data[column], use_na_sentinel=False)
        patterns = pd.util.hash_array(patterns + codes.astype(np.uint64))
        is_picture = any(isinstance(value, bytes) for value in values[:2])
        log_expected += -np.inf if is_picture else np.log(np.bincount(codes) / len(data))[codes]
    return np.where(log_expected < 0, pd.factorize(patterns)[0], np.nan)


def withhold_share(groups: Positions, fraction: float, seed: int, strata: Positions | None = None) -> Positions:
    """The rows of about this share of the groups: at least one group, and never all."""
    order = _dealing_order(groups, fraction, seed, strata)
    count = int(np.clip(round(fraction * len(order)), 1, min(len(order), groups.max())))
    return np.flatnonzero(np.isin(groups, order[((np.arange(count) + 0.5) * len(order) / count).astype(int)]))


def withhold_folds(groups: Positions, folds: int, seed: int, strata: Positions | None = None) -> list[Positions]:
    """The rows of each fold. There are fewer folds if there are too few groups."""
    order = _dealing_order(groups, 1 / folds, seed, strata)
    return [np.flatnonzero(np.isin(groups, order[fold::folds])) for fold in range(min(folds, len(order)))]


def _dealing_order(groups: Positions, fraction: float, seed: int, strata: Positions | None) -> Positions:
    """Groups in an order such that evenly spaced ones are a fair sample of each stratum and each size."""
    sizes = np.bincount(groups)
    stratum = np.zeros(len(sizes), np.intp)
    if strata is not None:
        np.maximum.at(stratum, groups, strata)
    order = np.lexsort((np.random.default_rng(seed).random(len(sizes)), np.log2(sizes).astype(int), stratum))
    # A group that would swamp the withheld share, such as the benzene scaffold, is always trained on.
    return order[sizes[order] <= max(fraction * len(groups), 2 * np.median(sizes))]
