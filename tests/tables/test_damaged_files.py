"""A damaged file is read, or refused with an `InputError`. Anything else that it raises fails the test."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latentia.errors import DataError, InputError
from latentia.tables.events import read_events
from latentia.tables.reading import read_table
from tests.tables.samples import PACKINGS, SAMPLES, npy, use
from tests.tables.test_formats import FILES

PIECES = [b"", b"\0", b"\xff", b"\x7f\xff\xff\xff", b"9" * 30, b"1e999", *(bytes([byte]) for byte in b'\n\r,;"-:/.( 0')]
EDITS = st.lists(st.tuples(st.floats(0, 1), st.sampled_from(PIECES), st.booleans()), min_size=1, max_size=3)


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from(SAMPLES), EDITS)
def test_a_damaged_file_is_read_or_refused(sample, edits):
    packing, content = sample
    for share, piece, overwrites in edits:
        at = int(share * len(content))
        content = content[:at] + piece + content[at + (len(piece) or 1) * overwrites :]
    use(PACKINGS[packing](content))


@pytest.mark.parametrize(
    "content",
    [
        PACKINGS["array"](npy(np.zeros((1, 2, 2))).replace(b"2), }", b"2,   ")),
        PACKINGS["labels"](npy(np.array(["a", "b"]))[:-4] + b"\xff" * 4),
        FILES["sas"].replace(b"\0\1\0\0\0\x08", b"\0\1\0\0\0\0"),
    ],
    ids=["open bracket", "no such character", "column of no width"],
)
def test_damage_is_refused(content):
    with pytest.raises(InputError):
        read_table(content)


def test_a_cell_that_is_nearly_a_unit_takes_no_exponential_time():
    cell = "a/b" + "/" * 200 + "\nc"
    assert read_table(f'x,y\n"{cell}",1\nz,2\n'.encode()).frame["x"].tolist() == [cell, "z"]


def test_a_zip_whose_size_cannot_be_bounded_is_refused():
    content = bytearray(PACKINGS["picture"](b"x"))
    content[content.index(b"PK\1\2") + 10] = 12  # bzip2
    with pytest.raises(DataError, match="Deflate"):
        read_table(bytes(content))


def test_an_hour_too_long_for_a_number_is_refused():
    with pytest.raises(DataError, match="TIME"):
        read_events(read_table(b"ID,TIME,DV\n1,8:00,1\n1," + b"9" * 400 + b":00,1\n").frame)
