"""The target columns: their labels on the network's scale, and its distributions back in the user's units."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from latentia.arrays import Floats
from latentia.errors import DataError, InputError
from latentia.families.specs.supervised import SupervisedSpec, Target
from latentia.features.column import Column
from latentia.features.kinds import FEW_VALUES
from latentia.tables.columns import require_column
from latentia.tables.frames import Cells
from latentia.tables.pictures import is_picture_column
from latentia.tables.rows import row_at

LEAST_LABELS = 10
MOST_CORRELATED = 30


@dataclass(frozen=True)
class TargetCoding:
    """A *label* is a level's position, or the number (its log, if log-normal) less `centre`, over `scale`."""

    column: Column
    distribution: str
    covariance: str = "diagonal"
    sd: float | None = None
    softplus: bool = False
    centre: float = 0.0
    scale: float = 1.0

    @classmethod
    def learn(cls, frame: pd.DataFrame, name: str, target: Target) -> Self:
        is_class = target.distribution in ("bernoulli", "categorical")
        if is_picture_column(frame[name]):
            raise DataError("Pictures cannot be a target. Name the column in `images`.", column=name)
        if not is_class and frame[name].dtype.kind == "M":
            raise DataError("A date cannot be a numeric target. Give a number, such as the days until it.", column=name)
        if (count := frame[name].count()) < LEAST_LABELS:
            raise DataError(
                f"There are too few labels: {count}, and a target needs {LEAST_LABELS}. Add rows, or leave it out.",
                column=name,
            )
        if frame[name].nunique() < 2:
            raise DataError("Every label is the same, so there is nothing to learn. Add rows that differ.", column=name)
        column = Column.outline(frame, name, "category" if is_class else "number")
        if target.distribution == "bernoulli" and len(column.levels) > 2:
            found = ", ".join(column.labels[:5]) + (", ..." if len(column.levels) > 5 else "")
            raise DataError(
                f"A bernoulli target has two levels, and this has {len(column.levels)}: {found}. "
                "Correct the labels, or make it categorical.",
                column=name,
            )
        if is_class and len(column.levels) > max(FEW_VALUES, count / 2):
            raise DataError(
                f"There are {len(column.levels):,} levels among {count:,} labels, too few of each to learn. "
                "Make a measurement normal or lognormal, or group the levels.",
                column=name,
            )
        if is_class:
            return cls(column, target.distribution)
        covariance = target.covariance or ("fixed" if target.sd else "diagonal")
        return cls(column, target.distribution, covariance, target.sd, target.output == "softplus").scaled_to(frame)

    def scaled_to(self, training: pd.DataFrame) -> Self:
        if not self.is_numeric:
            return self
        values = replace(self, centre=0.0, scale=1.0).labels(training)
        if np.isnan(values).all():
            raise DataError("Every label fell among the withheld rows. Withhold fewer.", column=self.name)
        centre = 0.0 if self.softplus else float(np.nanmean(values))
        return replace(self, centre=centre, scale=float(np.nanstd(values)) or 1.0)

    @classmethod
    def from_json(cls, state: dict[str, Any]) -> Self:
        return replace(cls(**state), column=Column.from_json(state["column"]))

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def is_numeric(self) -> bool:
        return not self.column.has_levels

    def labels(self, frame: pd.DataFrame) -> Floats:
        """NaN where the cell is empty."""
        values = self.column.values(frame)
        if self.distribution == "lognormal":
            if (values <= 0).any():
                first = int((values <= 0).argmax())
                raise DataError(
                    f"{values[first]:g} is not above 0, as a lognormal target must be. "
                    "Empty the cell, or make the target normal.",
                    row_at(frame, first),
                    self.name,
                )
            values = np.log(values)
        return (values - self.centre) / self.scale

    def cells(self, labels: Floats) -> Cells:
        values = self.centre + self.scale * np.asarray(labels, np.float64)
        return self.column.cells(np.exp(values) if self.distribution == "lognormal" else values)

    def log_jacobian(self, labels: Floats) -> Floats:
        log_value = self.centre + self.scale * labels if self.distribution == "lognormal" else 0 * labels
        return np.nan_to_num(-math.log(self.scale) - log_value)

    def numeric_prediction(self, mean: Floats, sd: Floats, interval: float) -> dict[str, Any]:
        reach = ndtri((1 + interval) / 2) * sd
        return {
            self.name: self.cells(mean),
            f"{self.name}_lower": self.cells(mean - reach),
            f"{self.name}_upper": self.cells(mean + reach),
        }

    def class_prediction(self, probabilities: Floats) -> dict[str, Any]:
        likeliest = np.where(np.isnan(probabilities[:, 0]), np.nan, probabilities.argmax(axis=1))
        names = (f"{self.name}_prob_{label}" for label in self.column.labels)
        return {self.name: self.cells(likeliest), **dict(zip(names, probabilities.T, strict=True))}


def learn_targets(spec: SupervisedSpec, frame: pd.DataFrame) -> list[TargetCoding]:
    names = target_columns(spec, frame)
    targets = [
        TargetCoding.learn(frame, name, Target(distribution=target) if isinstance(target, str) else target)
        for name, target in zip(names, spec.targets.values(), strict=True)
    ]
    if (correlated := sum(target.covariance == "full" for target in targets)) > MOST_CORRELATED:
        raise InputError(
            f"{correlated} targets have a full covariance, and the limit is {MOST_CORRELATED}. Make some diagonal."
        )
    return targets


def target_columns(spec: SupervisedSpec, frame: pd.DataFrame) -> list[str]:
    names = [require_column(frame, name, "`targets` names it") for name in spec.targets]
    if len(set(names)) < len(names):
        raise InputError(f"`targets` names the column {max(names, key=names.count)} twice. Remove one.")
    return names


def label_matrix(targets: list[TargetCoding], frame: pd.DataFrame) -> Floats:
    return np.column_stack([target.labels(frame) for target in targets])


def log_jacobians(targets: list[TargetCoding], labels: Floats) -> Floats:
    """What turns the log density of each row's labels into that of its cells."""
    return np.sum([target.log_jacobian(own) for target, own in zip(targets, labels.T, strict=True)], axis=0)
