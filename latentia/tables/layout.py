"""Finds the table among what surrounds it: titles, units, comments, totals, and empty rows and columns."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from latentia.arrays import Flags, Ints
from latentia.errors import DataError
from latentia.tables.cells import MISSING, TEXT, RawTable, flags, matches, spell, tidy
from latentia.tables.notes import counted, listed_rows, quoted
from latentia.tables.numerals import PLAIN_NUMBER

HEAD_ROWS = 200  # the header is looked for among these
NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
UNIT = re.compile(
    r"[(\[].*[)\]]|(?!#?n/a$)[^\d/]+/[^/]+(/.+)?|1/\w+|-+|%|°?[CF]|units?|[kmunµμpcd]?(g|l|m|mol|iu)|m2|m²|mmHg"
    r"|h|hrs?|hours?|min|minutes?|s|sec|d|days?|weeks?|months?|y|yrs?|years?",
    re.IGNORECASE,
)
TOTAL = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)


def find_header(head: Sequence[Sequence[str]], notes: list[str]) -> int:
    """The position of the row of column names among the first rows."""
    filled = {at: cells for at, row in enumerate(head) if (cells := [cell.strip() for cell in row if cell.strip()])}
    if not filled:
        raise DataError("The file is empty. Send a table with a header row and at least one row of data.")
    header = next((at for at, cells in filled.items() if _names_event_columns(cells)), None)
    if header is None:
        header = _likeliest_header(filled)
    if NUMBER.fullmatch(filled[header][0]) and sum(map(_is_word, filled[header])) <= len(filled[header]) / 2:
        raise DataError(f"The table starts with {quoted(', '.join(filled[header]))}. Put a row of column names first.")
    if titles := [cells for at, cells in filled.items() if at < header]:
        notes.append(f"Skipped {counted(len(titles), 'line')} above the header, from {quoted(' '.join(titles[0]))}.")
    return header


def _is_word(cell: str) -> bool:
    return cell not in MISSING and not NUMBER.fullmatch(cell)


def _names_event_columns(cells: list[str]) -> bool:
    names = {cell.lstrip("#@ ").upper() for cell in cells}
    is_prose = cells[0].startswith("#") and cells[0].lstrip("# ").upper() not in ("C", "ID")
    return "ID" in names and bool(names & {"TIME", "DV", "AMT"}) and not is_prose


def _likeliest_header(filled: dict[int, list[str]]) -> int:
    """Of the wide rows above the first with a number, the one with the most words."""
    lower_half = list(filled.values())[len(filled) // 2 :]
    width = float(np.median([len(cells) for cells in lower_half]))
    wide = [at for at, cells in filled.items() if len(cells) > width / 2]
    wide = [at for at in wide if not filled[at][0].startswith("#") or all(map(_is_word, filled[at]))] or wide
    with_numbers = next((at for at in wide if not all(map(_is_word, filled[at]))), None)
    if with_numbers is None or with_numbers == wide[0]:
        return next((at for at in wide[: 1 if with_numbers else None] if not filled[at][0].startswith("# ")), wide[0])
    above = [at for at in wide if at < with_numbers]
    return max(above, key=lambda at: (not filled[at][0].startswith("#"), min(len(filled[at]), width)))


def clear_grid(raw: RawTable) -> None:
    """Drops the rows of a text file or a sheet that are not data. They have no row number."""
    if raw.names[0].lstrip().startswith(("#", "@")) and (name := raw.names[0].lstrip("#@ ")):
        raw.notes.append(f"The first column, {quoted(raw.names[0])}, is read as {name}.")
        raw.names[0] = name
    if not len(raw.columns[0]):
        return
    is_empty = _empty_rows(raw.columns)
    _drop(raw, is_empty, f"Skipped {counted(int(is_empty.sum()), 'empty row')}.")
    if raw.columns[0].type == TEXT:
        is_comment = _comment_lines(raw.columns)
        _drop(raw, is_comment, f"Skipped {counted(int(is_comment.sum()), 'comment line')} starting with #.")
    if len(raw.names) > 1 and all(cells.type == TEXT for cells in raw.columns[:2]):
        is_repeat = _equals(raw.columns[1], raw.names[1])
        if is_repeat.any():
            is_repeat &= _equals(pc.utf8_ltrim(raw.columns[0], "#@ "), raw.names[0])
            _drop(raw, is_repeat, f"Skipped {counted(int(is_repeat.sum()), 'repeat')} of the header.")
    count = len(raw.columns[0])
    if count > 1 and len(raw.names) > 1:
        first, second, last = ([cell for cell in _row(raw, at) if cell] for at in (0, 1, count - 1))
        if TOTAL.fullmatch(last[0]) and _is_only_in_last_row(raw, last[0]):
            _drop(raw, np.arange(count) == count - 1, f"Skipped the last row, which starts with {quoted(last[0])}.")
        if all(UNIT.fullmatch(cell) or cell == "." for cell in first) and _has_units(raw) and second != first:
            _drop(raw, np.arange(len(raw.columns[0])) == 0, f"Skipped a row of units: {quoted(', '.join(first))}.")


def _row(raw: RawTable, at: int) -> list[str]:
    return [spell(cells[at].as_py()).strip() for cells in raw.columns]


def _is_only_in_last_row(raw: RawTable, label: str) -> bool:
    """A label that is also found higher up is a level, and does not mark a summary."""
    return not _equals(raw.columns[_row(raw, -1).index(label)][:-1], label).any()


def _has_units(raw: RawTable) -> bool:
    pairs = zip(_row(raw, 0), _row(raw, 1), strict=True)
    return any(above not in ("", ".") and NUMBER.fullmatch(below) for above, below in pairs)


def _equals(cells: pa.Array, text: str) -> Flags:
    return flags(pc.equal(cells, pa.scalar(text, TEXT)))


def _is_blank(cells: pa.Array) -> Flags:
    if cells.type != TEXT:
        return flags(cells.is_null())
    return ~flags(pc.binary_length(pc.utf8_trim_whitespace(cells)).cast(pa.bool_()))


def _empty_rows(columns: list[pa.Array]) -> Flags:
    is_empty = np.ones(len(columns[0]), dtype=bool)
    for cells in columns:
        if is_empty.any():
            is_empty &= _is_blank(cells)
    return is_empty


def _comment_lines(columns: list[pa.Array]) -> Flags:
    """A leading # marks a comment, unless it may be part of a value, as in #N/A or a column of labels."""
    is_marked = flags(pc.starts_with(columns[0], "#"))
    if not is_marked.any():
        return is_marked
    is_marked &= ~matches(columns[0], r"^#(N/A|[A-Z/0]+[!?])$")
    others = tidy(columns[0].filter(~is_marked)).drop_null()
    if not is_marked.all() and matches(others, PLAIN_NUMBER).all():
        return is_marked
    return is_marked & (matches(columns[0], r"^#+(\s|$)") | (_empty_rows(columns[1:]) if columns[1:] else False))


