"""Text with commas, semicolons, tabs, pipes or runs of spaces between its cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from operator import length_hint

import pyarrow as pa
import pyarrow.csv

from latentia.errors import DataError
from latentia.tables.cells import MISSING, TEXT, RawTable
from latentia.tables.layout import HEAD_ROWS, NUMBER, clear_grid, find_header
from latentia.tables.limits import check_size
from latentia.tables.notes import counted, listed_rows, quoted
from latentia.tables.picture_intake import DATA_URL

DELIMITERS = "\t;|,"  # the comma loses a tie, since it is also a decimal mark
LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
BATCH_ROWS = 50_000
TELLING_RECORDS = 40
csv.field_size_limit(2**31 - 1)  # a cell may hold a picture


def read_delimited(text: str) -> RawTable:
    lines = [line[0] for line in islice(LINE.finditer(text), HEAD_ROWS)]
    # A picture's URL has a semicolon and a comma of its own.
    delimiter = _find_delimiter([DATA_URL.sub("picture", line) for line in lines])
    notes: list[str] = []
    head, line_ends = _head(lines, delimiter)
    header = find_header(head, notes)
    names = head[header]
    if delimiter == " " and names[0] in ("#", "@"):
        names = names[1:]
    body = text[sum(map(len, lines[: line_ends[header]])) :].rstrip("\r\n")
    breaks = body.count("\n") + (body.count("\r") - body.count("\r\n") if "\r" in body else 0)
    check_size(rows=breaks, columns=len(names), absent_cells=breaks * len(names) - len(body))
    columns = _read_regular(body, delimiter, len(names), breaks) or _read_irregular(body, delimiter, names, notes)
    raw = RawTable(names, columns, notes, has_semicolons=delimiter == ";")
    clear_grid(raw)
    return raw


def _split(lines: Iterable[str], delimiter: str, *, strict: bool = False) -> Iterator[list[str]]:
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    try:
        yield from csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    except csv.Error:
        if strict:
            raise


def _head(lines: list[str], delimiter: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and how many lines are used up by the end of each."""
    remaining = iter(lines)
    rows, line_ends = [], []
    for row in _split(remaining, delimiter):
        rows.append(row)
        line_ends.append(len(lines) - length_hint(remaining))
    return rows, line_ends


def _last_records(lines: list[str]) -> list[str]:
    """Their lines, without comments. A line that continues a quoted cell is neither a comment nor a place to cut."""
    records: list[list[str]] = []
    is_quoted = False
    for at, line in enumerate(lines, 1):
        if is_quoted:
            records[-1].append(line)
        elif line.startswith("#") and at < len(lines):
            continue
        else:
            records.append([line])
        is_quoted ^= line.count('"') % 2 == 1
    return [line for record in records[-TELLING_RECORDS:] for line in record]


def _find_delimiter(head: list[str]) -> str:
    """The one that cuts the largest share of its rows into the same number of cells."""
    lines = _last_records([line for line in head if line.strip()])

    def agreement(delimiter: str) -> float:
        if not any(delimiter in line for line in lines):
            return 0
        widths = Counter(map(len, _split(lines, delimiter)))
        return max((count / widths.total() for width, count in widths.items() if width > 1), default=0)

    best = max(DELIMITERS, key=agreement)
    if agreement(best) == 1 or agreement(" ") <= agreement(best):
        return best if agreement(best) else "\t"
    cells = [cell for row in _split(lines[len(lines) // 2 :], " ") for cell in row]
    values = sum(
        cell in MISSING or bool(NUMBER.fullmatch(cell) and cell[-1] != "," and cell.count(",") < 2) for cell in cells
    )
    is_spaced = 2 * values >= len(cells) or (agreement(" ") == 1 and not agreement(best))
    return " " if is_spaced else best


def _read_regular(body: str, delimiter: str, width: int, breaks: int) -> list[pa.Array] | None:
    """The fast way, for files whose rows all have the header's width and take one line each."""
    has_quotes = '"' in body
    if delimiter == " " or (has_quotes and (f'{delimiter} "' in body or body.count('"') % 2)):
        return None
    names = [str(position) for position in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body.encode() + b"\n"),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=len(body) > 2**22),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=has_quotes, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    # Arrow lets a stray quote swallow the lines after it; the strict reader tells that from a line break in a cell.
    spans_lines = has_quotes and table.num_rows <= breaks
    return None if spans_lines else [column.combine_chunks() for column in table.columns]


def _read_irregular(body: str, delimiter: str, names: list[str], notes: list[str]) -> list[pa.Array]:
    width = len(names)
    named_width = max(position for position, name in enumerate(names, 1) if name.strip())
    has_comment_column = names[0].strip("#@ ").upper() == "C"
    batches: list[list[pa.Array]] = [[pa.array([], TEXT)] for _ in names]
    short_rows: dict[int, list[str]] = {}
    last_cells: set[str] = set()
    row = 0
    rows = _split(io.StringIO(body, newline=""), delimiter, strict=True)
    try:
        while True:
            batch = []
            for cells in islice(rows, BATCH_ROWS):
                is_data = any(map(str.strip, cells)) and not _is_comment_line(cells, width)
                row += is_data
                if not is_data or (has_comment_column and cells[0].startswith(("C", "c"))):
                    cells = [" ".join(cells)] if len(cells) != width else cells
                elif len(cells) > width and any(map(str.strip, cells[width:])):
                    raise _wrong_width(cells, width, row, delimiter)
                elif len(cells) < named_width:
                    short_rows[row] = cells
                else:
                    last_cells.add(cells[named_width - 1].strip())
                batch.append(cells if len(cells) == width else (cells + [""] * width)[:width])
            if not batch:
                break
            for parts, column in zip(batches, zip(*batch, strict=True), strict=True):
                parts.append(pa.array(column, TEXT))
    except csv.Error as error:
        raise DataError(
            f'A quoted cell is not closed where it should be ({error}). Close it, and write a quote inside it as "".',
            row + 1,
        ) from error
    if short_rows:
        if delimiter == " " or not _omits_empty_ends(short_rows, last_cells, row):
            first = min(short_rows)
            raise _wrong_width(short_rows[first], named_width, first, delimiter)
        notes.append(f"The last cells are absent, and read as missing, in {listed_rows(list(short_rows))}.")
    return [pa.concat_arrays(parts) for parts in batches]


def _omits_empty_ends(short_rows: dict[int, list[str]], last_cells: set[str], row_count: int) -> bool:
    """Whether short rows are a habit of the whole file. If not, any cell may be lost, and a DV become an AMT."""
    writes_missing_ends = not last_cells.isdisjoint(["", *MISSING])
    is_stray = list(short_rows) == [row_count] or len(short_rows) < row_count / 50
    looks_shifted = all(cells[-1].strip() in last_cells for cells in short_rows.values())
    return not (writes_missing_ends or is_stray or looks_shifted)


def _is_comment_line(cells: list[str], width: int) -> bool:
    return cells[0].startswith("#") and (len(cells) != width or cells[0].split()[0] == "#")


def _wrong_width(cells: list[str], width: int, row: int, delimiter: str) -> DataError:
    remedy = (
        "Put quotes around a cell that holds the separator, and check for decimal commas."
        if len(cells) > width
        else "Give the row a cell for each column, with . for a missing value."
    )
    found = f"{quoted(delimiter.join(cells))} has {counted(len(cells), 'cell')}"
    return DataError(f"{found}, but the header has {width}. {remedy}", row)
