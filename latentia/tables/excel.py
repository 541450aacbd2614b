"""The first sheet of an Excel workbook that holds anything."""

import io
import re
import zipfile
import zlib

import python_calamine

from latentia.errors import DataError, LimitError
from latentia.tables.cells import RawTable, column_from_values, spell
from latentia.tables.layout import HEAD_ROWS, clear_grid, find_header
from latentia.tables.limits import MAX_SHEET_CELLS, check_size, check_unpacking, read_member
from latentia.tables.notes import counted, quoted


def read_excel(content: bytes) -> RawTable:
    try:
        notes = _inspect_sheets(content) if content.startswith(b"PK") else []
        check_unpacking(content, "excel")
        workbook = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        visible = python_calamine.SheetVisibleEnum.Visible
        sheets = (
            workbook.get_sheet_by_name(sheet.name, load_merged_cells=False)
            for sheet in workbook.sheets_metadata
            if sheet.visible == visible
        )
        sheet = next((sheet for sheet in sheets if sheet.height), None)
    except (python_calamine.CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise DataError(f"The workbook cannot be read ({error}). Save it again as .xlsx, with no password.") from error
    if sheet is None:
        raise DataError("The workbook is empty. Put the table on its first sheet.")
    if len(workbook.sheet_names) > 1:
        notes.append(f"Read only the sheet {quoted(sheet.name)}, of {counted(len(workbook.sheet_names), 'sheet')}.")
    check_size(rows=sheet.height, columns=sheet.width)
    grid = sheet.to_python()
    header = find_header([[spell(cell) for cell in row] for row in grid[:HEAD_ROWS]], notes)
    names = [spell(cell) for cell in grid[header]]
    columns = [
        column_from_values(name, [None if row[position] == "" else row[position] for row in grid[header + 1 :]])
        for position, name in enumerate(names)
    ]
    raw = RawTable(names, columns, notes)
    clear_grid(raw)
    return raw


def _inspect_sheets(content: bytes) -> list[str]:
    """Checks what the workbook reader does not: the size of each sheet, and cells that hold errors."""
    notes = []
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise DataError("This ZIP archive is not an .xlsx workbook. Send the table itself, as .xlsx or CSV.")
        check_size(unpacked_bytes=sum(member.file_size for member in archive.infolist()))
        for name in archive.namelist():
            if not re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
                continue
            sheet = read_member(archive, archive.getinfo(name))
            filled = rb'c r="%s"[^<>/]{0,200}>'
            letters = max(
                set(re.findall(filled % rb"([A-Z]{1,9})\d+", sheet)), key=lambda found: (len(found), found), default=b""
            )
            width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
            height = max(map(int, set(re.findall(filled % rb"[A-Z]+(\d{1,12})", sheet))), default=0)
            if width * height > MAX_SHEET_CELLS:
                raise LimitError(
                    f"A sheet reaches to cell {letters.decode()}{height}, and the limit is {MAX_SHEET_CELLS:,} cells. "
                    "Clear any stray cells far from the table, or save it as CSV."
                )
            if errors := re.findall(rb'c r="(\w+)"[^<>]{0,200} t="e"', sheet):
                notes.append(
                    f"The workbook has {counted(len(errors), 'cell')} with an error such as #DIV/0!, "
                    f"from {errors[0].decode()} on. These are read as missing."
                )
    return notes