def _drop(raw: RawTable, dropped: Flags, note: str) -> None:
    if dropped.any():
        kept = pa.array(~dropped)
        raw.columns = [cells.filter(kept) for cells in raw.columns]
        raw.notes.append(note)


def settle_names(raw: RawTable) -> None:
    """Leaves every column with a name of its own."""
    columns: dict[str, pa.Array] = {}
    unused = 0
    for position, (written, cells) in enumerate(zip(raw.names, raw.columns, strict=True), 1):
        name = written.strip()
        if not name and _is_blank(cells).all():
            unused += 1
            continue
        if not name:
            name = f"column_{position}"
            raw.notes.append(f"Column {position} has no name, and is called {name}.")
        if name not in columns:
            columns[name] = cells
        elif columns[name].equals(cells):
            raw.notes.append(f"Dropped a second, identical column {name}.")
        else:
            raise DataError("Two columns have this name and different values. Rename or remove one.", column=name)
    if unused:
        raw.notes.append(f"Dropped {counted(unused, 'empty column')} with no name.")
    raw.names, raw.columns = list(columns), list(columns.values())


def drop_marked_rows(raw: RawTable) -> Ints:
    """Drops the rows marked in a leading C column, and returns the numbers of the rest, which do not change."""
    rows = np.arange(1, len(raw.columns[0]) + 1)
    if raw.names[0].upper() != "C" or raw.columns[0].type != TEXT or len(raw.names) == 1:
        return rows
    marks = tidy(raw.columns[0])
    is_marked = matches(marks, "^[Cc]")
    if not marks.null_count or is_marked.sum() + marks.null_count < len(marks):
        # It holds other things too, and may be a variable with levels such as Case and Control.
        is_marked = matches(marks, r"^[Cc]\b") & ("ID" in map(str.upper, raw.names))
    _drop(raw, is_marked, f"Dropped as comments, marked in the column C: {listed_rows(rows[is_marked])}.")
    return rows[~is_marked]
