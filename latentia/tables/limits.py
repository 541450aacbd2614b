"""How large a table may be. Each format checks these before it unpacks anything."""

from latentia.errors import LimitError

MAX_ROWS = 20_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 500_000_000
MAX_BYTES = 4 * 2**30
MAX_SHEET_CELLS = 50_000_000  # a sheet is held cell by cell, empty ones included
MAX_DOSES_PER_SUBJECT = 100_000
MAX_DOSES = 50_000_000
MAX_PICTURES = 1_000_000
MAX_PICTURE_PIXELS = 80_000_000  # in one picture
MAX_PIXELS = 10_000_000_000  # in all the pictures of a column


def check_size(*, rows: int = 0, columns: int = 0, unpacked_bytes: int = 0, pictures: int = 0, pixels: int = 0) -> None:
    for size, limit, unit in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
        (unpacked_bytes, MAX_BYTES, "bytes when unpacked"),
        (pictures, MAX_PICTURES, "pictures"),
        (pixels, MAX_PIXELS, "pixels"),
    ):
        if size > limit:
            raise LimitError(
                f"The table has {size:,} {unit} or more, and the limit is {limit:,}. "
                "Split it, or leave out what the model does not use."
            )
