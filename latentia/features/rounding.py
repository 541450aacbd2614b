"""How a column's values were rounded. A few strays, such as one imputed mean, do not hide it."""

import numpy as np
from numpy.typing import NDArray

from latentia.arrays import Floats

MOST_DECIMALS = 8
MOST_DIGITS = 6
# Among fewer distinct values, a pattern may be chance.
LEAST_EVIDENCE = 10
SAMPLE = 1_000
GLIMPSED_ROWS = 2_000
# Random, since an even stride could keep in step with a table's repeating rows.
_GLIMPSE = np.sort(np.random.default_rng(0).random(GLIMPSED_ROWS))


def telling_values(values: Floats) -> Floats:
    """The distinct values in order, or those of a sample if it shows that there are many."""
    if len(values) > 5 * GLIMPSED_ROWS:
        distinct = np.unique(values[(_GLIMPSE * len(values)).astype(np.intp)])
        if len(distinct) > GLIMPSED_ROWS / 2:
            return distinct
    return np.unique(values)


def date_step(days: Floats) -> float:
    for per_day in (1, 24, 1_440, 86_400):
        if np.abs(days * per_day - np.rint(days * per_day)).max() < 1e-9 * per_day:
            return 1 / per_day
    return 0.0


def number_step(values: Floats, distinct: Floats, largest: float) -> float:
    """What the values are multiples of, or 0. `distinct` has their `telling_values`."""
    scales = 10.0 ** np.arange(MOST_DECIMALS + 1)
    scales = scales[scales <= 1e15 / max(largest, 1)]
    sample = distinct[:: len(distinct) // SAMPLE + 1]
    for scale in scales[_is_whole(scales[:, None] * sample).mean(axis=1) > 0.9]:
        if (is_whole := _is_whole(values * scale)).mean() > 0.99:
            multiples = np.rint(distinct * scale)[_is_whole(distinct * scale)].astype(np.int64)
            if len(multiples) <= LEAST_EVIDENCE or np.gcd.reduce(multiples) == 1:
                return float(1 / scale)
            return float(np.gcd.reduce(np.rint(values[is_whole] * scale).astype(np.int64)) / scale)
    return 0.0


def significant_digits(distinct: Floats, step: float) -> int:
    """As an assay prints them: 0.844, 1.26 and 12.4 have three. 0 if the step says all that there is to say."""
    sample = distinct[:: len(distinct) // SAMPLE + 1]
    powers, power_of = np.unique(_leading_power(sample), return_inverse=True)
    units = (10.0 ** (powers - np.arange(MOST_DIGITS)[:, None]))[:, power_of]
    is_telling = (units > 1.5 * step) & (sample != 0)
    telling, whole = is_telling.sum(axis=1), (is_telling & _is_whole(sample / units)).sum(axis=1)
    holds = (telling >= LEAST_EVIDENCE) & (whole > 0.95 * telling)
    return int(holds.argmax()) + 1 if holds.any() else 0


def to_digits(values: Floats, digits: int) -> Floats:
    units = 10.0 ** (_leading_power(values) + 1 - digits)
    multiples = np.rint(values / units)
    # Dividing by an exact power of ten gives the float that the decimal would be read as.
    return np.where(units < 1, multiples / np.rint(1 / np.minimum(units, 1)), multiples * units)


def _leading_power(values: Floats) -> Floats:
    return np.floor(np.log10(np.maximum(np.abs(values), 1e-100)))


def _is_whole(values: Floats) -> NDArray[np.bool_]:
    return np.abs(values - np.rint(values)) <= 1e-15 * np.abs(values)
