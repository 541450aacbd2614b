"""The visual predictive check: quantiles of the data, beside the same quantiles of simulated replicates."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentia.arrays import Floats
from latentia.checks.binning import bin_starts
from latentia.errors import InputError, LimitError

INTERVAL = np.array([0.025, 0.5, 0.975])
MAX_BINS = 2_000
MAX_KEPT_QUANTILES = 100_000_000
NEGLIGIBLE_PREDICTION = 1e-8  # of the stratum's largest
RESERVED_NAMES = {"x", "y", "x_from", "x_to", "count", "quantile", "observed", "lower", "median", "upper", "outside"}


@dataclass(frozen=True)
class Bin:
    samples: NDArray[np.intp]
    x: float | str
    x_from: float | str
    x_to: float | str


def visual_predictive_check(
    *,
    x: NDArray[Any] | pd.Series,
    observed: Floats,
    strata: pd.DataFrame,
    simulated: Iterable[Floats],
    quantiles: Sequence[float],
    bins: int | list[float] | None,
    typical: Floats | None = None,
    limit: Floats | None = None,
    is_indicator: NDArray[np.bool_] | None = None,
) -> pd.DataFrame:
    """One row for each stratum, bin and quantile.

    `simulated` yields blocks [replicates, samples] of values that are not yet censored. An observation is -inf or inf
    where it is censored, and NaN where the sample is to be left out. `typical` turns on prediction correction.
    A stratum of indicators has one row for each bin, with no `quantile`, which holds their mean.
    """
    if clash := RESERVED_NAMES.intersection(strata.columns):
        raise InputError(f"The check has a column {min(clash)} of its own. Rename that column to stratify by it.")
    levels = np.unique(np.asarray(quantiles, dtype=float))
    stratum_bins = _bin_strata(np.asarray(x), ~np.isnan(observed), strata, bins)
    all_bins = [one for stratum in stratum_bins for one in stratum]
    factor = np.ones(len(observed)) if typical is None else _correction(typical, stratum_bins)
    averaged = [is_indicator is not None and bool(is_indicator[one.samples[0]]) for one in all_bins]
    limits = np.full(len(observed), np.nan) if limit is None else limit
    is_below = (observed == -np.inf) | (observed < limits)

    # A quantile is known if it is the same wherever the censored values lie, from -inf up to their limits.
    extremes = np.where(is_below, [np.full(len(observed), -np.inf), np.fmax(limits, -np.inf)], observed)
    lowest, highest = _bin_quantiles(extremes, factor, all_bins, levels, averaged)
    seen = np.where((lowest == highest) & np.isfinite(lowest), lowest, np.nan).ravel()

    replicate_quantiles, replicate_shares = [], []
    for block in _checked(simulated, all_bins, len(levels)):
        replicate_quantiles.append(_bin_quantiles(block, factor, all_bins, levels, averaged).reshape(len(block), -1))
        if limit is not None:
            replicate_shares.append(_bin_shares(block < limit, all_bins))
    lower, median, upper = _interval(replicate_quantiles)

    per_bin = {name: [getattr(one, name) for one in all_bins] for name in ("x", "x_from", "x_to")}
    firsts = np.repeat([one.samples[0] for one in all_bins], len(levels))
    columns = {
        **{name: strata[name].array.take(firsts) for name in strata.columns},
        **{name: np.repeat(values, len(levels)) for name, values in per_bin.items()},
        "count": np.repeat([len(one.samples) for one in all_bins], len(levels)),
        "quantile": np.tile(levels, len(all_bins)),
        "observed": seen,
        "lower": _finite(lower),
        "median": _finite(median),
        "upper": _finite(upper),
        "outside": (seen < lower) | (seen > upper),
    }
    if limit is not None:
        has_limit = _bin_shares(~np.isnan(limit)[None], all_bins)[0] > 0
        shares = [_bin_shares(is_below[None], all_bins)[0], *_interval(replicate_shares)]
        for name, share in zip(("observed", "lower", "median", "upper"), shares, strict=True):
            columns[f"below_{name}"] = np.repeat(np.where(has_limit, share, np.nan), len(levels))
    table, is_mean = pd.DataFrame(columns), np.repeat(averaged, len(levels))
    table = table[~is_mean | (table["quantile"] == levels[0]).to_numpy()]
    return table.assign(quantile=table["quantile"].mask(is_mean[table.index])).reset_index(drop=True)


def _bin_strata(
    x: NDArray[Any], is_used: NDArray[np.bool_], strata: pd.DataFrame, bins: int | list[float] | None
) -> list[list[Bin]]:
    is_numeric = x.dtype.kind in "fiub"
    if unplaced := int((is_used & (~np.isfinite(x) if is_numeric else pd.isna(x))).sum()):
        raise InputError(f"`x` has no value for {unplaced:,} of the samples. Leave them out with `where`.")
    if bins is not None and not is_numeric:
        raise InputError("`x` is text, so each of its levels is a bin. Leave out `bins`.")
    stratum: NDArray[Any] = np.zeros(len(x), dtype=np.intp)
    if strata.shape[1]:
        stratum = strata.groupby(list(strata.columns), dropna=False).ngroup().to_numpy()
    used = np.flatnonzero(is_used)
    found, total = [], 0
    for samples in _groups(used, stratum[used]):
        found.append(_numeric_bins(samples, x, bins) if is_numeric else _level_bins(samples, x))
        if (total := total + len(found[-1])) > MAX_BINS:
            raise LimitError(f"The check has more than {MAX_BINS:,} bins. Ask for fewer bins or fewer strata.")
    if not total:
        raise InputError("No observation falls in any bin. Check `bins`, `where` and the observed column.")
    return [one for one in found if one]


def _groups(samples: NDArray[np.intp], keys: NDArray[Any]) -> list[NDArray[np.intp]]:
    order = np.argsort(keys, kind="stable")
    starts = np.unique(keys[order], return_index=True)[1]
    return np.split(samples[order], starts[1:]) if len(samples) else []


def _level_bins(samples: NDArray[np.intp], x: NDArray[Any]) -> list[Bin]:
    return [Bin(group, *[str(x[group[0]])] * 3) for group in _groups(samples, x[samples].astype(str))]


def _numeric_bins(samples: NDArray[np.intp], x: NDArray[Any], bins: int | list[float] | None) -> list[Bin]:
    x = x.astype(np.float64, copy=False)
    if isinstance(bins, list):
        samples = samples[(x[samples] >= bins[0]) & (x[samples] <= bins[-1])]
        position = np.searchsorted(bins[:-1], x[samples], side="right")
        return [
            Bin(group, float(np.median(x[group])), float(bins[end - 1]), float(bins[end]))
            for group, end in zip(_groups(samples, position), np.unique(position), strict=True)
        ]
    # A time after dose is a difference, so one nominal time comes in several roundings.
    rounded = np.round(x[samples], 10 - int(np.log10(np.abs(x[samples]).max() or 1)))
    position = np.searchsorted(bin_starts(rounded, bins), rounded, side="right")
    return [
        Bin(group, float(np.median(x[group])), x[group].min(), x[group].max()) for group in _groups(samples, position)
    ]


def _correction(typical: Floats, stratum_bins: list[list[Bin]]) -> Floats:
    """Bergstrand et al. 2011: scale each value by its bin's median population prediction over its own.

    A sample predicted to be zero has no such ratio. It stays as it is, in the data and in the replicates alike.
    """
    factor = np.ones(len(typical))
    for stratum in stratum_bins:
        predictions = typical[np.concatenate([one.samples for one in stratum])]
        negligible = NEGLIGIBLE_PREDICTION * np.abs(predictions).max()
        if not np.isfinite(negligible) or predictions.min() < -negligible:
            raise InputError(
                f"Prediction correction needs finite predictions of 0 or more; the lowest is {predictions.min():g}. "
                "Turn it off and use `stratify`, or observe the response on its natural scale."
            )
        for one in stratum:
            if len(scaled := one.samples[typical[one.samples] > negligible]):
                factor[scaled] = np.median(typical[scaled]) / typical[scaled]
    return factor


def _checked(simulated: Iterable[Floats], bins: list[Bin], levels: int) -> Iterator[Floats]:
    used = np.concatenate([one.samples for one in bins])
    replicates = 0
    for block in simulated:
        if np.isnan(block.min(axis=0)[used]).any():
            raise InputError("The model simulates values that are not numbers. Check its equations and variances.")
        if (replicates := replicates + len(block)) * len(bins) * levels > MAX_KEPT_QUANTILES:
            raise LimitError(f"Replicates, bins and quantiles multiply to over {MAX_KEPT_QUANTILES:,}. Ask for fewer.")
        yield block


def _sorted_quantiles(ordered: Floats, levels: Floats) -> Floats:
    """NumPy's and R's default quantile along the last axis, but one that lets an infinity through."""
    position = np.round(levels * (ordered.shape[-1] - 1), 9)
    left, right = ordered[..., np.floor(position).astype(int)], ordered[..., np.ceil(position).astype(int)]
    with np.errstate(invalid="ignore"):
        return np.where(np.isinf(left) | (left == right), left, left + (position % 1) * (right - left))


def _bin_quantiles(block: Floats, factor: Floats, bins: list[Bin], levels: Floats, averaged: list[bool]) -> Floats:
    """[replicates, samples] to [replicates, bins, quantiles]."""
    found = np.empty((len(block), len(bins), len(levels)))
    for at, one in enumerate(bins):
        if averaged[at]:
            found[:, at] = block.take(one.samples, axis=1).mean(axis=1, keepdims=True)
            continue
        values = block.take(one.samples, axis=1) * factor[one.samples]
        values.sort(axis=1)
        found[:, at] = _sorted_quantiles(values, levels)
    return found


def _bin_shares(chosen: NDArray[np.bool_], bins: list[Bin]) -> Floats:
    return np.stack([chosen.take(one.samples, axis=1).mean(axis=1) for one in bins], axis=1)


def _interval(blocks: list[Floats]) -> Floats:
    values = np.concatenate(blocks).T
    values.sort(axis=1)
    return _sorted_quantiles(values, INTERVAL).T


def _finite(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, np.nan)
