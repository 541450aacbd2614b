import datetime as dt
import io
import math
import struct
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from latentia.errors import DataError, LimitError
from latentia.tables import limits
from latentia.tables.reading import read_table, table_from_records

EXPECTED = read_table(b"ID,DAY,DV,ARM\n1,2024-01-31,0,a\n2,2024-02-01,0.1,\n").frame
DAYS = [dt.date(2024, 1, 31), dt.date(2024, 2, 1)]


def workbook(rows):
    """A minimal .xlsx from {row number: {column letters: value}}."""

    def cell(place, value):
        if isinstance(value, dt.date):
            return f'<c r="{place}" s="1"><v>{(value - dt.date(1899, 12, 30)).days}</v></c>'
        if isinstance(value, str):
            return f'<c r="{place}" t="{"e" if value[0] == "#" else "str"}"><v>{value}</v></c>'
        return f'<c r="{place}"><v>{value}</v></c>'

    cells = "".join(
        f'<row r="{number}">{"".join(cell(f"{letters}{number}", value) for letters, value in row.items())}</row>'
        for number, row in rows.items()
    )
    relations = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    link = f'<Relationships><Relationship Id="r1" Type="{relations}/{{}}" Target="{{}}"/></Relationships>'
    parts = {
        "_rels/.rels": link.format("officeDocument", "xl/workbook.xml"),
        "xl/workbook.xml": f'<workbook xmlns:r="{relations}"><sheets><sheet name="S" r:id="r1"/></sheets></workbook>',
        "xl/_rels/workbook.xml.rels": link.format("worksheet", "worksheets/sheet1.xml"),
        "xl/styles.xml": '<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs></styleSheet>',
        "xl/worksheets/sheet1.xml": f"<worksheet><sheetData>{cells}</sheetData></worksheet>",
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    return content.getvalue()


def sas_transport(fields, rows):
    """Version 5, from (name, display format) pairs; the format "$" is text."""

    def card(text):
        return text.encode().ljust(80)

    def header(kind, digits="0" * 30):
        return card(f"HEADER RECORD*******{kind:8}HEADER RECORD!!!!!!!{digits}")

    def padded(content):
        return content + b" " * (-len(content) % 80)

    def cell(value):
        if isinstance(value, str):
            return value.encode().ljust(8)
        exponent = math.floor(math.log(value, 16)) + 1 if value else -64
        return bytes([exponent + 64]) + int(value / 16.0**exponent * 2**56).to_bytes(7)

    stamp = "01JAN24:00:00:00"
    descriptions = b"".join(
        struct.pack(
            ">hhhh8s40s8s20xl52x",
            1 + (shown == "$"),
            0,
            8,
            at + 1,
            name.encode().ljust(8),
            b" " * 40,
            shown.encode().ljust(8),
            8 * at,
        )
        for at, (name, shown) in enumerate(fields)
    )
    return b"".join(
        [
            header("LIBRARY"),
            card(f"{'SAS     SAS     SASLIB  9.4':64}{stamp}"),
            card(stamp),
            header("MEMBER", "000000000000000001600000000140"),
            header("DSCRPTR"),
            card(f"{'SAS     PC      SASDATA 9.4':64}{stamp}"),
            card(stamp),
            header("NAMESTR", f"000000{len(fields):04}" + "0" * 20),
            padded(descriptions),
            header("OBS"),
            padded(b"".join(cell(value) for row in rows for value in row)),
        ]
    )


def arrow_file(table, writer):
    sink = io.BytesIO()
    with writer(sink, table.schema) as opened:
        opened.write_table(table)
    return sink.getvalue()


ARROW = pa.table(
    {
        "ID": [1, 2],
        "DAY": DAYS,
        "DV": pa.array([0, 0.1], pa.float32()),
        "ARM": pa.array(["a", None]).dictionary_encode(),
    }
)
FILES = {
    "excel": workbook(
        {
            1: {"B": "Results"},
            3: {"B": "ID", "C": "DAY", "D": "DV", "F": "ARM"},
            4: {"B": 1, "C": DAYS[0], "D": 0, "F": "a"},
            6: {"B": 2, "C": DAYS[1], "D": "0.1"},
        }
    ),
    "sas": sas_transport(
        [("ID", ""), ("DAY", "DATE"), ("DV", ""), ("ARM", "$")], [(1, 23406, 0, "a"), (2, 23407, 0.1, "")]
    ),
    "parquet": arrow_file(ARROW, pq.ParquetWriter),
    "arrow file": arrow_file(ARROW, pa.ipc.new_file),
    "arrow stream": arrow_file(ARROW, pa.ipc.new_stream),
    "json": b'{"rows": [{"ID": 1, "DAY": "2024-01-31", "DV": 0, "ARM": "a"},'
    b' {"ID": "2", "DAY": "2024-02-01", "DV": "0.1"}]}',
}


@pytest.mark.parametrize("format", FILES)
def test_every_format_gives_the_same_table(format):
    pd.testing.assert_frame_equal(read_table(FILES[format]).frame, EXPECTED, check_exact=True)


@pytest.mark.parametrize("format", FILES)
def test_a_file_cut_short_is_refused(format):
    with pytest.raises(DataError):
        read_table(FILES[format][:-30])


@pytest.mark.parametrize("format", ["sas", "parquet", "arrow file", "json"])
def test_row_limit(format, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 1)
    with pytest.raises(LimitError, match="rows"):
        read_table(FILES[format])


def test_the_unpacked_size_counts_repeated_text(monkeypatch):
    content = arrow_file(pa.table({"note": ["x" * 1000] * 1000}), pq.ParquetWriter)
    monkeypatch.setattr(limits, "MAX_BYTES", 100_000)
    with pytest.raises(LimitError, match="unpacked"):
        read_table(content)


def test_a_far_cell_in_a_sheet_is_refused_before_the_sheet_is_built():
    with pytest.raises(LimitError, match="ZZ100000"):
        read_table(workbook({1: {"A": "ID"}, 100_000: {"ZZ": 1}}))


def test_error_cells_in_a_sheet_are_noted():
    table = read_table(workbook({1: {"A": "ID", "B": "DV"}, 2: {"A": 1, "B": "#DIV/0!"}}))
    assert table.frame["DV"].isna().all()
    assert "B2" in table.notes[0]


def test_other_arrow_types():
    columns = {
        "flag": [True, False],
        "price": [Decimal("1.250"), Decimal("2.500")],
        "code": [2**60 + 1, None],
        "clock": [dt.time(8, 30), None],
        "span": [dt.timedelta(hours=25), None],
        "moment": pa.array([0, None], pa.timestamp("ns", "Asia/Tokyo")),
    }
    frame = read_table(arrow_file(pa.table(columns), pq.ParquetWriter)).frame
    assert frame.loc[1].tolist() == [1, 1.25, str(2**60 + 1), "08:30:00", "25:00:00", pd.Timestamp("1970-01-01")]


def test_records_keep_their_places():
    frame = table_from_records([{"a": 1}, {}, {"a": "."}, {"a": "2.5"}]).frame
    np.testing.assert_array_equal(frame["a"], [1, np.nan, np.nan, 2.5])


def test_a_native_number_is_never_taken_for_thousands():
    frame = table_from_records([{"a": 1.234}, {"a": "2,5"}]).frame
    assert float(frame["a"][1]) == 1.234


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'[{"a": [1]}]', "row 1, column a"),
        (b"[[1]]", "not a record"),
        (b'[{"a": 1, "a": 2}]', "twice"),
        (b"[]", "no data"),
    ],
)
def test_json_that_is_not_records_is_refused(content, words):
    with pytest.raises(DataError, match=words):
        read_table(content)
