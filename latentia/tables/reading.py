"""From the bytes of a file, or from records, to a typed table."""

import io
import json
import re
import zipfile
import zlib
from collections import Counter
from typing import Any

from latentia.errors import DataError
from latentia.tables.delimited import read_delimited
from latentia.tables.excel import read_excel
from latentia.tables.limits import check_size
from latentia.tables.notes import quoted
from latentia.tables.picture_arrays import read_picture_arrays
from latentia.tables.picture_folders import read_picture_folders
from latentia.tables.table import Table, table_of_columns, typed
from latentia.tables.typed_files import read_arrow, read_parquet, read_sas_transport

READERS = {  # by the bytes that start a file
    b"PK\x03\x04": read_excel,
    b"\xd0\xcf\x11\xe0": read_excel,
    b"PAR1\x15": read_parquet,
    b"ARROW1": read_arrow,
    b"\xff\xff\xff\xff": read_arrow,
    b"HEADER RECORD*******LIB": read_sas_transport,
}
ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[\[{\]])')
NOT_TEXT = (
    "Save it as CSV UTF-8, or send .xlsx, Parquet, Arrow, SAS transport or JSON, not compressed. Pictures go in a ZIP."
)


def read_table(content: bytes) -> Table:
    """Reads a file in any supported format, which is told by its content."""
    check_size(unpacked_bytes=len(content))
    return _read_zip(content) if content.startswith(b"PK\x03\x04") else _read_plain(content)


def _read_zip(content: bytes) -> Table:
    try:
        with zipfile.ZipFile(io.BytesIO(content), metadata_encoding="utf-8") as archive:
            # `read_member` stops at the size that a member states, so these cannot be exceeded.
            check_size(unpacked_bytes=sum(member.file_size for member in archive.infolist()))
            # Python unpacks the other methods without regard to the stated size.
            if any(member.compress_type not in ZIP_METHODS for member in archive.infolist()):
                raise DataError("The ZIP archive uses an unusual compression. Save it again with Deflate, the default.")
            names = archive.namelist()
            if "xl/workbook.xml" in names:
                return _read_plain(content)
            if all(name.endswith(".npy") for name in names):
                return read_picture_arrays(archive)
            return read_picture_folders(archive, _read_plain)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, OSError, ValueError) as error:
        raise DataError(
            f"The ZIP archive or workbook cannot be read ({error}). Save it again, with no password, "
            "and with any names in UTF-8."
        ) from error


def _read_plain(content: bytes) -> Table:
    for signature, reader in READERS.items():
        if content.startswith(signature):
            return typed(reader(content))
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise DataError(f"The file is not UTF-8 text, from line {line} on. {NOT_TEXT}") from error
    if (at := text.find("\0")) >= 0:
        line = text.count("\n", 0, at) + 1
        raise DataError(f"The file is not plain text: line {line} holds a NUL character. {NOT_TEXT}")
    return table_from_records(_json_records(text)) if JSON_START.match(text) else typed(read_delimited(text))


def table_from_records(rows: list[dict[str, Any]]) -> Table:
    """Every record is a row, even an empty one. A key that a record lacks is a missing value."""
    check_size(rows=len(rows))
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict):
            raise DataError(f'{quoted(row)} is not a record. Write each row like {{"ID": 1, "TIME": 0}}.', number)
    names = list({name: None for row in rows for name in row})
    check_size(rows=len(rows), columns=len(names), absent_cells=len(rows) * len(names) - sum(map(len, rows)))
    try:
        "".join(names).encode()
        return table_of_columns({name: [row.get(name) for row in rows] for name in names}, [])
    except UnicodeEncodeError as error:
        raise DataError("The records hold text that is not valid Unicode. Send them as UTF-8.") from error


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
