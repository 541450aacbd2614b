"""A fit's rows, checked and divided into those that each member trains on and those that it is stopped by."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentia.arrays import Floats
from latentia.errors import DataError
from latentia.families.base import Holdout
from latentia.families.specs.supervised import SupervisedSpec
from latentia.families.supervised.defaults import ensemble_size
from latentia.families.supervised.pooling import Pool
from latentia.families.supervised.sources import Sources
from latentia.families.supervised.targets import LEAST_LABELS, TargetCoding, label_matrix, learn_targets, target_columns
from latentia.features.selection import require_rows
from latentia.inference.splits import (
    Positions,
    related_rows,
    shared_subjects,
    subject_column,
    withhold_folds,
    withhold_share,
)
from latentia.tables.columns import find_column, require_column
from latentia.tables.notes import counted, listed_rows

if TYPE_CHECKING:
    from latentia.families.supervised.molecules import Molecules

SHARE = 0.1
LEAST_FOLDS = 5
WILD = 10  # standard deviations


@dataclass(frozen=True)
class Study:
    """`frame` has the rows that can be learned from, followed by those of any validation dataset."""

    frame: pd.DataFrame
    sources: Sources
    molecules: list["Molecules"]
    targets: list[TargetCoding]
    labels: Floats
    pool: Pool
    withheld: list[Positions]  # for each member
    training: NDArray[np.bool_]  # the rows that some member trains on
    kept_whole: list[str]
    warnings: list[str]

    @classmethod
    def prepare(cls, spec: SupervisedSpec, data: pd.DataFrame, holdout: Holdout | None, seed: int) -> Self:
        holdout, warnings = holdout or Holdout(), list[str]()
        names = target_columns(spec, data)
        require_rows(data, LEAST_LABELS, "a network")
        pool = Pool.of(data, spec.pool_by)
        by = subject_column(data, replace(holdout, by=holdout.by or pool.column), spec.inputs or [], names)
        subjects = [name for name in dict.fromkeys([by, pool.column]) if name]
        sources = Sources.choose(spec, data, names, subjects, warnings)
        frame, molecules = _usable(pool.shared(data, names), sources, names, "", warnings)
        pool = Pool.of(frame, pool.column)
        targets = learn_targets(spec, frame)
        members = spec.ensemble or ensemble_size(sources, len(frame))
        _note_test_rows(frame, warnings)
        _note_wild_labels(targets, frame, warnings)

        if holdout.table is not None:
            given = _validation_rows(holdout.table, sources, targets, pool.column, warnings)
            warnings += shared_subjects(frame, holdout.table, by, "validation")
            labels = np.vstack([label_matrix(targets, part) for part in (frame, given)])
            training = np.arange(len(labels)) < len(frame)
            numbered = np.append(pool.subjects, pool.subjects.max() + 1 + Pool.of(given, pool.column).subjects)
            frame = pd.concat([frame[sources.names], given[sources.names]])
            withheld = [np.flatnonzero(~training)] * members
            molecules, pool = sources.read_molecules(frame), Pool(pool.column, numbered)
            return cls(frame, sources, molecules, targets, labels, pool, withheld, training, [], warnings)

        groups = related_rows(frame, sources.names, by, [pool.subjects, *(read.scaffolds() for read in molecules)])
        strata = _strata(targets, frame)
        if holdout.fraction or members == 1:
            withheld = [withhold_share(groups, holdout.fraction or SHARE, seed, strata)] * members
        else:
            folds = withhold_folds(groups, max(members, LEAST_FOLDS), seed, strata)
            withheld = [folds[member % len(folds)] for member in range(members)]
        training = np.bincount(np.concatenate(withheld), minlength=len(frame)) < members
        trained = frame[names][training]
        require_rows(trained, 2, "training, once the validation rows are withheld,")
        targets = [target.scaled_to(trained) for target in targets]
        kept_whole = [*subjects, *(f"scaffold of {name}" for name in sources.molecules)]
        labels = label_matrix(targets, frame)
        return cls(frame, sources, molecules, targets, labels, pool, withheld, training, kept_whole, warnings)


def _usable(
    data: pd.DataFrame, sources: Sources, targets: list[str], which: str, warnings: list[str]
) -> tuple[pd.DataFrame, list["Molecules"]]:
    molecules, unreadable = sources.read_molecules(data), list[str]()
    readable = sources.readable(data, molecules, f"Such {which}rows are left out.", unreadable)
    if not readable.any():
        raise DataError(f"No {which}row can be read. {unreadable[0]} Name the right column, or correct its cells.")
    labelled = data[targets].notna().any(axis=1).to_numpy()
    warnings += unreadable
    if not labelled.all():
        warnings.append(f"Left out for having no label: {counted(int((~labelled).sum()), f'{which}row')}.")
    used = readable & labelled
    return data[used], [replace(read, positions=read.positions[used]) for read in molecules]


def _validation_rows(
    table: pd.DataFrame, sources: Sources, targets: list[TargetCoding], pool_by: str | None, warnings: list[str]
) -> pd.DataFrame:
    labels = [target.name for target in targets]
    pooled_by = [pool_by] if pool_by else []
    names = list(dict.fromkeys([*sources.names, *labels, *pooled_by]))
    found = [require_column(table, name, "the validation dataset needs every input and target") for name in names]
    table = table[found].set_axis(names, axis="columns")
    given = _usable(Pool.of(table, pool_by).shared(table, labels), sources, labels, "validation ", warnings)[0]
    require_rows(given, 1, "a validation dataset, counting rows with a label,")
    return given


def _strata(targets: list[TargetCoding], frame: pd.DataFrame) -> Positions:
    """Each row's rarest level, ranked, so that every fold gets its share of each."""
    rarity = np.zeros(len(frame))
    for at, target in enumerate(targets):
        if not target.is_numeric:
            codes = np.nan_to_num(target.labels(frame) + 1).astype(np.intp)
            # The small terms keep apart levels that are equally common.
            own = len(frame) - np.bincount(codes)[codes] + codes / 1e4 + at / 1e8
            rarity = np.maximum(rarity, np.where(codes > 0, own, 0))
    return np.unique(rarity, return_inverse=True)[1]


def _note_test_rows(frame: pd.DataFrame, warnings: list[str]) -> None:
    if (name := find_column(frame, "split")) and (count := int((frame[name] == "test").sum())):
        warnings.append(
            f'The fit uses {counted(count, "row")} whose {name} is "test". To keep them for `assess`, '
            f'set `where` to {name} != "test".'
        )


def _note_wild_labels(targets: list[TargetCoding], frame: pd.DataFrame, warnings: list[str]) -> None:
    for target in targets:
        labels = target.labels(frame)
        if target.is_numeric and (is_wild := np.abs(labels - np.nanmean(labels)) > WILD).any():
            warnings.append(
                f"Column {target.name} is over {WILD} standard deviations from its mean in "
                f"{listed_rows(frame.index[is_wild].tolist())}, which sways the whole fit. Correct any mistake, or "
                "make a skewed target lognormal."
            )
