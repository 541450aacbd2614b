"""From the bytes of a file, or from records, to a typed table."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import pandas as pd

from latentia.errors import DataError
from latentia.tables.cells import RawTable, column_from_values
from latentia.tables.column_types import type_columns
from latentia.tables.delimited import read_delimited
from latentia.tables.excel import read_excel
from latentia.tables.layout import drop_marked_rows, settle_names
from latentia.tables.limits import check_size
from latentia.tables.notes import quoted
from latentia.tables.typed_files import read_arrow, read_parquet, read_sas_transport

READERS = {  # by the bytes that start a file
    b"PK\x03\x04": read_excel,
    b"\xd0\xcf\x11\xe0": read_excel,
    b"PAR1\x15": read_parquet,
    b"ARROW1": read_arrow,
    b"\xff\xff\xff\xff": read_arrow,
    b"HEADER RECORD*******LIB": read_sas_transport,
}
JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[\[{\]])')
NOT_TEXT = "Save it as CSV UTF-8, or send .xlsx, Parquet, Arrow, SAS transport or JSON, not compressed."


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame  # the index holds row numbers, from 1
    notes: list[str]  # what was dropped or reinterpreted


def read_table(content: bytes) -> Table:
    """Reads a file in any supported format, which is told by its content."""
    check_size(unpacked_bytes=len(content))
    for signature, reader in READERS.items():
        if content.startswith(signature):
            return _typed(reader(content))
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise DataError(f"The file is not UTF-8 text, from line {line} on. {NOT_TEXT}") from error
    if (at := text.find("\0")) >= 0:
        line = text.count("\n", 0, at) + 1
        raise DataError(f"The file is not plain text: line {line} holds a NUL character. {NOT_TEXT}")
    return table_from_records(_json_records(text)) if JSON_START.match(text) else _typed(read_delimited(text))


def table_from_records(rows: list[dict[str, Any]]) -> Table:
    """Every record is a row, even an empty one. A key that a record lacks is a missing value."""
    check_size(rows=len(rows))
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict):
            raise DataError(f'{quoted(row)} is not a record. Write each row like {{"ID": 1, "TIME": 0}}.', number)
    names = list({name: None for row in rows for name in row})
    check_size(rows=len(rows), columns=len(names))
    try:
        columns = [column_from_values(name, [row.get(name) for row in rows]) for name in names]
        "".join(names).encode()
    except UnicodeEncodeError as error:
        raise DataError("The records hold text that is not valid Unicode. Send them as UTF-8.") from error
    return _typed(RawTable(names, columns))


def _json_records(text: str) -> list[dict[str, Any]]:
    try:
        document = json.loads(text, object_pairs_hook=_record)  # unlike orjson, it keeps every digit of a long code
    except (ValueError, RecursionError) as error:
        raise DataError(f"The file is not valid JSON ({error}). Send one list of records.") from error
    rows = document.get("rows") if isinstance(document, dict) else document
    if not isinstance(rows, list):
        raise DataError('The JSON holds no table. Send a list of records, or {"rows": [...]}.')
    return rows


def _record(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        name, _ = Counter(name for name, _ in pairs).most_common(1)[0]
        raise DataError("A record has this key twice. Rename or remove one.", column=name)
    return record


def _typed(raw: RawTable) -> Table:
    settle_names(raw)
    if not raw.columns or not len(rows := drop_marked_rows(raw)):
        raise DataError("The table has no data rows. Send column names and at least one row of values.")
    index = pd.RangeIndex(1, len(rows) + 1) if rows[-1] == len(rows) else pd.Index(rows)
    return Table(pd.DataFrame(type_columns(raw, rows), index=index, copy=False), raw.notes)
