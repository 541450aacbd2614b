"""Real and synthetic tables as matrices on one footing."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentia.arrays import Floats
from latentia.features.column import Column
from latentia.tables.pictures import decode_pictures, picture_shapes

PICTURE_TRAITS = ("brightness", "contrast", "sharpness")
PICTURE_SIDE, THUMBNAIL_SIDE = 64, 16
PICTURES_AT_ONCE = 1_024


@dataclass(frozen=True)
class Values:
    """A column of `cells` for each name, with NaN for an empty cell. A picture gives three traits, and a thumbnail."""

    names: list[str]
    has_levels: list[bool]
    cells: Floats
    pixels: NDArray[np.float32]

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, rows: slice | NDArray[np.intp]) -> Self:
        return replace(self, cells=self.cells[rows], pixels=self.pixels[rows])

    def sample(self, most: int, rng: np.random.Generator) -> Self:
        return self.take(rng.choice(len(self), min(most, len(self)), replace=False))


def comparable(columns: list[Column], frames: list[pd.DataFrame]) -> list[Values]:
    """Levels are numbered from the commonest in the first frame. Those that it lacks share the last number."""
    names: list[str] = []
    has_levels: list[bool] = []
    cells: list[list[Floats]] = [[] for _ in frames]
    pixels = [[np.empty((len(frame), 0), np.float32)] for frame in frames]
    for column in columns:
        if column.kind == "picture":
            names += [f"{column.name} {trait}" for trait in PICTURE_TRAITS]
            has_levels += [False] * len(PICTURE_TRAITS)
            shape = _shared_shape([frame[column.name] for frame in frames])
            for frame, own_cells, own_pixels in zip(frames, cells, pixels, strict=True):
                traits, thumbnails = _picture_features(frame[column.name], *shape)
                own_cells.extend(traits.T)
                own_pixels.append(thumbnails)
            continue
        names.append(column.name)
        has_levels.append(column.has_levels)
        values = _ranked_levels(column, frames) if column.has_levels else [column.values(frame) for frame in frames]
        for own_cells, own_values in zip(cells, values, strict=True):
            own_cells.append(own_values)
    return [Values(names, has_levels, np.column_stack(c), np.hstack(p)) for c, p in zip(cells, pixels, strict=True)]


def _ranked_levels(column: Column, frames: list[pd.DataFrame]) -> list[Floats]:
    unseen, empty = len(column.levels), len(column.levels) + 1
    codes = [
        np.where(frame[column.name].isna(), empty, np.nan_to_num(column.values(frame, []), nan=unseen)).astype(np.intp)
        for frame in frames
    ]
    counts = np.bincount(codes[0], minlength=unseen)[:unseen]
    ranks = np.append(np.argsort(np.argsort(-counts, kind="stable")), [unseen, np.nan]).astype(np.float64)
    return [ranks[own] for own in codes]


def _shared_shape(columns: list[pd.Series]) -> tuple[int, int]:
    """Channels and side. No larger than any table's pictures, since enlarging some would blur them alone."""
    shapes = [picture_shapes(cells.dropna().iloc[:200]) for cells in columns if cells.notna().any()]
    side = min(PICTURE_SIDE, *(int(np.median(own[:, 1:].min(axis=1))) for own in shapes))
    return int(shapes[0][:, 0].max()), max(side, 2)


def _picture_features(cells: pd.Series, channels: int, side: int) -> tuple[Floats, NDArray[np.float32]]:
    edges = np.unique(np.arange(THUMBNAIL_SIDE) * side // THUMBNAIL_SIDE)
    widths = np.diff(edges, append=side)
    traits, thumbnails = [], []
    for start in range(0, len(cells), PICTURES_AT_ONCE):
        chosen = cells.iloc[start : start + PICTURES_AT_ONCE]
        pixels = decode_pictures(chosen, channels=channels, height=side, width=side)
        sharpness = sum(np.abs(np.diff(pixels, axis=axis)).mean(axis=(1, 2, 3)) for axis in (2, 3))
        traits.append(np.column_stack([pixels.mean(axis=(1, 2, 3)), pixels.std(axis=(1, 2, 3)), sharpness]))
        sums = np.add.reduceat(np.add.reduceat(pixels, edges, axis=2), edges, axis=3)
        thumbnails.append((sums / np.outer(widths, widths)).reshape(len(pixels), -1).astype(np.float32))
    return np.concatenate(traits, dtype=np.float64), np.concatenate(thumbnails)
