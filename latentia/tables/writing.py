"""Tables as the bytes of a reply, and as the bytes that the database keeps."""

import base64
import csv
import io
from collections.abc import Callable
from typing import IO, Any

import numpy as np
import orjson
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from latentia.tables.cells import TEXT, matches
from latentia.tables.frames import all_cells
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
END_OF_ARROW_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
TEXT_BATCH_ROWS = 20_000
BINARY_BATCH_ROWS = 200_000


class TableWriter:
    """Takes a table in parts, and its facts last, since some are known only then."""

    def __init__(self, format: str, sink: IO[bytes]) -> None:
        self._format, self._sink = format, sink
        self._schema: pa.Schema | None = None
        self._parquet: pq.ParquetWriter | None = None
        self._separator = b""

    def add(self, frame: pd.DataFrame) -> None:
        names, columns = [str(name) for name in frame.columns.tolist()], all_cells(frame)
        if self._format == "json":
            return self._add_records(names, columns)
        table = pa.table([_to_arrow(cells) for cells in columns], names=names)
        is_first = self._schema is None
        self._schema = self._schema or pa.schema(map(_without_codes, table.schema))
        if self._format == "csv":
            return _write_csv(table.cast(self._schema), self._sink, has_header=is_first)
        if self._format == "parquet" and is_first:
            # Readers would take their metadata from a stored Arrow schema, which is written before the facts.
            self._parquet = pq.ParquetWriter(self._sink, self._schema, store_schema=False)
        for batch in table.to_batches(BINARY_BATCH_ROWS):
            if self._parquet:
                self._parquet.write_batch(batch.cast(self._schema))
            else:
                self._sink.write(batch.cast(self._schema).serialize())
        return None

    def finish(self, facts: dict[str, Any]) -> bytes:
        """Gives the bytes that go before those in the sink.

        `facts` go beside the rows in JSON, and in the schema's metadata in Arrow and Parquet. CSV has none.
        """
        encoded = orjson.dumps(facts, option=orjson.OPT_SERIALIZE_NUMPY)
        metadata = {"latentia": encoded} if facts else {}
        if self._format == "json":
            self._sink.write((b"]," if facts else b"]") + encoded[1:])
            return b'{"rows":['
        if self._format == "arrow":
            assert self._schema is not None
            self._sink.write(END_OF_ARROW_STREAM)
            return self._schema.with_metadata(metadata).serialize().to_pybytes()
        if self._parquet:
            self._parquet.add_key_value_metadata(metadata)
            self._parquet.close()
        return b""

    def _add_records(self, names: list[str], columns: list[Any]) -> None:
        """One template takes all the cells, several times faster than a dict for each row would be made."""
        record = b"{%b}" % b",".join(orjson.dumps(name).replace(b"%", b"%%") + b":%b" for name in names)
        encoders = [_json_cells(cells) for cells in columns]
        length = len(columns[0]) if columns else 0
        for start in range(0, length, TEXT_BATCH_ROWS):
            count = min(TEXT_BATCH_ROWS, length - start)
            cells = [b""] * (count * len(names))
            for at, encode in enumerate(encoders):
                cells[at :: len(names)] = encode(slice(start, start + count))
            self._sink.write(self._separator + b",".join([record] * count) % tuple(cells))
            self._separator = b","


def write_table(frame: pd.DataFrame, format: str, facts: dict[str, Any] | None = None) -> bytes:
    writer = TableWriter(format, sink := io.BytesIO())
    writer.add(frame)
    return writer.finish(facts or {}) + sink.getvalue()


def to_stored(frame: pd.DataFrame) -> bytes:
    table = pa.Table.from_pandas(frame, nthreads=1)
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(table)
    return sink.getvalue()


def from_stored(content: bytes) -> pd.DataFrame:
    return pa.ipc.open_stream(content).read_all().to_pandas(use_threads=False)


def _to_arrow(cells: Any) -> pa.Array:
    if isinstance(cells, np.ndarray) and cells.dtype.kind == "f":
        values = cells.astype(np.float64, copy=False)
        is_finite = np.isfinite(values)
        return pa.array(values, mask=None if is_finite.all() else ~is_finite)
    column = pa.array(cells, from_pandas=True)
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if pa.types.is_dictionary(column.type) and not pa.types.is_large_string(column.type.value_type):
        column = column.dictionary_decode()
    return pc.if_else(pc.is_finite(column), column, None) if pa.types.is_floating(column.type) else column


def _without_codes(field: pa.Field) -> pa.Field:
    """A reply spells categories out, so that its types do not depend on the verb, and has the smaller kind of text."""
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    return field.with_type(pa.string() if kind == TEXT else kind)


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


def _json_cells(cells: Any) -> Callable[[slice], list[bytes]]:
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "fiub":
        numbers = np.ascontiguousarray(cells, np.float64 if cells.dtype.kind == "f" else None)
        return lambda rows: orjson.dumps(numbers[rows], option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].split(b",")
    column = _to_arrow(cells)
    column = _as_text(column.dictionary_decode() if pa.types.is_dictionary(column.type) else column)
    return lambda rows: list(map(orjson.dumps, column[rows].to_pylist()))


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


def _write_csv(table: pa.Table, sink: IO[bytes], *, has_header: bool) -> None:
    names = _defused(pa.array(table.column_names, TEXT)).to_pylist()
    if has_header:
        header = io.StringIO()
        csv.writer(header, lineterminator="\r\n").writerow(names)
        sink.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
    columns = [_defused(_as_text(column.combine_chunks())) for column in table.columns]
    options = pyarrow.csv.WriteOptions(include_header=False, batch_size=TEXT_BATCH_ROWS)
    pyarrow.csv.write_csv(pa.table(columns, names=names), sink, options)
