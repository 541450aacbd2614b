"""Pictures with more than 8 bits to a value. Each is stored as a PNG that names the values of its black and white."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image, ImageOps

from latentia.tables.columns import find_column
from latentia.tables.pictures import filled_cells, is_picture_column, opened, png

Window = tuple[float, float]
WINDOW_KEY = "latentia-window"
DEEP_MODES = ("I", "I;16", "I;16B", "I;16L", "F")


def window_for(extremes: Iterable[Window]) -> Window:
    """One window for a whole column, so that a brighter scan stays brighter. The two usual scales are kept."""
    lows, highs = zip(*extremes, strict=True)
    low, high = min(0.0, *lows), max(0.0, *highs)
    return (0.0, 1.0 if high <= 1 else 255.0) if low == 0 and high <= 255 else (low, high)


def extremes_of(values: NDArray[Any]) -> Window:
    is_finite = np.isfinite(values)
    return float(values.min(where=is_finite, initial=0)), float(values.max(where=is_finite, initial=0))


def stated_window(image: Image.Image) -> Window | None:
    if WINDOW_KEY not in image.info:
        return None
    low, high = map(float, image.info[WINDOW_KEY].split())
    if not 0 < high - low < np.inf:
        raise ValueError("The window is empty.")
    return low, high


def scan_values(image: Image.Image) -> NDArray[Any]:
    """Upright, and in the units in which the scan first came."""
    levels = np.asarray(ImageOps.exif_transpose(image))
    if (window := stated_window(image)) is None:
        return levels
    return window[0] + levels / np.iinfo(levels.dtype).max * (window[1] - window[0])


def scan_png(values: NDArray[Any], window: Window) -> bytes:
    low, high = window
    # Pillow has no 16-bit colour.
    depth = np.uint16 if values.shape[2:] in ((), (1,)) else np.uint8
    shares = np.nan_to_num((values.astype(np.float64) - low) / (high - low)).clip(0, 1)
    return png(np.rint(shares * np.iinfo(depth).max).astype(depth), {WINDOW_KEY: f"{low!r} {high!r}"})


def window_note(column: str, window: Window) -> str:
    return f"Column {column}: a pixel of {window[0]:g}, or one that is NaN, is black, and {window[1]:g} is white."


def windows_of(frame: pd.DataFrame) -> dict[str, Window]:
    """The window of each column that holds scans."""
    windows = {}
    for name, cells in frame.items():
        if is_picture_column(cells):
            for _, row, content in filled_cells(cells):
                with opened(content, row, str(name)) as image:
                    if window := stated_window(image):
                        windows[str(name)] = window
                        break
    return windows


def in_windows(frame: pd.DataFrame, windows: dict[str, Window]) -> pd.DataFrame:
    """With its scans on the scale of other data, so that a model sees one pixel value as one shade."""
    for name, (low, high) in windows.items():
        if (column := find_column(frame, name)) is None or not is_picture_column(frame[column]):
            continue
        contents = frame[column].to_numpy(copy=True)
        for position, row, content in filled_cells(frame[column]):
            with opened(content, row, column) as image:
                if stated_window(image) not in (None, (low, high)):
                    contents[position] = scan_png(scan_values(image), (low, high))
        frame = frame.copy(deep=False)
        frame[column] = contents
    return frame
