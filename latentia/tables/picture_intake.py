"""Pictures as they arrive, in files, in binary cells or as data: URLs, to checked PNG or JPEG bytes."""

import base64
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from PIL import ImageOps

from latentia.arrays import Ints
from latentia.errors import DataError
from latentia.tables import scans
from latentia.tables.cells import TEXT, RawTable, tidy
from latentia.tables.limits import check_size
from latentia.tables.pictures import GREY_MODES, filled_cells, on_white, opened, png

BINARY = pa.large_binary()
DATA_URL = re.compile(r"data:image/[\w.+-]+;base64,([A-Za-z0-9+/=]*)")
SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*")


def holds_picture_files(cells: pa.ChunkedArray) -> bool:
    if cells.type not in (pa.binary(), BINARY) or cells.null_count == len(cells):
        return False
    return cells.drop_null()[0].as_py().startswith(SIGNATURES)


def take_in_picture_columns(raw: RawTable, rows: Ints) -> None:
    for position, (name, cells) in enumerate(zip(raw.names, raw.columns, strict=True)):
        if cells.type == BINARY:
            contents = cells.to_pylist()
        elif cells.type == TEXT and pc.starts_with(cells, "data:image/").true_count:
            contents = [_url_content(url, row, name) for url, row in zip(tidy(cells).to_pylist(), rows, strict=True)]
        else:
            continue
        taken = take_in(pd.Series(contents, rows, object, name), raw.notes)
        raw.columns[position] = pa.array(taken, BINARY, from_pandas=True)


def _url_content(url: str | None, row: int, column: str) -> bytes | None:
    if url is None:
        return None
    if (found := DATA_URL.fullmatch(url)) is None or not re.fullmatch(r"[^=]*={0,2}", found[1]) or len(found[1]) % 4:
        raise DataError("This is not a picture, as other cells are. Write data:image/png;base64,...", int(row), column)
    return base64.b64decode(found[1])


def take_in(cells: pd.Series, notes: list[str], file_names: Sequence[str] | None = None) -> pd.Series:
    """Each picture is decoded here, so that a damaged one is refused by the upload and not by a fit."""
    column = str(cells.name)
    files = [
        (position, (content, row, column, file_names[position] if file_names else "The picture"))
        for position, row, content in filled_cells(cells)
    ]
    pixels = 0
    for _, file in files:
        with opened(*file) as image:
            pixels += image.width * image.height
            check_size(pixels=pixels)
            # A phone's JPEG may hold a second, smaller view of one scene.
            if image.format != "MPO" and getattr(image, "is_animated", False):
                raise DataError(f"{file[3]} has several frames. Save each as a picture of its own.", file[1], column)
    contents = cells.to_numpy(copy=True)
    extremes = {}
    for position, file in files:
        with opened(*file) as image:
            image.draft(None, (1, 1))
            image.load()
            if image.mode in scans.DEEP_MODES or scans.stated_window(image):
                extremes[position] = scans.stated_window(image) or scans.extremes_of(np.asarray(image))
            elif image.format not in ("PNG", "JPEG", "MPO"):
                upright = on_white(ImageOps.exif_transpose(image))
                contents[position] = png(np.asarray(upright.convert("L" if image.mode in GREY_MODES else "RGB")))
    if extremes:
        window = scans.window_for(extremes.values())
        notes.append(scans.window_note(column, window))
        for position, file in files:
            if position in extremes:
                with opened(*file) as image:
                    if scans.stated_window(image) != window:
                        contents[position] = scans.scan_png(scans.scan_values(image), window)
    return pd.Series(contents, cells.index, object, column)
