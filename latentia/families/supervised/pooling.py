"""One answer for a subject that has several rows, such as the pictures of one patient."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from latentia.errors import DataError
from latentia.families.supervised.reader import Inputs
from latentia.features.results import row_table
from latentia.inference.splits import Positions
from latentia.tables.columns import require_column
from latentia.tables.frames import cells_of
from latentia.tables.rows import row_at


@dataclass(frozen=True)
class Pool:
    """Which rows share an answer. With no `column`, each row stands alone."""

    column: str | None
    subjects: Positions  # for each row, numbered in order of appearance

    @classmethod
    def of(cls, frame: pd.DataFrame, pool_by: str | None) -> Self:
        if pool_by is None:
            return cls(None, np.arange(len(frame)))
        column = require_column(frame, pool_by, "`pool_by` names it")
        subjects = pd.factorize(frame[column])[0]
        if (subjects < 0).any():
            fault = "The cell is empty, and `pool_by` needs each row's subject. Fill it, or leave the row out."
            raise DataError(fault, row_at(frame, subjects.argmin()), column)
        return cls(column, subjects)

    @cached_property
    def firsts(self) -> Positions:
        return self.subjects if self.column is None else np.unique(self.subjects, return_index=True)[1]

    def sizes(self, used: Tensor) -> Tensor:
        return torch.bincount(torch.from_numpy(self.subjects)[used], minlength=int(self.subjects.max()) + 1)

    def mean(self, values: Tensor, used: Tensor) -> Tensor:
        """Of each subject's `used` rows. NaN where it has none."""
        if self.column is None:
            return values.where(used[:, None], torch.nan)
        subjects, sizes = torch.from_numpy(self.subjects)[used], self.sizes(used)
        return values.new_zeros(len(sizes), values.shape[1]).index_add_(0, subjects, values[used]) / sizes[:, None]

    def shared(self, frame: pd.DataFrame, targets: list[str]) -> pd.DataFrame:
        """The table with each subject's label on all of its rows."""
        if self.column is None:
            return frame
        labels = frame[targets].groupby(self.subjects).transform("first")
        for name in targets:
            if (differs := (frame[name].notna() & (frame[name] != labels[name])).to_numpy()).any():
                raise DataError(
                    f"The label differs from an earlier one for the same {self.column}, and `pool_by` gives each one "
                    "answer. Correct it, or fit without `pool_by`.",
                    row_at(frame, differs.argmax()),
                    name,
                )
        return frame.assign(**{name: labels[name] for name in targets})


@dataclass(frozen=True)
class Cases:
    """A verb's rows, as the model read them."""

    data: pd.DataFrame
    inputs: Inputs
    readable: NDArray[np.bool_]
    pool: Pool
    warnings: list[str]

    @cached_property
    def answered(self) -> NDArray[np.bool_]:
        """Which subjects have a row that could be read."""
        return np.bincount(self.pool.subjects, self.readable) > 0

    def pooled(self, values: Tensor) -> Tensor:
        return self.pool.mean(values, torch.from_numpy(self.readable))

    def table(self, own: dict[str, Any], keep: list[str], replicates: int = 1) -> pd.DataFrame:
        """A subject's `row`, and the columns to `keep`, are those of its first row."""
        positions = np.tile(self.pool.firsts, replicates)
        subject = {self.pool.column: cells_of(self.data, self.pool.column).take(positions)} if self.pool.column else {}
        return row_table(self.data, subject | own, keep, positions)
