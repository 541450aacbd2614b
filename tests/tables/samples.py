"""Sound files of every format, to damage. A part of an archive is damaged before it is packed, to pass the checksum."""

import datetime as dt
import io
import zipfile
from contextlib import suppress
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from latentia.errors import InputError
from latentia.tables import scans
from latentia.tables.events import read_events
from latentia.tables.pictures import decode_pictures, is_picture_column, picture_shapes
from latentia.tables.reading import read_table
from latentia.tables.writing import MEDIA_TYPES, from_stored, to_stored, write_table
from tests.tables.test_formats import FILES, arrow_file
from tests.tables.test_pictures import RAMP, saved, shade, zipped

SHEET = "xl/worksheets/sheet1.xml"
with zipfile.ZipFile(io.BytesIO(FILES["excel"])) as archive:
    WORKBOOK = {name: archive.read(name) for name in archive.namelist()}


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


PACKINGS = {
    "file": lambda content: content,
    "sheet": lambda content: zipped(WORKBOOK | {SHEET: content}),
    "picture": lambda content: zipped({"a/1.png": content}),
    "manifest": lambda content: zipped({"manifest.csv": content, "a/1.png": shade(1), "2.jpg": shade(2, "JPEG")}),
    "array": lambda content: zipped({"x.npy": content}),
    "labels": lambda content: zipped({"x.npy": npy(np.zeros((2, 4, 4), np.uint8)), "y.npy": content}),
}
TYPES = pa.table(
    {
        "ID": pa.array([1], pa.uint64()),
        "TIME": [dt.datetime(2024, 1, 31, 8)],
        "span": [dt.timedelta(hours=2)],
        "clock": [dt.time(8)],
        "amount": [Decimal("1.5")],
        "flag": [True],
        "image": [shade(1)],
    }
)
SAMPLES = [
    *(("file", content) for content in FILES.values()),
    *(("file", arrow_file(TYPES, writer)) for writer in (pa.ipc.new_stream, pq.ParquetWriter)),
    ("file", b"C,ID,TIME,AMT,DV,EVID,CMT,RATE,II,ADDL,SS,CENS\n.,1,0,100,.,1,1,-2,12,3,1,0\nC,1,1,.,2,0,2,.,.,.,.,1\n"),
    (
        "file",
        b'Study 1\r\nID;DATE;TIME;AMT;DV\r\n;;h;mg;mg/L\r\n1;31.01.2024;8:30;1.234,5;\r\n"1";1.2.2024;9:00;;<0,1\r\n',
    ),
    ("file", b"#ID DAT1 TIME DV\n1 31-Jan-24 8:00PM 1D-2\n1 1-Feb-24 24:00 50%\n"),
    ("file", b"ID\tTIME\tDV\n1\t2024-01-31T08:30:00+01:00\t1e3\n1\t2024-01-31T09:30:00.5Z\tNA\n"),
    ("file", write_table(read_table(PACKINGS["picture"](shade(1))).frame, "csv")),
    ("file", zipped({"train/a/1.png": shade(1), "test/b/2.png": shade(2)})),
    ("sheet", WORKBOOK[SHEET]),
    *(("picture", shade(9, format)) for format in ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM")),
    ("picture", saved(RAMP.astype(np.float32), "TIFF")),
    ("picture", scans.scan_png(RAMP, (-1.0, 30.0))),
    ("manifest", b"ID,TIME,file,label\n1,0,a/1.png,x\n2,0,2.jpg,y\n"),
    *(("array", npy(RAMP.reshape(2, 3, 4).astype(kind))) for kind in ("u1", "i2", "f8", "?")),
    *(("labels", npy(np.array(labels))) for labels in ([0, 1], [[0.5], [1]], ["a", "b"], [b"a", b"b"])),
]


def use(content):
    """All that the service does with a file. A file that is accepted can be stored, shown and decoded."""
    try:
        frame = read_table(content).frame
    except InputError:
        return
    frame = from_stored(to_stored(frame))
    for format in MEDIA_TYPES:
        write_table(frame, format)
    for _, cells in frame.items():
        if is_picture_column(cells):
            picture_shapes(cells)
            decode_pictures(cells, channels=3, height=4, width=4)
    with suppress(InputError):
        read_events(frame)
