"""How large a table may be. Each format checks these before it unpacks anything."""

from zipfile import ZipFile, ZipInfo

from latentia.errors import LimitError
from latentia.isolation import run_capped
from latentia.tables import trial

MAX_ROWS = 20_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 500_000_000
MAX_ABSENT_CELLS = 50_000_000  # they take memory, but no room in the file
MAX_BYTES = 4 * 2**30
MAX_UNPACKING_SECONDS = 300
MAX_SHEET_CELLS = 50_000_000  # a sheet is held cell by cell, empty ones included
MAX_DOSES_PER_SUBJECT = 100_000
MAX_DOSES = 50_000_000
MAX_PATH_CHARACTERS = 1_000
MAX_PICTURES = 1_000_000
MAX_PICTURE_PIXELS = 80_000_000  # in one picture
MAX_PIXELS = 10_000_000_000  # in all the pictures of a column


def check_size(
    *,
    rows: int = 0,
    columns: int = 0,
    unpacked_bytes: int = 0,
    pictures: int = 0,
    pixels: int = 0,
    absent_cells: int = 0,
) -> None:
    for size, limit, unit in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
        (absent_cells, MAX_ABSENT_CELLS, "cells that its rows leave out"),
        (unpacked_bytes, MAX_BYTES, "bytes when unpacked"),
        (pictures, MAX_PICTURES, "pictures"),
        (pixels, MAX_PIXELS, "pixels"),
    ):
        if size > limit:
            raise LimitError(
                f"The table has {size:,} {unit} or more, and the limit is {limit:,}. "
                "Split it, or leave out what the model does not use."
            )


def read_member(archive: ZipFile, member: ZipInfo) -> bytes:
    """`ZipFile.read` unpacks up to a gigabyte before it looks at the size that the member states."""
    with archive.open(member) as file:
        return file.read(member.file_size)


def check_unpacking(content: bytes, format: str) -> None:
    """For formats whose readers trust the sizes that a file states, or whose size shows only as they are read."""
    if run_capped(trial.__file__, content, format, seconds=MAX_UNPACKING_SECONDS, memory=MAX_BYTES) is None:
        raise LimitError(
            f"The file is damaged, or does not unpack within the limit of {MAX_BYTES:,} bytes and "
            f"{MAX_UNPACKING_SECONDS} s. Save it again, or split it."
        )
