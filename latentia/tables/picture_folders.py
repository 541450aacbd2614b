"""A ZIP of picture files, described by a manifest or by the folders that they are in."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from pathlib import PurePosixPath
from zipfile import ZipFile, ZipInfo

import pandas as pd

from latentia.errors import DataError, LimitError
from latentia.tables.columns import find_column
from latentia.tables.limits import MAX_PATH_CHARACTERS, check_size, read_member
from latentia.tables.notes import counted, quoted
from latentia.tables.picture_intake import take_in
from latentia.tables.table import SPLITS, Table, split_note, table_of_columns

PICTURE_FILE = re.compile(r"\.(?:png|jpe?g|jfif|tiff?|bmp|gif|webp|p[bgp]m)$", re.IGNORECASE)
TABLE_FILE = re.compile(r"\.(csv|tsv|xlsx?|parquet)$", re.IGNORECASE)
LITTER = re.compile(r"(^|/)(__MACOSX/|\.|~\$|thumbs\.db$|desktop\.ini$)", re.IGNORECASE)


def read_picture_folders(archive: ZipFile, read_manifest: Callable[[bytes], Table]) -> Table:
    members = _members(archive)
    pictures = sorted(filter(PICTURE_FILE.search, members), key=_natural_order)
    if not pictures:
        raise DataError(
            "This ZIP archive is not an .xlsx workbook, and holds no PNG, JPEG, TIFF, BMP, GIF or WebP pictures. "
            "Send a table itself, as .xlsx or CSV, and convert other pictures to one of those formats."
        )
    check_size(pictures=len(pictures))
    if manifest := _manifest(list(filter(TABLE_FILE.search, members))):
        table = read_manifest(read_member(archive, members[manifest]))
        table.notes.insert(0, f"Read {manifest} as the manifest.")
        paths = _listed_paths(table.frame, Finder(pictures, posixpath.dirname(manifest)))
    else:
        table = _table_of_folders(pictures)
        paths = {"image": pd.Series(pictures, table.frame.index)}
    used = [path for found in paths.values() for path in found.dropna()]
    # A manifest may name one file many times.
    check_size(pictures=len(used), unpacked_bytes=sum(members[path].file_size for path in used))
    for column, found in paths.items():
        contents = [read_member(archive, members[path]) if isinstance(path, str) else None for path in found]
        table.frame[column] = take_in(pd.Series(contents, found.index, object, column), table.notes, found.tolist())
        if find_column(table.frame, f"{column}_path") is None:
            table.frame[f"{column}_path"] = found.astype("str")
        table.notes.append(f"Column {column} holds {counted(int(found.count()), 'picture')}.")
    if unused := sorted(members.keys() - {manifest, *used}):
        why = "not pictures that the manifest names" if manifest else "not pictures"
        table.notes.append(f"Left out {counted(len(unused), 'file')}, such as {quoted(unused[0])}: {why}.")
    return table


def _plain(path: str) -> str:
    if len(path) > MAX_PATH_CHARACTERS:
        raise LimitError(f"The path {quoted(path)} passes the limit of {MAX_PATH_CHARACTERS:,} characters. Shorten it.")
    # macOS writes an accent apart from its letter.
    return posixpath.normpath(unicodedata.normalize("NFC", path).replace("\\", "/"))


def _natural_order(path: str) -> list[str]:
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), path), path]


def _members(archive: ZipFile) -> dict[str, ZipInfo]:
    """The files by their paths below any folder that wraps them all."""
    members: dict[str, ZipInfo] = {}
    for member in archive.infolist():
        path = re.sub(r"^(\.\./|/)+", "", _plain(member.filename))
        is_litter = LITTER.search(path) or member.filename.endswith(("/", "\\"))
        if not is_litter and members.setdefault(path, member) is not member:
            raise DataError(f"The ZIP archive holds {quoted(path)} twice. Remove or rename one.")
    return dict(zip(_unwrapped(list(members)), members.values(), strict=True))


def _unwrapped(paths: list[str]) -> list[str]:
    wrapper = posixpath.commonpath([posixpath.dirname(path) for path in paths] or [""])
    return [path.removeprefix(f"{wrapper}/") for path in paths]


def _manifest(tables: list[str]) -> str | None:
    named = [path for path in tables if PurePosixPath(path).stem.lower() == "manifest"] or tables
    if len(named) > 1:
        raise DataError(
            f"The ZIP archive holds the tables {named[0]} and {named[1]}. Name one `manifest`, or keep one."
        )
    return named[0] if named else None


class Finder:
    """The file that a cell of the manifest means: by its path from the manifest, or by the end of its path."""

    def __init__(self, pictures: list[str], folder: str) -> None:
        self.folder = folder
        self.pictures = set(pictures)
        self.by_ending: dict[str, list[str]] = defaultdict(list)
        for path in pictures:
            for ending in (*_endings(path), *_endings(PICTURE_FILE.sub("", path))):
                self.by_ending[ending].append(path)

    def candidates(self, cell: str) -> list[str]:
        path = _plain(cell)
        if (beside := posixpath.normpath(posixpath.join(self.folder, path))) in self.pictures:
            return [beside]
        endings = _endings(path)
        if found := self.by_ending.get(endings[0]):
            return found
        # A path from further up than the archive starts, such as C:\study\scans\1.png.
        for ending in endings[1:]:
            if whole := [path for path in self.by_ending.get(ending, ()) if path.casefold() == ending]:
                return whole
        return []


def _endings(path: str) -> list[str]:
    parts = path.casefold().split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _listed_paths(frame: pd.DataFrame, finder: Finder) -> dict[str, pd.Series]:
    """For each column of pictures, the path of the file in each row."""
    texts = {str(name): cells.astype("str") for name, cells in frame.items() if cells.dtype.kind in "Oi"}
    named = {name: cells for name, cells in texts.items() if cells.str.contains(PICTURE_FILE).any()}
    if named:
        return {name: _found(cells, finder) for name, cells in named.items()}
    # Names without their extensions. Labels such as 0 and 1 could pass for those, but are not distinct.
    bare = [
        name
        for name, cells in texts.items()
        if cells.dropna().is_unique
        and 2 * sum(len(cell) <= MAX_PATH_CHARACTERS and bool(finder.candidates(cell)) for cell in cells.dropna())
        > len(cells)
    ]
    if len(bare) != 1:
        raise DataError(
            "No one column of the manifest names the pictures. Give it a column of paths such as scans/1.png, "
            "or remove it to take labels from the folders."
        )
    is_free = find_column(frame, "image") is None
    return {"image" if is_free else bare[0]: _found(texts[bare[0]], finder)}


def _found(cells: pd.Series, finder: Finder) -> pd.Series:
    paths: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for row, cell in cells.dropna().drop_duplicates().items():
        place: tuple[int, str] = int(str(row)), str(cells.name)
        if not (found := finder.candidates(cell)):
            raise DataError(f"The ZIP archive has no picture {quoted(cell)}. Add it, or empty the cell.", *place)
        if len(found) > 1:
            raise DataError(f"{quoted(cell)} could be {found[0]} or {found[1]}. Write its whole path.", *place)
        if (other := spellings.setdefault(found[0], _plain(cell))) != _plain(cell):
            raise DataError(f"{quoted(cell)} and {quoted(other)} both lead to {found[0]}. Correct one.", *place)
        paths[cell] = found[0]
    return cells.map(paths)


def _table_of_folders(pictures: list[str]) -> Table:
    folders = [path.split("/")[:-1] for path in _unwrapped(pictures)]
    columns: dict[str, list[str | None]] = {"image": [None] * len(pictures)}
    notes = []
    if all(names and names[0].lower() in SPLITS for names in folders):
        columns["split"] = [SPLITS[names.pop(0).lower()] for names in folders]
        notes.append(split_note(columns["split"]))
    if any(folders):
        columns["label"] = [names[0] if names else None for names in folders]
        notes.append("Column label holds the folder that each picture is in.")
    if any(names[1:] for names in folders):
        columns["folder"] = ["/".join(names) if names else None for names in folders]
        notes.append('Column folder holds the folders below. If each is a subject, validate with `"by": "folder"`.')
    return table_of_columns(columns, notes)
