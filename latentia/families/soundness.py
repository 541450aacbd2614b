"""Checks of an artifact that came from outside. Each family has its own, in a module of this name.

They run before the model is built, so that no size that a file merely claims is ever allocated.
"""

import json
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray
from pydantic import BaseModel

from latentia.errors import InputError
from latentia.features.column import Column
from latentia.features.inputs import InputCoding

Arrays = Mapping[str, NDArray[Any]]
State = TypeVar("State", bound=BaseModel)
MOST_DIGITS = 17


def require(holds: Any, part: str) -> None:
    if not holds:
        raise InputError(
            f"Its parts do not agree, at `{part[:80]}`. Export the model again, and leave the file as it is."
        )


def typed(kind: type[State], state: Any) -> State:
    """Through JSON, since strict validation would otherwise want each dataclass to be built already."""
    return kind.model_validate_json(json.dumps(state), strict=True)


def within(arrays: Arrays, prefix: str) -> dict[str, NDArray[Any]]:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def require_shapes(arrays: Arrays, shapes: Mapping[str, tuple[int, ...]], dtype: DTypeLike = np.float64) -> None:
    for name, shape in shapes.items():
        require(name in arrays and arrays[name].shape == shape and arrays[name].dtype == dtype, name)
        require(np.isfinite(arrays[name]).all(), name)


def require_sound_columns(columns: list[Column]) -> None:
    require(len({column.name for column in columns}) == len(columns), "columns")
    for column in columns:
        kinds = (str,) if column.storage == "text" else (int, float)
        require(all(type(level) in kinds for level in column.levels), column.name)
        require(len(set(column.levels)) == len(column.levels) >= (column.kind == "category"), column.name)
        require(0 <= column.missing_share <= 1 and column.low <= column.high, column.name)
        require(column.step >= 0 and 0 <= column.digits <= MOST_DIGITS, column.name)


def require_sound_inputs(coding: InputCoding) -> None:
    require_sound_columns(coding.columns)
    sizes = [len(column.levels) if column.has_levels else 2 for column in coding.columns]
    require([len(moments) for moments in coding.moments] == sizes, "moments")


def require_stored(widths: list[int], arrays: Arrays) -> None:
    """Dense layers of these widths, and whatever follows them, have no more weights than the arrays hold."""
    weights = sum(fan_in * fan_out for fan_in, fan_out in zip(widths, [*widths[1:], 1], strict=True))
    is_stored = weights <= sum(array.size for array in arrays.values()) and len(widths) <= len(arrays)
    require(min(widths) >= 0 and is_stored, "architecture")
