"""DataFrames to and from Arrow."""

import json

import pandas as pd
import pyarrow as pa

from latentia.errors import DataError


def to_arrow(frame: pd.DataFrame) -> bytes:
    """An index goes along if it has a name."""
    try:
        if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
            frame = frame.reset_index(named)
        table = pa.table([column_of(cells) for _, cells in frame.items()], names=[str(name) for name in frame.columns])
    except pa.ArrowException as error:
        raise DataError(f"The DataFrame cannot be sent: {error}. Give one number, text or date a cell.") from error
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def column_of(cells: pd.Series) -> pa.Array:
    # Numbers among marks such as "." and "<0.1" go as text, which the service reads as it would a file's.
    is_mixed = cells.dtype == object and {isinstance(cell, str) for cell in cells.dropna()} == {True, False}
    return pa.array(cells.astype("str") if is_mixed else cells, from_pandas=True)


def from_arrow(content: bytes) -> pd.DataFrame:
    """The seed, the warnings and the other facts of the reply are in `attrs`."""
    table = pa.ipc.open_stream(content).read_all()
    frame: pd.DataFrame = table.to_pandas()
    frame.attrs = json.loads((table.schema.metadata or {}).get(b"latentia", b"{}"))
    return frame
