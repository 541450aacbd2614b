"""Adding the columns of one table to the rows of another. No row is ever multiplied, or dropped unasked."""

import re
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal

import numpy as np
import pandas as pd

from latentia.arrays import Flags, Ints
from latentia.errors import DataError, InputError
from latentia.tables.clock import DATE_COLUMNS
from latentia.tables.columns import find_column, require_column
from latentia.tables.limits import check_size
from latentia.tables.notes import counted, listed_rows, quoted
from latentia.tables.numerals import PLAIN_NUMBER
from latentia.tables.pictures import is_picture_column
from latentia.tables.table import Table

ROW = "row"
TIME_COLUMNS = ("TIME", *DATE_COLUMNS)


@dataclass(frozen=True)
class Side:
    """A table and its keys. The key `row` is its row numbers if `by_row_number`, or if no column has that name."""

    name: str
    frame: pd.DataFrame
    keys: list[str]
    by_row_number: bool = False
    times: Mapping[str, pd.Series] = field(default_factory=dict)  # of each row, where its own columns do not tell

    def is_row_number(self, key: str) -> bool:
        return key == ROW and (self.by_row_number or ROW not in self.frame)

    def key_cells(self, key: str) -> pd.Series:
        if self.is_row_number(key):
            return self.frame.index.to_series(name=ROW)
        return self.frame[require_column(self.frame, key, f"it is a key of the {self.name} dataset")]

    @property
    def without_keys(self) -> pd.DataFrame:
        return self.frame.drop(columns=[self.key_cells(key).name for key in self.keys if not self.is_row_number(key)])


@dataclass(frozen=True)
class Joined:
    table: Table  # with the left table's row numbers
    names: dict[str, str]  # what each added column is now called


def join(left: Side, right: Side, *, keep_unmatched: bool = True, suffix: str | None = None) -> Joined:
    notes: list[str] = []
    left_keys, right_keys = keys_of(left, right)
    match = _match(left_keys, right_keys, notes)
    is_matched = match >= 0
    _refuse_later_values(left, right, match)
    notes.append(f"Matched {is_matched.sum():,} of {counted(len(match), 'row')} of the left dataset.")
    if not is_matched.all():
        fate = "Kept with empty cells" if keep_unmatched else "Dropped"
        notes.append(f"{fate}, having no match: {listed_keys(left_keys, ~is_matched)}.")
    if (is_unused := np.bincount(match[is_matched], minlength=len(right.frame)) == 0).any():
        notes.append(f"Not used from the right dataset, having no match: {listed_keys(right_keys, is_unused)}.")
        if set(TIME_COLUMNS) & set(map(str.upper, left.keys)):
            notes.append("To use those whose times fall between the left rows, move the time from `on` to `at`.")
    if shared := int((np.bincount(match[is_matched]) > 1).sum()):
        notes.append(f"Copied to several left rows each: {counted(shared, 'row')} of the right dataset.")

    added = right.without_keys
    check_size(rows=len(match), columns=left.frame.shape[1] + added.shape[1])
    kept = left.frame if keep_unmatched else left.frame[is_matched]
    match = match if keep_unmatched else match[is_matched]
    return side_by_side(kept, added.reset_index(drop=True).reindex(match), match >= 0, suffix, notes)


def keys_of(left: Side, right: Side) -> tuple[list[pd.Series], list[pd.Series]]:
    if len(left.keys) != len(right.keys):
        raise InputError("`on` and `right_on` must name as many columns as each other.")
    return [left.key_cells(key) for key in left.keys], [right.key_cells(key) for key in right.keys]


def key_codes(left: list[pd.Series], right: list[pd.Series], notes: list[str]) -> list[Ints]:
    """For the rows of each side, the same code for the same key. An empty key is -1."""
    count = len(left[0])
    codes = np.zeros(count + len(right[0]), np.int64)
    is_whole = np.ones(len(codes), bool)
    for pair in zip(left, right, strict=True):
        part = _common_codes(*pair, notes)
        is_whole &= part >= 0
        codes = pd.factorize(codes * (part.max() + 2) + part + 1)[0]
    if not np.isin(codes[:count], codes[count:][is_whole[count:]]).any():
        raise DataError(
            f"No key of the left dataset, such as {key_at(left, 0)}, is in the right one, which has keys such as "
            f"{key_at(right, 0)}. Check `on`, and how the keys are spelled."
        )
    return np.split(np.where(is_whole, codes, -1), [count])


def side_by_side(
    kept: pd.DataFrame, added: pd.DataFrame, is_matched: Flags, suffix: str | None, notes: list[str]
) -> Joined:
    added = added.set_axis(kept.index)
    names = _new_names(kept, added, is_matched, suffix, notes)
    return Joined(Table(pd.concat([kept, added[list(names)].rename(columns=names)], axis=1), notes), names)


def renaming(frame: pd.DataFrame, wanted: Mapping[str, str]) -> dict[str, str]:
    """The new name of each column. A name such as z stands for z1, z2 and so on, and for z1_sd with them."""
    names = {name: name for name in frame.columns}
    for old, new in wanted.items():
        numbered = [name for name in frame.columns if re.fullmatch(rf"{re.escape(old)}\d+(_sd)?", name, re.IGNORECASE)]
        if numbered and find_column(frame, old) is None:
            names |= {name: new + name[len(old) :] for name in numbered}
        else:
            names[require_column(frame, old, "`rename` names it, for the right dataset")] = new
    if repeats := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise InputError(f"`rename` gives the right dataset two columns called {repeats[0]}. Choose another name.")
    return names


