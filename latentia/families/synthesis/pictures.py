"""A column of pictures as pixels of one shape, centred and scaled."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentia.families.synthesis.cases import Cases
from latentia.families.synthesis.copula import Mask, Matrix
from latentia.features.column import Column
from latentia.networks.layers import PictureShape
from latentia.tables.pictures import decode_pictures, encode_pictures, picture_shapes

USUAL_SIDE = 64
LEAST_SD = 0.01


def common_shape(cells: pd.Series, longer_side: int | None) -> PictureShape:
    """The median picture's, scaled to `longer_side`, or else down to the usual side. In colour if any picture is."""
    shapes = picture_shapes(cells.dropna())
    sides = np.median(shapes[:, 1:], axis=0)
    height, width = np.rint(sides * (longer_side or min(sides.max(), USUAL_SIDE)) / sides.max()).clip(2)
    return int(shapes[:, 0].max()), int(height), int(width)


@dataclass(frozen=True)
class PictureCoding:
    column: Column
    shape: PictureShape
    mean: float = 0.0
    sd: float = 1.0

    @classmethod
    def learn(cls, column: Column, frame: pd.DataFrame, longer_side: int | None) -> Self:
        shape = common_shape(frame[column.name], longer_side)
        pixels = cls(column, shape)._pixels(frame.iloc[:: math.ceil(len(frame) / 1000)])
        return cls(column, shape, float(pixels.mean()), max(float(pixels.std()), LEAST_SD))

    @classmethod
    def from_arrays(cls, column: Column, arrays: Mapping[str, NDArray[Any]]) -> Self:
        return cls(column, tuple(arrays["shape"].tolist()), *arrays["scaling"].tolist())

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {"shape": np.array(self.shape), "scaling": np.array([self.mean, self.sd])}

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    def read(
        self,
        frame: pd.DataFrame,
        conditions: Matrix,
        warnings: list[str] | None = None,
        rng: np.random.Generator | None = None,
    ) -> Cases:
        features = np.nan_to_num((self._pixels(frame) - self.mean) / self.sd, copy=False)
        log_unit = np.full(len(frame), self.width * math.log(self.sd))
        return Cases.of(conditions, features, np.empty((len(frame), 0, 2)), log_unit)

    def is_blank(self, frame: pd.DataFrame) -> Mask:
        return picture_shapes(self._cells(frame))[:, 0] == 0

    def values(self, features: Matrix) -> dict[str, NDArray[Any]]:
        return {self.column.name: np.array(encode_pictures(features * self.sd + self.mean), object)}

    def _cells(self, frame: pd.DataFrame) -> pd.Series:
        return frame[self.column.found_in(frame)]

    def _pixels(self, frame: pd.DataFrame) -> NDArray[np.float32]:
        channels, height, width = self.shape
        return decode_pictures(self._cells(frame), channels=channels, height=height, width=width)
