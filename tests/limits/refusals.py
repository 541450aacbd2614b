"""A script: prints what becomes of each input that is past a limit, in a process with little memory."""

import json
import resource
import struct

import pyarrow as pa
import pyarrow.parquet as pq

from latentia.errors import InputError
from latentia.solver.steps import EXPLICIT
from latentia.tables.events import read_events
from latentia.tables.reading import read_table
from tests.limits.models import COSTLY, DOSED, REFUSED
from tests.support import batch_and_inputs
from tests.tables.samples import PACKINGS, SHEET, WORKBOOK
from tests.tables.test_formats import arrow_file
from tests.tables.test_pictures import zipped

CAP = 1200 * 2**20


def stating(size, content):
    """A ZIP whose members all claim this size."""
    first, *entries = content.split(b"PK\1\2")
    return b"PK\1\2".join([first, *(entry[:20] + struct.pack("<I", size) + entry[24:] for entry in entries)])


def header(columns):
    return ",".join(f"c{k}" for k in range(columns)).encode() + b"\n"


def sheet(cells):
    return f"<worksheet><sheetData><row>{cells}</row></sheetData></worksheet>".encode()


FILES = {
    "20,000,199 rows or more": lambda: b"a\n" + b"1\n" * 20_000_200,
    "20,001 columns": lambda: header(20_001) + b"1," * 20_000 + b"1",
    "cells or more": lambda: arrow_file(
        pa.table({f"c{k}": pa.nulls(20_000_000) for k in range(26)}), pa.ipc.new_stream
    ),
    "leave out": lambda: header(1000) + b"1," * 999 + b"1\r" + b"\r" * 51_000 + b"1",
    "its rows leave out": lambda: json.dumps([{f"c{k}": 1} for k in range(7100)]).encode(),
    "when unpacked": lambda: stating(2**31 + 1, zipped({"1.png": b"", "2.png": b""})),
    "reaches to cell": lambda: PACKINGS["sheet"](sheet('<c r="ALM50000"><v>1</v></c>')),
    "does not unpack": lambda: PACKINGS["sheet"](sheet('<c><v>1</v></c><c t="n" r="ALL99000"><v>1</v></c>')),
    "Save it again, or split": lambda: zipped(
        WORKBOOK
        | {
            SHEET: sheet('<c t="s"><v>0</v></c>' * 5000),
            "xl/sharedStrings.xml": f"<sst><si><t>{'a' * 2**20}</t></si></sst>",
        }
    ),
    "not supported": lambda: arrow_file(pa.table({"a": [[1]]}), pq.ParquetWriter),
    "80,000,000 pixels": lambda: PACKINGS["picture"](b"P5 8001 10000 255\n"),
    "1,000 characters": lambda: zipped({"a/" * 30_000 + "1.png": b""}),
    "for one subject": lambda: b"ID,TIME,AMT,II,ADDL\n1,0,1,1,100000",
    "in one table": lambda: b"ID,TIME,AMT,II,ADDL\n" + b"".join(b"%d,0,1,1,99999\n" % k for k in range(501)),
}


def refusal(attempt):
    try:
        attempt()
    except InputError as error:
        return str(error)
    return "accepted"


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))

    def of_model(code):
        return refusal(lambda: batch_and_inputs(code, DOSED)[0].code.program(EXPLICIT))

    def of_file(make):
        return refusal(lambda: read_events(read_table(make()).frame))

    named = {words: of_model(code) for words, code in REFUSED.items()}
    named |= {words: of_file(make) for words, make in FILES.items()}
    print(json.dumps({"named": named, "costly": {name: of_model(code) for name, code in COSTLY.items()}}))
