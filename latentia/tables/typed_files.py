"""Formats that carry their own column types: Parquet, Arrow and SAS transport."""

import io
import re
import struct
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from latentia.errors import DataError
from latentia.tables.cells import LARGEST_EXACT, TEXT, RawTable, column_from_values
from latentia.tables.limits import check_size, check_unpacking
from latentia.tables.picture_intake import BINARY, holds_picture_files

HARMLESS_BYTES = 2**14  # no codec unpacks these to more than a gigabyte
SAS_EPOCH = pd.Timestamp("1960-01-01")
SAS_UNITS = {  # by the column's display format
    r"DATETIME|DATEAMPM|[EB]8601DT|IS8601DT": "moment",
    r"DATE|DDMMYY.?|MMDDYY.?|YYMMDD.?|[EB]8601DA|IS8601DA": "day",
    r"TIME|TIMEAMPM|TOD|HHMM|[EB]8601TM|IS8601TM": "clock",
}


def read_parquet(content: bytes) -> RawTable:
    try:
        metadata = pq.read_metadata(pa.BufferReader(content))
        unpacked = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
        check_size(rows=metadata.num_rows, columns=metadata.num_columns, unpacked_bytes=unpacked)
        schema = metadata.schema.to_arrow_schema()
        for field in schema:
            _require_flat(field.name, field.type)
        # Text stays coded until its size is known: one long value, repeated, takes almost no room in the file.
        coded = [metadata.schema.column(position).path for position in range(metadata.num_columns)]
        width = sum(field.type.byte_width for field in schema if pa.types.is_fixed_size_binary(field.type))
        check_size(unpacked_bytes=metadata.num_rows * width)
        if len(content) > HARMLESS_BYTES:
            check_unpacking(content, "parquet")
        table = pq.ParquetFile(pa.BufferReader(content), read_dictionary=coded).read()
        table.validate(full=True)
        return _from_arrow(table)
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise DataError(f"The Parquet file cannot be read ({error}). Export it again.") from error


def read_arrow(content: bytes) -> RawTable:
    if len(content) > HARMLESS_BYTES:
        check_unpacking(content, "arrow")
    try:
        if content.startswith(b"ARROW1"):
            reader = pa.ipc.open_file(content)
            source = (reader.get_batch(position) for position in range(reader.num_record_batches))
        else:
            source = reader = pa.ipc.open_stream(content)
        batches, rows, unpacked = [], 0, 0
        for batch in source:
            rows, unpacked = rows + batch.num_rows, unpacked + batch.get_total_buffer_size()
            check_size(rows=rows, columns=batch.num_columns, unpacked_bytes=unpacked)
            batch.validate(full=True)
            batches.append(batch)
        return _from_arrow(pa.Table.from_batches(batches, reader.schema))
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise DataError(f"The Arrow file cannot be read ({error}). Export it again.") from error


def read_sas_transport(content: bytes) -> RawTable:
    if content.count(b"HEADER RECORD*******MEMBER") != 1:
        raise DataError("A SAS transport file must be of version 5 and hold one data set. Export it again, or as CSV.")
    if len(content) % 80:
        raise DataError("The SAS transport file is cut short. Send it again.")
    try:
        reader: Any = pd.read_sas(io.BytesIO(content), format="xport", encoding="utf-8", iterator=True)
        # pandas takes blank text cells near the end for padding, and would lose the last row.
        reader.nobs = -(-len(content[reader.record_start :].rstrip(b" ")) // reader.record_length)
        check_size(rows=reader.nobs, columns=len(reader.fields))
        return _from_arrow(pa.Table.from_pandas(_sas_frame(reader), preserve_index=False))
    except (ValueError, TypeError, LookupError, ArithmeticError, StopIteration, struct.error) as error:
        raise DataError(f"The SAS transport file cannot be read ({error}). Export it again, in UTF-8.") from error


def _sas_frame(reader: Any) -> pd.DataFrame:
    frame = reader.read()
    for field, name in zip(reader.fields, frame.columns, strict=True):
        if field["ntype"] != "numeric":
            continue
        values = frame[name].mask(frame[name].abs() < 1e-78, 0.0)  # pandas reads a zero as 5.4e-79
        display = field["nform"].decode("ascii", "replace").upper()
        match next((unit for pattern, unit in SAS_UNITS.items() if re.fullmatch(pattern, display)), None):
            case "moment":
                values = SAS_EPOCH + pd.to_timedelta(values, unit="s")
            case "day":
                values = SAS_EPOCH + pd.to_timedelta(values, unit="D")
            case "clock":
                values = pd.to_timedelta(values, unit="s")
        frame[name] = values
    return frame


def _from_arrow(table: pa.Table) -> RawTable:
    coded = [
        chunk
        for column in table.columns
        for chunk in column.chunks
        if pa.types.is_dictionary(chunk.type) and chunk.type.value_type in (pa.string(), pa.binary(), TEXT, BINARY)
    ]
    check_size(
        unpacked_bytes=sum(pc.sum(pc.binary_length(c.dictionary).take(c.indices), min_count=0).as_py() for c in coded)
    )
    raw = RawTable([], [])
    for name, column in zip(table.column_names, table.columns, strict=True):
        if re.fullmatch(r"__index_level_\d+__", name):
            raw.notes.append("Dropped the unnamed index that pandas stored in the file.")
        else:
            raw.names.append(name)
            raw.columns.append(_simplified(name, column, raw.notes))
    return raw


def _require_flat(name: str, kind: pa.DataType) -> None:
    if pa.types.is_nested(kind):
        raise DataError(f"The type {kind} is not supported. Give one number, text or date a cell.", column=name)


def _simplified(name: str, column: pa.ChunkedArray, notes: list[str]) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    kind = column.type
    _require_flat(name, kind)
    if pa.types.is_time(kind) or pa.types.is_duration(kind):
        return column_from_values(name, column.to_pylist())
    if holds_picture_files(column):
        column = column.cast(BINARY)
    elif pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        if getattr(kind, "tz", None):
            notes.append(f"Column {name}: times in {kind.tz} are given in UTC.")
        column = column.cast(pa.timestamp("us"), safe=False)
    elif pa.types.is_boolean(kind):
        notes.append(f"Column {name}: true is read as 1, and false as 0.")
        column = column.cast(pa.float64())
    elif pa.types.is_integer(kind):
        values = column.cast(pa.float64(), safe=False)
        is_exact = not (np.abs(values.to_numpy()) >= LARGEST_EXACT).any()
        column = values if is_exact else column.cast(TEXT)
    elif kind == pa.float32():
        column = column.cast(TEXT).cast(pa.float64())  # by way of text, so that 0.1 is still 0.1
    else:
        column = column.cast(pa.float64() if pa.types.is_floating(kind) or pa.types.is_null(kind) else TEXT)
    return column.combine_chunks()
