"""Tables as the bytes of a reply, and as the bytes that the database keeps."""

import base64
import csv
import io
from typing import Any

import numpy as np
import orjson
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from latentia.tables.cells import TEXT, matches
from latentia.tables.numerals import PLAIN_NUMBER

MEDIA_TYPES = {
    "json": "application/json",
    "csv": "text/csv",
    "arrow": "application/vnd.apache.arrow.stream",
    "parquet": "application/vnd.apache.parquet",
}
FORMULA_START = r"^([\s\pZ]*[-=+@\x{FF0D}\x{FF1D}\x{FF0B}\x{FF20}]|[\t\r])"  # in their wide forms too
# A spreadsheet that splits at semicolons or tabs starts a new cell inside ours, whatever the quotes.
INNER_START = r'([;\t\r\n])([ "]*[-=+@])'
CALLS_OUT = INNER_START + r"(?s:.*)[(|!]"
GRADE = r"^[-+/]+$"  # as in a dipstick's -, +/- and ++
BATCH_ROWS = 20_000
BINARY_BATCH_ROWS = 1_000_000


def write_table(frame: pd.DataFrame, format: str, facts: dict[str, Any] | None = None) -> bytes:
    """`facts` go beside the rows in JSON, and in the schema's metadata in Arrow and Parquet. CSV has none."""
    table = pa.table([_to_arrow(cells) for _, cells in frame.items()], names=[str(name) for name in frame.columns])
    encoded_facts = orjson.dumps(facts or {}, option=orjson.OPT_SERIALIZE_NUMPY)
    schema = pa.schema(map(_without_codes, table.schema), {"latentia": encoded_facts} if facts else None)
    if format == "json":
        return b"".join([b'{"rows":[', _json_rows(table.cast(schema)), b"]," if facts else b"]", encoded_facts[1:]])
    if format == "csv":
        return _csv(table.cast(schema))
    # Unlike Arrow's own buffer, this one grows and is handed over without a copy.
    sink = io.BytesIO()
    with (pa.ipc.new_stream if format == "arrow" else pq.ParquetWriter)(sink, schema) as writer:
        for start in range(0, table.num_rows, BINARY_BATCH_ROWS):
            writer.write_table(table.slice(start, BINARY_BATCH_ROWS).cast(schema))
    return sink.getvalue()


def to_stored(frame: pd.DataFrame) -> bytes:
    table = pa.Table.from_pandas(frame, nthreads=1)
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(table)
    return sink.getvalue()


def from_stored(content: bytes) -> pd.DataFrame:
    return pa.ipc.open_stream(content).read_all().to_pandas(use_threads=False)


def _to_arrow(cells: pd.Series) -> pa.Array:
    if cells.dtype.kind == "f":
        values = cells.to_numpy(dtype=np.float64)
        is_finite = np.isfinite(values)
        return pa.array(values, mask=None if is_finite.all() else ~is_finite)
    column = pa.array(cells, from_pandas=True)
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if pa.types.is_dictionary(column.type) and not pa.types.is_large_string(column.type.value_type):
        column = column.dictionary_decode()
    return pc.if_else(pc.is_finite(column), column, None) if pa.types.is_floating(column.type) else column


def _without_codes(field: pa.Field) -> pa.Field:
    """A reply spells categories out, so that its types do not depend on the verb."""
    return field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field


def _as_text(column: pa.Array) -> pa.Array:
    """Pictures and dates, which JSON and CSV have no types for."""
    if pa.types.is_binary(column.type):
        return pa.array([content and _data_url(content) for content in column.to_pylist()], TEXT)
    return _iso_dates(column) if pa.types.is_timestamp(column.type) else column


def _data_url(content: bytes) -> bytes:
    kind = b"png" if content.startswith(b"\x89PNG") else b"jpeg"
    return b"data:image/%b;base64,%b" % (kind, base64.b64encode(content))


def _iso_dates(column: pa.Array) -> pa.Array:
    """With as much of the time of day as the column uses."""
    for coarser in (pa.date32(), pa.timestamp("s")):
        if column.cast(coarser, safe=False).cast(column.type).equals(column):
            column = column.cast(coarser)
            break
    return pc.replace_substring(column.cast(TEXT), " ", "T")


def _json_rows(table: pa.Table) -> bytes:
    """Arrow joins the cells into records, several times faster than a dict for each row would be made."""
    if not table.num_rows or not table.num_columns:
        return b""
    keys = [(b"," if at else b",{") + orjson.dumps(name) + b":" for at, name in enumerate(table.column_names)]
    columns = [_as_text(column.chunk(0)) for column in table.columns]
    batches = []
    for start in range(0, table.num_rows, BATCH_ROWS):
        parts = []
        for key, column in zip(keys, columns, strict=True):
            parts += [pa.scalar(key, pa.large_binary()), _json_cells(column.slice(start, BATCH_ROWS))]
        records = pc.binary_join_element_wise(
            *parts, pa.scalar(b"}", pa.large_binary()), pa.scalar(b"", pa.large_binary())
        )
        _, offsets, data = records.buffers()
        batches.append(memoryview(data)[0 if start else 1 : np.frombuffer(offsets, np.int64)[len(records)]])
    return b"".join(batches)


def _json_cells(column: pa.Array) -> pa.Array:
    if pa.types.is_floating(column.type):
        listed = orjson.dumps(column.to_numpy(zero_copy_only=False), option=orjson.OPT_SERIALIZE_NUMPY)
        return pc.split_pattern(pa.array([listed[1:-1]], pa.large_binary()), b",").flatten()
    if pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
        cells = column.cast(TEXT).cast(pa.large_binary())
    else:
        encoded = column.dictionary_encode()
        distinct = [orjson.dumps(value) for value in encoded.dictionary.to_pylist()]
        cells = pa.array(distinct, pa.large_binary()).take(encoded.indices)
    return cells.fill_null(b"null") if cells.null_count else cells


def _defused(column: pa.Array) -> pa.Array:
    """A spreadsheet would run text that starts like a formula. A leading apostrophe keeps it text."""
    if column.type not in (pa.string(), TEXT):
        return column
    if (calls_out := matches(column, CALLS_OUT)).any():
        column = pc.if_else(pa.array(calls_out), pc.replace_substring_regex(column, INNER_START, r"\1'\2"), column)
    is_formula = matches(column, FORMULA_START)
    if not is_formula.any():
        return column
    is_formula &= ~matches(column, PLAIN_NUMBER) & ~matches(column, GRADE)
    return pc.if_else(pa.array(is_formula), pc.utf8_replace_slice(column, 0, 0, "'"), column)


def _csv(table: pa.Table) -> bytes:
    names = _defused(pa.array(table.column_names, TEXT)).to_pylist()
    header = io.StringIO()
    csv.writer(header, lineterminator="\r\n").writerow(names)
    sink = pa.BufferOutputStream()
    sink.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
    columns = [_defused(_as_text(column.combine_chunks())) for column in table.columns]
    options = pyarrow.csv.WriteOptions(include_header=False, batch_size=BATCH_ROWS)
    pyarrow.csv.write_csv(pa.table(columns, names=names), sink, options)
    return sink.getvalue().to_pybytes()
