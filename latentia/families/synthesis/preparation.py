"""From a spec and a table to what a fit trains on."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import torch

from latentia.errors import DataError, InputError, LimitError
from latentia.families.base import Holdout
from latentia.families.specs.generative import SynthesisSpec
from latentia.families.synthesis.cases import Cases
from latentia.families.synthesis.pictures import PictureCoding, common_shape
from latentia.families.synthesis.table import TableCoding, table_width
from latentia.features.column import Column
from latentia.features.inputs import InputCoding, coded_width
from latentia.features.selection import choose_columns, require_rows, require_variation
from latentia.inference.splits import Split, split_rows
from latentia.networks.layers import require_modest_size
from latentia.runtime import Runtime
from latentia.tables.columns import require_column
from latentia.tables.notes import counted

LEAST_ROWS = 20
LEAST_TRAINING_ROWS = 10
MOST_FEATURES = 2_000
MOST_CELLS = 200_000_000

Coding = TableCoding | PictureCoding


@dataclass(frozen=True)
class Plan:
    """The columns and rows of a fit. Making one is quick, and finds every fault in the request."""

    modelled: list[Column]
    given: list[Column]
    split: Split
    warnings: list[str]

    @classmethod
    def of(cls, spec: SynthesisSpec, data: pd.DataFrame, holdout: Holdout | None, seed: int) -> Self:
        require_rows(data, LEAST_ROWS, "a network")
        # Types, levels and ranges come from every row, or a level seen only in withheld rows could never be drawn.
        given, modelled, warnings = _roles(spec, data)
        if modelled[0].kind == "picture":
            name = modelled[0].name
            if lacking := int(data[name].isna().sum()):
                warnings.append(f"Left out: {counted(lacking, 'row')} with no picture.")
            require_rows(data := data[data[name].notna()], LEAST_ROWS, "a network")
            width = math.prod(common_shape(data[name], spec.picture_size))
            remedy = "Use fewer rows, or a smaller `picture_size`."
        else:
            width, remedy = table_width(modelled), "Use fewer rows or `columns`."
            _check_table(spec, width + coded_width(given))
        require_modest_data(len(data), width, remedy)
        ends = min(width, MOST_FEATURES)
        require_modest_size([ends, *(spec.hidden or []), ends])
        names = [column.name for column in given + modelled]
        split = split_rows(data, holdout, names, seed, fraction=0.1 if len(data) > 1000 else 0.15)
        require_rows(split.training, LEAST_TRAINING_ROWS, "the part left after validation")
        return cls(modelled, given, _with_checked_validation(split, given + modelled), warnings)


def require_modest_data(rows: int, width: int, remedy: str) -> None:
    if rows * width > MOST_CELLS:
        raise LimitError(f"{rows:,} rows of {width:,} features pass the limit of {MOST_CELLS:,} cells. {remedy}")


def _roles(spec: SynthesisSpec, data: pd.DataFrame) -> tuple[list[Column], list[Column], list[str]]:
    given, warnings = choose_columns(data, spec.condition_on, field="condition_on")
    names = [column.name for column in given]
    modelled, more = choose_columns(data, spec.columns, besides=names)
    modelled = [column for column in modelled if column.name not in names]
    if picture := next((column for column in given if column.kind == "picture"), None):
        raise DataError("`condition_on` cannot name pictures. Condition on their embedding.", column=picture.name)
    require_variation(modelled)
    pictures = [column for column in modelled if column.kind == "picture"]
    if others := [column.name for column in modelled if pictures and column != pictures[0]]:
        fact = f"A model of the pictures in {pictures[0].name} makes no other column, such as {others[0]}."
        if spec.columns:
            raise InputError(f"{fact} Move those from `columns` to `condition_on`, or leave them out.")
        more = [f"{fact} `condition_on` can name those that the pictures depend on."]
    given, modelled = ([column.with_rounding(data) for column in own] for own in (given, modelled))
    return given, pictures[:1] or modelled, warnings + more


def _check_table(spec: SynthesisSpec, features: int) -> None:
    if features > MOST_FEATURES:
        raise LimitError(
            f"The table has {features:,} numeric columns and levels, and the limit is {MOST_FEATURES:,}. "
            "Name fewer `columns`, or group rare levels."
        )
    if spec.picture_size:
        raise InputError("`picture_size` does not apply, since no column of pictures is modelled. Remove it.")
    if isinstance(spec.augment, list) and set(spec.augment) - {"noise"}:
        raise InputError('The only `augment` for a table is ["noise"]. Remove the others.')


def _with_checked_validation(split: Split, columns: list[Column]) -> Split:
    validation = split.validation
    for column in columns:
        name = require_column(validation, column.name, "the validation data need every column of the model")
        if column.kind == "picture":
            validation = validation[validation[name].notna()]
        else:
            column.values(validation, [])
    require_rows(validation, 1, "validation")
    return Split(split.training, validation, split.by)


@dataclass(frozen=True)
class Material:
    coding: Coding
    conditions: InputCoding
    training: Cases
    validation: Cases

    @classmethod
    def of(cls, spec: SynthesisSpec, plan: Plan, seed: int, runtime: Runtime) -> Self:
        rng = np.random.default_rng(seed)
        frames = plan.split.training, plan.split.validation
        conditions = InputCoding.learn(frames[0], plan.given)
        matrices = [conditions.matrix(frame, plan.warnings) for frame in frames]
        coding: Coding
        if plan.modelled[0].kind == "picture":
            coding = PictureCoding.learn(plan.modelled[0], frames[0], spec.picture_size)
        else:
            coding = TableCoding.learn(varying(plan.modelled), frames[0], matrices[0], rng, runtime)
        training, validation = (
            coding.read(frame, matrix, plan.warnings, rng).to(torch.device(runtime.device))
            for frame, matrix in zip(frames, matrices, strict=True)
        )
        return cls(coding, conditions, training, validation)

    def epochs_for(self, steps: int, batch_size: int, least: int, most: int) -> int:
        return min(max(round(steps / math.ceil(len(self.training) / batch_size)), least), most)


def varying(columns: list[Column]) -> list[Column]:
    return [column for column in columns if column.kind != "constant"]
