"""How a column's values were rounded. A few strays, such as one imputed mean, do not hide it."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

MOST_DECIMALS = 8
MOST_DIGITS = 6
# Among fewer distinct values, a pattern may be chance.
LEAST_EVIDENCE = 10
SAMPLE = 1_000


def date_step(days: Floats) -> float:
    for per_day in (1, 24, 1_440, 86_400):
        if np.abs(days * per_day - np.rint(days * per_day)).max() < 1e-9 * per_day:
            return 1 / per_day
    return 0.0


def number_step(values: Floats, distinct: Floats) -> float:
    """What the values are multiples of, or 0. `distinct` is sorted."""
    sample = distinct[:: len(distinct) // SAMPLE + 1]
    for decimals in range(MOST_DECIMALS + 1):
        scale = 10.0**decimals
        if np.abs(distinct[[0, -1]]).max() * scale > 1e15:
            break
        if _is_whole(sample * scale).mean() > 0.9 and _is_whole(values * scale).mean() > 0.99:
            multiples = np.rint(distinct * scale)[_is_whole(distinct * scale)].astype(np.int64)
            return float((np.gcd.reduce(multiples) if len(multiples) > LEAST_EVIDENCE else 1) / scale)
    return 0.0


def significant_digits(distinct: Floats, step: float) -> int:
    """As an assay prints them: 0.844, 1.26 and 12.4 have three. 0 if the step says all that there is to say."""
    sample = distinct[:: len(distinct) // SAMPLE + 1]
    for digits in range(1, MOST_DIGITS + 1):
        units = _last_digit(sample, digits)
        is_telling = (units > 1.5 * step) & (sample != 0)
        if is_telling.sum() >= LEAST_EVIDENCE and _is_whole(sample / units)[is_telling].mean() > 0.95:
            return digits
    return 0


def to_digits(values: Floats, digits: int) -> Floats:
    units = _last_digit(values, digits)
    multiples = np.rint(values / units)
    # Dividing by an exact power of ten gives the float that the decimal would be read as.
    return np.where(units < 1, multiples / np.rint(1 / np.minimum(units, 1)), multiples * units)


def _last_digit(values: Floats, digits: int) -> Floats:
    return 10.0 ** (np.floor(np.log10(np.maximum(np.abs(values), 1e-100))) + 1 - digits)


def _is_whole(values: Floats) -> NDArray[np.bool_]:
    return np.abs(values - np.rint(values)) <= 1e-15 * np.abs(values)
