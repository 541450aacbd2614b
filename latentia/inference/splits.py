"""Choosing the rows to withhold, so that none of them has a relative among the training rows."""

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
from latentia.features.kinds import SUBJECT_NAME, is_named_as_identifier
from latentia.tables.cells import spell
from latentia.tables.columns import find_column, require_column
from latentia.tables.notes import counted

# An identifier with fewer values is more likely a site's or an arm's than a subject's.
LEAST_SUBJECTS = 20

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
    by = subject_column(data, holdout, columns)
    withheld = np.zeros(len(data), bool)
    withheld[withhold_share(related_rows(data, columns, by), holdout.fraction or fraction, seed)] = True
    return Split(data[~withheld], data[withheld], by)


def subject_column(
    data: pd.DataFrame, holdout: Holdout | None, modelled: Sequence[str] = (), targets: Sequence[str] = ()
) -> str | None:
    """The holdout's `by`, or else an identifier that repeats: one named for a subject, or the one with most values.

    The levels of a target, or of another identifier that is `modelled`, must be on both sides to be learned.
    """
    if holdout and holdout.by:
        return require_column(data, holdout.by, "`validation.by` names it")
    names = [name for name in data.columns if is_named_as_identifier(name) and name not in targets]
    # Two values under `patient` tell patients from controls.
    counts = {name: count for name in names if (count := data[name].nunique()) > 2 or name.casefold().endswith("id")}
    repeating = [name for name, count in counts.items() if 1 < count < data[name].count()]
    many = [name for name in repeating if counts[name] >= LEAST_SUBJECTS]
    if named := [name for name in repeating if SUBJECT_NAME.fullmatch(name)]:
        # A patient may have several cases, and the patient is what must stay whole.
        return min(named, key=lambda name: (name not in many, counts[name]))
    if any(SUBJECT_NAME.fullmatch(name) and name.casefold() != "id" for name in counts):
        return None
    read = {name.casefold() for name in modelled}
    return max((name for name in many if name.casefold() not in read), key=counts.__getitem__, default=None)


def shared_subjects(training: pd.DataFrame, other: pd.DataFrame, by: str | None, role: str) -> list[str]:
    """A warning if the `other` rows, which should be new, have subjects that were trained on."""
    if not by or by not in training or not (name := find_column(other, by)):
        return []
    known, found = (set(map(spell, cells.dropna().unique().tolist())) for cells in (training[by], other[name]))
    if not (count := len(known & found)):
        return []
    return [
        f"The {role} dataset shares {counted(count, 'value')} of {by} with the training rows. If they are the same "
        "subjects, its figures are too hopeful for new ones."
    ]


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
    for count, column in enumerate(columns, 1):
        codes, values = pd.factorize(data[column], use_na_sentinel=False)
        patterns = pd.util.hash_array(patterns + codes.astype(np.uint64))
        # Most tables show within a few columns that they have no copies.
        if count.bit_count() == 1 and np.diff(np.sort(patterns)).all():
            return np.full(len(data), np.nan)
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
