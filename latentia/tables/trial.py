"""A script that unpacks a file and keeps nothing. It ends by a signal if that crashes or takes too much memory."""

import io
import os
import sys


def _excel(content: bytes) -> None:
    import python_calamine

    workbook = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
    for sheet in workbook.sheets_metadata:
        is_visible = sheet.visible == python_calamine.SheetVisibleEnum.Visible
        if is_visible and workbook.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python():
            return


def _parquet(content: bytes) -> None:
    import pyarrow.parquet as pq

    pq.ParquetFile(io.BytesIO(content), pre_buffer=False).read(use_threads=False)


def _arrow(content: bytes) -> None:
    from pyarrow import ipc

    open_ = ipc.open_file if content.startswith(b"ARROW1") else ipc.open_stream
    open_(content, options=ipc.IpcReadOptions(use_threads=False)).read_all()


if __name__ == "__main__":
    # Arrow's own allocator reserves far more than it uses.
    os.environ |= {"ARROW_DEFAULT_MEMORY_POOL": "system", "OPENBLAS_NUM_THREADS": "1"}
    try:
        {"excel": _excel, "parquet": _parquet, "arrow": _arrow}[sys.argv[1]](sys.stdin.buffer.read())
    except BaseException as error:
        # A panic in Rust is no Exception. Other faults are for the true reader to meet, and to explain.
        if isinstance(error, MemoryError) or not isinstance(error, Exception):
            os.abort()
