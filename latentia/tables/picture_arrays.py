"""An .npz of pictures and their labels, perhaps in parts such as `train_images` or `x_test`."""

import re
import sys
from collections import defaultdict
from tokenize import TokenError
from typing import Any
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray

from latentia.errors import DataError, LimitError
from latentia.tables import scans
from latentia.tables.limits import MAX_PICTURE_PIXELS, check_size
from latentia.tables.notes import counted
from latentia.tables.pictures import png
from latentia.tables.table import SPLITS, Table, split_note, table_of_columns

Parts = dict[str | None, NDArray[Any]]  # by split
ORDER: list[str | None] = [None, "train", "val", "test"]
LABEL_NAMES = ("y", "label", "labels", "target", "targets")


def read_picture_arrays(archive: ZipFile) -> Table:
    arrays = _arrays(archive)
    stacks = {
        name: {split: _channels_last(name, array) for split, array in parts.items()}
        for name, parts in arrays.items()
        if all(array.ndim >= 3 for array in parts.values())
    }
    if not stacks:
        raise DataError("The .npz holds no pictures. Give it an array shaped [picture, height, width].")
    first = next(iter(stacks.values()))
    counts = {split: len(first[split]) for split in ORDER if split in first}
    check_size(pictures=sum(counts.values()))
    notes: list[str] = []
    fitting = {name: parts for name, parts in arrays.items() if _has_a_value_to_a_picture(name, parts, counts, notes)}
    others = [name for name in fitting if name not in stacks]
    label = next((name for name in others if len(others) == 1 or name.lower() in LABEL_NAMES), None)
    pictures = {("image" if len(stacks) == 1 else name): parts for name, parts in stacks.items()}
    columns: dict[str, list[Any]] = {name: [None] * sum(counts.values()) for name in pictures}
    for name in others:
        columns |= _label_columns("label" if name == label and "label" not in others else name, fitting[name], counts)
    if any(counts):
        columns["split"] = [split for split, count in counts.items() for _ in range(count)]
        notes.append(split_note(columns["split"]))
    table = table_of_columns(columns, notes)
    for name, parts in pictures.items():
        table.frame[name] = np.array(_encoded(name, parts, counts, table.notes), object)
        table.notes.append(f"Column {name} holds {counted(int(table.frame[name].count()), 'picture')}.")
    return table


def _arrays(archive: ZipFile) -> dict[str, Parts]:
    arrays: dict[str, Parts] = defaultdict(dict)
    for member in archive.namelist():
        name = member.removesuffix(".npy")
        try:
            with archive.open(member) as file:
                array = np.lib.format.read_array(file, allow_pickle=False)
        except (ValueError, TypeError, SyntaxError, TokenError, OverflowError, MemoryError) as error:
            raise DataError(
                f"The array {name} is damaged, or holds Python objects, which are never unpickled. Save plain numbers "
                "or text, and send pictures of mixed sizes as files in a ZIP."
            ) from error
        if array.dtype.kind not in ("biufUS" if array.ndim < 3 else "biuf") or not array.itemsize:
            raise DataError(f"The array {name} is of type {array.dtype}. Save it as real numbers or as text.")
        if array.dtype.kind == "U" and (array.ravel().view(f"{array.dtype.byteorder}u4") > sys.maxunicode).any():
            raise DataError(f"The array {name} holds text that is not valid Unicode. Save it again.")
        words = re.split(r"[_-]", name)
        split = next((word for word in words if word.lower() in SPLITS), None)
        parts = arrays["_".join(word for word in words if word != split) or "image"]
        if parts.setdefault(SPLITS[split.lower()] if split else None, array) is not array:
            raise DataError(f"The array {name} and another are the same part of the data. Remove or rename one.")
    return arrays


def _channels_last(name: str, stack: NDArray[Any]) -> NDArray[Any]:
    shape = stack.shape
    if stack.ndim == 3:
        stack = stack[..., None]
    elif stack.ndim == 4 and shape[3] not in (1, 3) and shape[1] in (1, 3):
        stack = stack.transpose(0, 2, 3, 1)
    if stack.ndim != 4 or stack.shape[3] not in (1, 3) or 0 in shape[1:]:
        raise DataError(
            f"The array {name} is shaped {list(shape)}. Save flat pictures as [picture, height, width], "
            "with 1 or 3 channels before or after height and width."
        )
    if stack.shape[1] * stack.shape[2] > MAX_PICTURE_PIXELS:
        raise LimitError(
            f"The pictures in {name} are past the limit of {MAX_PICTURE_PIXELS:,} pixels. Scale them down."
        )
    return stack


def _has_a_value_to_a_picture(name: str, parts: Parts, counts: dict[str | None, int], notes: list[str]) -> bool:
    for split, array in parts.items():
        if array.shape[:1] == (counts.get(split),):
            continue
        if split is None and array.ndim < 3 and name.lower() not in LABEL_NAMES:
            notes.append(f"Left out the array {name}, which does not have a value for each picture.")
            return False
        raise DataError(
            f"The array {name}{f' for {split}' if split else ''} is shaped {list(array.shape)}, beside "
            f"{counted(counts.get(split, 0), 'picture')}. Give it one entry for each."
        )
    return True


def _label_columns(name: str, parts: Parts, counts: dict[str | None, int]) -> dict[str, list[Any]]:
    width = max(int(np.prod(array.shape[1:])) for array in parts.values())
    check_size(rows=sum(counts.values()), columns=width)
    cells: list[list[Any]] = []
    for split, count in counts.items():
        array = parts.get(split, np.full((count, width), None))
        if array.size != count * width:
            raise DataError(f"The parts of {name} differ in their number of columns. Give all of them {width}.")
        text = np.strings.decode(array, "utf-8") if array.dtype.kind == "S" else array
        cells += text.reshape(count, width).tolist()
    return {(name if width == 1 else f"{name}_{at + 1}"): [row[at] for row in cells] for at in range(width)}


def _encoded(name: str, parts: Parts, counts: dict[str | None, int], notes: list[str]) -> list[bytes | None]:
    window = None
    if any(stack.dtype != np.uint8 for stack in parts.values()):
        window = scans.window_for(map(scans.extremes_of, parts.values()))
        notes.append(scans.window_note(name, window))
    contents: list[bytes | None] = []
    for split, count in counts.items():
        if split not in parts:
            contents += [None] * count
        else:
            contents += [scans.scan_png(values, window) if window else png(values) for values in parts[split]]
    return contents
