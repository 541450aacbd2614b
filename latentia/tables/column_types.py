"""Gives each column one of four types: float64, int64, text or datetime."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from latentia.errors import DataError
from latentia.tables.cells import LARGEST_EXACT, NO_TEXT, OTHER_MISSING, TEXT, RawTable, flags, matches, tidy
from latentia.tables.dates import match_date, read_dates
from latentia.tables.notes import counted, quoted
from latentia.tables.numerals import PLAIN_NUMBER, Numerals, implied_mark

Typed = NDArray[Any] | pd.api.extensions.ExtensionArray
TEXT_DTYPE = pd.StringDtype("pyarrow", na_value=np.nan)
MOST_LEVELS = 200
HEAD = 20
INFINITY = r"(?i)^[-+]?inf(inity)?$"
CODE = r"^(0\d|[-+]?\d{16,}$)"  # a float would lose its leading zero or its last digits


@dataclass
class TextColumn:
    """Anything slower than a cast is done once for each distinct cell."""

    name: str
    text: pa.Array
    rows: NDArray[np.int64]

    @cached_property
    def holds_words(self) -> bool:
        """Alone, and so needs none of the patterns for numbers and dates, which are slow to compile."""
        if not any(map(_is_word, self.text[:HEAD].to_pylist())) or len(self.encoded.dictionary) > MOST_LEVELS:
            return False
        return all(map(_is_word, self.encoded.dictionary.to_pylist()))

    @cached_property
    def plain_numbers(self) -> NDArray[np.float64] | None:
        try:
            self.text[:HEAD].cast(pa.float64())  # a cast that fails is slow, so most failures are met here
            values = self.text.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            return None
        if np.isnan(values).sum() > self.text.null_count:
            return None
        may_be_code = flags(pc.starts_with(self.text, "0")) & (values >= 1) | (np.abs(values) >= 1e15)
        may_be_code |= flags(pc.starts_with(self.text, "00"))
        return None if may_be_code.any() and matches(self.text.filter(may_be_code), CODE).any() else values

    @cached_property
    def encoded(self) -> pa.DictionaryArray:
        return self.text.dictionary_encode()

    @cached_property
    def numerals(self) -> Numerals:
        return Numerals.among(self.encoded.dictionary)

    @cached_property
    def first_rows(self) -> NDArray[np.int64]:
        codes = self.encoded.indices.fill_null(-1).to_numpy()
        return self.rows[np.diff(np.maximum.accumulate(codes), prepend=-1) > 0]

    def expand(self, distinct: pa.Array) -> pa.Array:
        return distinct.take(self.encoded.indices)


def type_columns(raw: RawTable, rows: NDArray[np.int64]) -> dict[str, Typed]:
    """The typed columns by name. What was reinterpreted is added to `raw.notes`."""
    texts = {
        name: TextColumn(name, tidy(cells), rows)
        for name, cells in zip(raw.names, raw.columns, strict=True)
        if cells.type == TEXT and name.upper() != "ID"
    }
    others = [column for column in texts.values() if not column.holds_words]
    mark_in_doubt = raw.has_semicolons or any(
        column.plain_numbers is None
        and column.numerals.is_mostly_numbers
        and matches(column.numerals.cells, ",")[column.numerals.with_comma].any()
        for column in others
    )
    file_marks = _file_marks(others) if mark_in_doubt else set()
    typed: dict[str, Typed] = {}
    for name, cells in zip(raw.names, raw.columns, strict=True):
        if name.upper() == "ID":
            typed[name] = as_text(_identifiers(name, cells, raw.notes))
        elif name not in texts:
            values = cells.to_numpy(zero_copy_only=False, writable=True)
            typed[name] = _narrowed(values) if values.dtype.kind == "f" else values
        elif texts[name].holds_words:
            typed[name] = _labelled(texts[name], texts[name].encoded.dictionary, raw.notes)
        elif not mark_in_doubt and (plain := texts[name].plain_numbers) is not None:
            typed[name] = _narrowed(plain)
        else:
            typed[name] = _interpret(texts[name], file_marks, raw)
    return typed


def _file_marks(columns: list[TextColumn]) -> set[str]:
    proved = [column.numerals.marks for column in columns if column.numerals.is_mostly_numbers]
    return {mark for marks in proved if len(marks) == 1 for mark in marks}


def _narrowed(values: NDArray[np.float64]) -> NDArray[Any]:
    is_whole = (values == np.rint(values)).all() and np.abs(values).max() <= LARGEST_EXACT
    return values.astype(np.int64 if is_whole else np.float64)


def as_text(cells: pa.Array) -> Typed:
    return pd.arrays.ArrowStringArray(cells, dtype=TEXT_DTYPE)  # type: ignore[call-arg]


def _identifiers(name: str, cells: pa.Array, notes: list[str]) -> pa.Array:
    if cells.type != TEXT:
        encoded = cells.dictionary_encode()
        labels = [None if pd.isna(value) else str(value).removesuffix(".0") for value in encoded.dictionary.to_pylist()]
        return pa.array(labels, TEXT).take(encoded.indices)
    encoded = tidy(cells).dictionary_encode()
    if not any(pc.match_substring(encoded.dictionary, mark).true_count for mark in ".,"):
        return _composed(encoded.dictionary).take(encoded.indices)
    written = encoded.dictionary.to_pylist()
    # Among plain IDs, 1.000 may be the thousandth.
    zeros = "0+" if all(re.search(r"[.,]0+$", label) for label in written) else "(?!000$)0+"
    whole = re.compile(rf"^(-?\d+)[.,]{zeros}$")
    labels = [whole.sub(r"\1", label) for label in written]
    if labels != written:
        before, after = next(pair for pair in zip(written, labels, strict=True) if pair[0] != pair[1])
        notes.append(f"Column {name}: {quoted(before)} is read as {quoted(after)}, and so are the like.")
    return _composed(pa.array(labels, TEXT)).take(encoded.indices)


def _composed(cells: pa.Array) -> pa.Array:
    """One spelling for labels that look alike: accents joined to their letters, and plain spaces."""
    if pc.string_is_ascii(cells).false_count == 0:
        return cells
    return pa.array([unicodedata.normalize("NFC", cell).replace("\u00a0", " ") for cell in cells.to_pylist()], TEXT)


def _interpret(column: TextColumn, file_marks: set[str], raw: RawTable) -> Typed:
    written = column.encoded.dictionary
    if len(written) == 0:
        return np.full(len(column.rows), np.nan)
    mark = _decimal_mark(column, file_marks, raw.has_semicolons)
    cells = column.numerals.respelled(mark) if mark else written
    is_filled = ~matches(cells, OTHER_MISSING)
    is_number = matches(cells, PLAIN_NUMBER) | matches(cells, INFINITY)

    def note(chosen: NDArray[np.bool_], what: str) -> None:
        if chosen.any():
            first = int(chosen.argmax())
            where = f"{quoted(written[first])} in row {column.first_rows[first]}"
            raw.notes.append(f"Column {column.name}: {where} {what.replace('{}', str(cells[first]))}.")

    if (is_code := matches(cells, CODE) & is_number).any() and is_number[is_filled].all():
        note(is_code, "would lose digits as a number, so the column is kept as text")
        return as_text(column.expand(cells))
    note(flags(pc.not_equal(cells, written)), "is read as {}, and so are the like")
    if is_number[is_filled].all():
        note(~is_filled, "is read as missing")
        values = pc.if_else(pa.array(is_filled), cells, NO_TEXT).cast(pa.float64())
        return _narrowed(column.expand(values).to_numpy(zero_copy_only=False))
    if dates := read_dates(written.filter(is_filled), column.name, column.first_rows[is_filled]):
        note(~is_filled, "is read as missing")
        if dates.how:
            raw.notes.append(f"Column {column.name} is read as dates: {dates.how}.")
        moments = np.full(len(cells), np.datetime64("NaT", "us"))
        moments[is_filled] = dates.values
        return column.expand(pa.array(moments)).to_numpy(zero_copy_only=False, writable=True)
    if column.numerals.is_mostly_numbers:
        others = counted(int(flags(column.expand(pa.array(is_filled & ~is_number))).sum()), "such cell")
        note(is_filled & ~is_number, f"is not a number ({others}), so the column is kept as text")
    elif match_date(written[0].as_py()):
        raw.notes.append(f"Column {column.name} is kept as text: its cells are not all valid dates in one order.")
    return _labelled(column, cells, raw.notes)


def _is_word(cell: str | None) -> bool:
    if not cell or not cell[0].isalpha():
        return False
    return not (re.match(OTHER_MISSING, cell) or re.match(INFINITY, cell) or match_date(cell))


def _labelled(column: TextColumn, cells: pa.Array, notes: list[str]) -> Typed:
    labels = _composed(cells)
    if alike := _alike_labels(labels):
        notes.append(f"Column {column.name}: {' and '.join(map(quoted, alike))} look alike, but are two levels.")
    return as_text(column.expand(labels))


def _alike_labels(labels: pa.Array) -> tuple[str, str] | None:
    """Two levels such as "male" and "Male.", which a comparison in a model would tell apart."""
    if len(labels) > MOST_LEVELS:
        return None
    seen: dict[str, str] = {}
    for label in labels.to_pylist():
        if (earlier := seen.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)) != label:
            return earlier, label
    return None


def _decimal_mark(column: TextColumn, file_marks: set[str], has_semicolons: bool) -> str | None:
    """None leaves the cells as they are: they are labels, or they mix the two marks."""
    numerals = column.numerals
    if not (numerals.is_mostly_numbers or has_semicolons or file_marks == {","}):
        return None
    marks = numerals.marks
    if len(marks) > 1:
        return None
    mark = next(iter(marks), None)
    if mark is None:
        if (first := numerals.first_ambiguous()) is None:
            return "."
        mark = implied_mark(numerals.cells[first].as_py(), file_marks, has_semicolons)
    if mark is not None:
        # Beside an ungrouped 1234.5, a cell such as 1,234 is as likely a slip of the decimal mark.
        first = numerals.first_ambiguous("," if mark == "." else ".")
        if first is None or not numerals.has_ungrouped_thousands:
            return mark
    if not numerals.is_mostly_numbers:
        return None
    cell = numerals.cells[first].as_py()
    decimal, whole = cell.replace(",", "."), re.sub("[.,]", "", cell)
    raise DataError(
        f"{quoted(cell)} could be {decimal} or {whole}, and the rest of the file does not settle which. "
        f"Write it as {decimal.replace('.', mark or '.')}0 or as {whole}, and use no thousands separators.",
        int(column.first_rows[first]),
        column.name,
    )