def _match(left: list[pd.Series], right: list[pd.Series], notes: list[str]) -> Ints:
    """For each left row, the position of the right row with its key, or -1. An empty key matches nothing."""
    left_codes, codes = key_codes(left, right, notes)
    filled = np.flatnonzero(codes >= 0)
    right_codes = codes[filled]
    if (is_repeat := pd.Index(right_codes).duplicated()).any():
        first, second = filled[right_codes == right_codes[is_repeat][0]][:2]
        raise DataError(
            f"The right dataset has the key {key_at(right, second)} here and in row {right[0].index[first]}, so a "
            "left row would be multiplied. Add a key column that tells them apart, or swap `left` and `right`. "
            'For values that change over time, give `"at": "TIME"`.',
            int(right[0].index[second]),
            str(right[0].name),
        )
    return np.append(filled, -1)[pd.Index(right_codes).get_indexer(pd.Index(left_codes))]


def _refuse_later_values(left: Side, right: Side, match: Ints) -> None:
    """A model would learn from them what nobody can know at the time."""
    rows = np.flatnonzero(match >= 0)
    for name in TIME_COLUMNS:
        own, other = find_column(left.frame, name), find_column(right.frame, name)
        taken = right.times.get(name, None if other is None else right.frame[other])
        if own is None or taken is None or not _kind(taken) == _kind(left.frame[own]) != "text":
            continue
        if (is_later := taken.to_numpy()[match[rows]] > left.frame[own].to_numpy()[rows]).any():
            row = rows[is_later.argmax()]
            first = f'give `"at": "{name}"`' if other else f'encode with {name} in `keep`, and give `"at": "{name}"`'
            escape = "" if right.times else f" If {other} is not when the values were measured, `rename` it."
            raise DataError(
                f"This row, at {left.frame[own].iloc[row]}, would get the values of a later {name}, "
                f"{taken.iloc[match[row]]}, from row {right.frame.index[match[row]]} of the right dataset. "
                f"For them to take effect at their own time, {first}.{escape}",
                int(left.frame.index[row]),
                own,
            )


def _kind(cells: pd.Series) -> str:
    if is_picture_column(cells):
        return "pictures"
    return "numbers" if cells.dtype.kind in "biuf" else "dates" if cells.dtype.kind == "M" else "text"


def _common_codes(left: pd.Series, right: pd.Series, notes: list[str]) -> Ints:
    """The same code for the same value, over the left cells and then the right. -1 where a cell is empty."""
    kinds = {_kind(left), _kind(right)}
    if "pictures" in kinds or ("dates" in kinds and len(kinds) > 1):
        raise DataError(
            f"The key {left.name} holds {_kind(left)} on the left, and {right.name} holds {_kind(right)} on the right. "
            "Join on text or numbers, or on dates that both sides have."
        )
    if len(kinds) == 1:
        return pd.factorize(pd.concat([left, right], ignore_index=True))[0]
    notes.append(f"The key {left.name} is text on one side and numbers on the other, and is matched by value.")
    known: dict[Hashable, int] = {}
    parts = []
    for cells in (left, right):
        codes, distinct = pd.factorize(cells)
        common = [known.setdefault(value, len(known)) for value in _exact_values(distinct.tolist(), str(cells.name))]
        parts.append(np.array([*common, -1])[codes])
    return np.concatenate(parts)


def _exact_values(distinct: list[str | float], column: str) -> list[Hashable]:
    """Decimals, since a float would make one key of two long codes."""
    values: dict[Hashable, object] = {}
    for cell in distinct:
        text = cell if isinstance(cell, str) else repr(+cell)
        value = Decimal(text) if len(text) < 100 and re.match(PLAIN_NUMBER, text) else text
        if (other := values.setdefault(value, cell)) != cell:
            raise DataError(
                f"{quoted(other)} and {quoted(cell)} are two keys as text, and one as a number, which is what the "
                "other dataset has. Write the keys alike in both.",
                column=column,
            )
    return list(values)


def key_at(keys: list[pd.Series], position: int) -> str:
    return quoted(", ".join("" if pd.isna(cell := cells.iloc[position]) else str(cell) for cells in keys))


def listed_keys(keys: list[pd.Series], chosen: Flags) -> str:
    return f"{listed_rows(keys[0].index.to_numpy()[chosen])}, from the key {key_at(keys, int(chosen.argmax()))}"


def _new_names(
    kept: pd.DataFrame, added: pd.DataFrame, is_matched: Flags, suffix: str | None, notes: list[str]
) -> dict[str, str]:
    names = {}
    for name in added.columns:
        if (twin := find_column(kept, name)) is None:
            names[name] = name
        elif _agree(kept[twin][is_matched], added[name][is_matched]):
            notes.append(f"Column {twin} is the same in both datasets, and is kept once.")
        elif suffix and find_column(kept, name + suffix) is None and find_column(added, name + suffix) is None:
            names[name] = name + suffix
            notes.append(f"Column {name} of the right dataset is called {name + suffix}.")
        else:
            remedy = "Choose another `suffix`." if suffix else 'Give a `suffix` for the right one, such as "_2".'
            raise DataError(f"Both datasets have this column, with different values. {remedy}", column=name)
    return names


def _agree(left: pd.Series, right: pd.Series) -> bool:
    return _kind(left) == _kind(right) and bool(
        ((left.astype(object) == right.astype(object)) | (left.isna() & right.isna())).all()
    )
