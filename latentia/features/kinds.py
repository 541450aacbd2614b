"""What kind of thing a column holds."""

import re
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentia.tables.column_types import CODE
from latentia.tables.numerals import PLAIN_NUMBER
from latentia.tables.pictures import is_picture_column

Kind = Literal["number", "count", "category", "date", "constant", "identifier", "text", "picture"]

MOST_LEVELS = 1_000
# Up to this many distinct cells prove nothing: a short table has few repeats, and a scale may run 1, 2, 3, 3a.
FEW_VALUES = 12
# With fewer rows, whole numbers may be close together and all distinct by chance.
LEAST_NUMBERED_ROWS = 100
SUBJECT_NAME = re.compile(
    r"id|mrn|eid|rid|u?subjid|subject|subj|patient|participant|person"
    r"|(subj|sub|subject|pt|pat|patient|participant|person|animal|donor|volunteer|case)[\W_]?(id|no|nr|num|nbr|number)",
    re.IGNORECASE,
)
IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|mrn|u?subjid)$|^id[\W_]|^(record|row|sample)[\W_]?(id|no|number)$|^rownames$)|[a-z]I[Dd]$"
)
PERSONAL_NAME = re.compile(
    r"((first|last|full|given|family|middle|maiden|sur|fore|patient|subject|participant|pt)[\W_]?)?name"
    r"|(.*[\W_])?(initials|(tele)?phone|e-?mail|address|ssn|passport)([\W_]?(no|nr|number))?"
    r"|(nhs|hospital|insurance|mobile)[\W_]?(no|nr|number)",
    re.IGNORECASE,
)
REMARK_NAME = re.compile(r"(.*[\W_])?(note|comment|remark)s?", re.IGNORECASE)


def kind_of(name: str, cells: pd.Series) -> Kind:
    """A count is any whole number from 0 up. Two numbers, such as 0 and 1, are a category."""
    if is_picture_column(cells):
        return "picture"
    if cells.dtype.kind == "f" and _are_fractions(cells.to_numpy()[:1_000]):
        return "number"
    filled = cells.dropna()
    distinct = pd.Series(filled.unique())
    if cells.dtype.kind not in "fiubM" and _are_remarks(name, len(cells), filled, distinct):
        return "text"
    if len(distinct) <= 1:
        # A box that is either ticked or empty still varies.
        return "category" if 0 < len(filled) < len(cells) else "constant"
    if cells.dtype.kind == "M":
        return "date"
    if cells.dtype.kind in "fiub":
        return _numeric_kind(name, filled, distinct)
    return _text_kind(name, filled, distinct.astype("str"))


def is_named_as_identifier(name: str) -> bool:
    return bool(SUBJECT_NAME.fullmatch(name) or IDENTIFIER_NAME.search(name) or PERSONAL_NAME.fullmatch(name))


def _are_remarks(name: str, rows: int, filled: pd.Series, distinct: pd.Series) -> bool:
    """A few phrases in a mostly empty column would pass for rare levels, and be copied word for word."""
    is_worded = bool(distinct.astype("str").str.contains(" ", regex=False).any())
    never_repeats = len(distinct) == len(filled) < rows / 4 and rows > FEW_VALUES
    return is_worded and (never_repeats or bool(REMARK_NAME.fullmatch(name)))


def _are_fractions(values: NDArray[np.floating]) -> bool:
    """Enough to settle most columns of measurements from their first rows."""
    values = values[np.isfinite(values)]
    has_third = ((values > values.min(initial=np.inf)) & (values < values.max(initial=-np.inf))).any()
    return bool(has_third and (values != np.rint(values)).any())


def _numeric_kind(name: str, filled: pd.Series, distinct: pd.Series) -> Kind:
    values = distinct.to_numpy(np.float64)
    is_whole = bool((values == np.rint(values)).all())
    if len(values) == 2 and (is_whole or len(filled) > FEW_VALUES):
        return "category"
    if not is_whole:
        return "number"
    if (len(values) == len(filled) and _number_the_rows(values)) or is_named_as_identifier(name):
        return "identifier"
    return "count" if values.min() >= 0 else "number"


def _number_the_rows(values: NDArray[np.float64]) -> bool:
    """From 0 or 1, in order. A filter or a split leaves gaps in the count, or shuffles it."""
    if len(values) > FEW_VALUES and values[0] in (0, 1) and (np.diff(values) == 1).all():
        return True
    # A measurement that crowded into so narrow a range would repeat itself.
    return len(values) >= LEAST_NUMBERED_ROWS and 0 <= values.min() <= values.max() < 4 * len(values)


def _text_kind(name: str, filled: pd.Series, distinct: pd.Series) -> Kind:
    if is_named_as_identifier(name) and len(distinct) > 2:
        return "identifier"
    is_number = distinct.str.match(PLAIN_NUMBER)
    if is_number.sum() > FEW_VALUES and is_number.mean() > 0.8 and not distinct.str.match(CODE).any():
        # A stray "<0.5" is then refused with its row, where a category would hide it.
        return "number"
    if len(distinct) <= FEW_VALUES or len(distinct) <= min(MOST_LEVELS, len(filled) / 2):
        return "category"
    return "text" if distinct.str.contains(" ", regex=False).mean() > 0.5 else "identifier"
