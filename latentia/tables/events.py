"""A table in NONMEM's layout, checked and turned into arrays."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Events:
    """One entry per row. Rows are grouped by subject, in order of first appearance, and otherwise keep file order."""

    table: pd.DataFrame  # the rows in that order; the index holds their row numbers
    ids: list[str]
    first_row: Ints  # subject s has the entries first_row[s]:first_row[s + 1]
    subject: Ints
    time: Floats
    is_dose: Flags  # EVID 1 or 4
    is_reset: Flags  # EVID 3 or 4
    is_sample: Flags  # EVID 0: predicted and simulated, whether or not it has a value
    is_ignored: Flags  # MDV 1: its value is never fitted
    amount: Floats  # this and the rest are 0 where they do not apply
    rate: Floats  # -1: the model gives the rate; -2: the model gives the duration
    interval: Floats
    additional: Ints
    steady: Ints
    censored: Ints  # 1: the true value is below the recorded one; -1: above
