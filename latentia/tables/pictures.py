"""A column of pictures: the bytes of a PNG or JPEG file in each cell, and None where one is missing."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, PngImagePlugin

from latentia.arrays import Ints
from latentia.errors import DataError, LimitError
from latentia.tables.limits import MAX_PICTURE_PIXELS

FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM")
GREY_MODES = ("1", "L", "LA", "I", "I;16", "I;16B", "I;16L", "F")
SIDEWAYS = (5, 6, 7, 8)  # the EXIF orientations that swap height and width


def is_picture_column(cells: pd.Series) -> bool:
    return cells.dtype == object and isinstance(next(iter(cells.dropna()), None), bytes)


def picture_shapes(cells: pd.Series) -> Ints:
    """Channels (1 or 3), height and width of each picture, from its header. Zeros where it is missing."""
    shapes = np.zeros((len(cells), 3), np.int64)
    for position, row, content in filled_cells(cells):
        with opened(content, row, str(cells.name)) as image:
            # Asked of a PNG that has none, `getexif` would decode it.
            is_sideways = "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation) in SIDEWAYS
            width, height = image.size[::-1] if is_sideways else image.size
            shapes[position] = 1 if image.mode in GREY_MODES else 3, height, width
    return shapes


def decode_pictures(cells: pd.Series, *, channels: int, height: int, width: int) -> NDArray[np.float32]:
    """Upright pixels [picture, channel, y, x] from 0 to 1, resized to one shape. NaN where a picture is missing."""
    pixels = np.full((len(cells), channels, height, width), np.nan, np.float32)
    for position, row, content in filled_cells(cells):
        with opened(content, row, str(cells.name)) as image:
            image.draft(None, (2 * max(height, width),) * 2)  # a large JPEG is decoded at a fraction of its size
            ImageOps.exif_transpose(image, in_place=True)
            if image.mode == "I;16":
                plain, white = image.convert("F"), 2**16 - 1
            else:
                plain, white = on_white(image).convert("L" if channels == 1 else "RGB"), 2**8 - 1
            resized = np.asarray(plain.resize((width, height), Image.Resampling.BILINEAR), np.float32)
            pixels[position] = np.atleast_3d(resized).transpose(2, 0, 1) / white
    return pixels


def encode_pictures(pixels: NDArray[np.floating[Any]]) -> pd.Series:
    """Pixels [picture, channel, y, x] from 0 to 1 as 8-bit PNG files. A picture with a NaN is missing."""
    cells = [
        None if np.isnan(picture).any() else png(np.rint(picture.clip(0, 1) * 255).astype(np.uint8))
        for picture in pixels.transpose(0, 2, 3, 1)
    ]
    return pd.Series(cells, dtype=object)


def png(levels: NDArray[Any], text: dict[str, str] | None = None) -> bytes:
    """From 8-bit or 16-bit levels, [y, x] or [y, x, channel]."""
    chunks = PngImagePlugin.PngInfo()
    for key, value in (text or {}).items():
        chunks.add_text(key, value)
    file = io.BytesIO()
    image = Image.fromarray(levels[..., 0] if levels.shape[2:] == (1,) else levels)
    image.save(file, "PNG", pnginfo=chunks, compress_level=3)
    return file.getvalue()


def on_white(image: Image.Image) -> Image.Image:
    """As a viewer shows it. Dropping the alpha channel would leave a black drawing on black."""
    if not image.has_transparency_data:
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))


def filled_cells(cells: pd.Series) -> Iterator[tuple[int, int, bytes]]:
    """The position, row number and content of each picture."""
    contents, rows = cells.to_numpy(), cells.index.to_numpy()
    for position in np.flatnonzero(cells.notna()):
        if not isinstance(contents[position], bytes):
            raise DataError(
                "This is not a picture. Upload pictures in a ZIP or an .npz, or write them as data: URLs.",
                int(rows[position]),
                str(cells.name),
            )
        yield int(position), int(rows[position]), contents[position]


@contextmanager
def opened(content: bytes, row: int, column: str, name: str = "The picture") -> Iterator[Image.Image]:
    too_large = (
        f"{name} in row {row} of column {column} has more than the limit of {MAX_PICTURE_PIXELS:,} pixels. "
        "Scale it down."
    )
    try:
        with Image.open(io.BytesIO(content), formats=FORMATS) as image:
            if image.width * image.height > MAX_PICTURE_PIXELS:
                raise LimitError(too_large)
            yield image
    except Image.DecompressionBombError:
        raise LimitError(too_large) from None
    except (OSError, SyntaxError, ValueError, TypeError, LookupError, ArithmeticError, EOFError, struct.error) as error:
        remedy = "Replace it with a PNG, JPEG, TIFF, BMP, GIF or WebP file, or leave it out."
        raise DataError(f"{name} is damaged, or in a format that cannot be read. {remedy}", row, column) from error
