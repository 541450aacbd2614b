"""Fills a table's empty cells with what the VAE expects there, had they been recorded."""

import numpy as np
import pandas as pd

from latentia.arrays import Floats
from latentia.errors import InputError
from latentia.families.options import PredictOptions
from latentia.families.synthesis.copula import Matrix
from latentia.families.vae.completion import completions
from latentia.families.vae.table import TableAutoencoder
from latentia.runtime import Runtime
from latentia.tables.frames import Cells

DRAWS = 256


def filled_columns(
    network: TableAutoencoder,
    data: pd.DataFrame,
    conditions: Matrix,
    options: PredictOptions,
    runtime: Runtime,
) -> dict[str, Cells]:
    """A number's mean, and a category's most probable level. `interval` adds limits, and that level's probability."""
    coding = network.coding
    codes = coding.codes(data)
    places = {margin.column.name: at for at, margin in enumerate(coding.margins)}
    for at, choice in enumerate(coding.choices, len(coding.margins)):
        if choice.column.has_levels:
            places[choice.column.name] = at
            codes[codes[:, at] == len(choice.column.levels), at] = np.nan
        else:
            codes[:, at] = 0
    tails = [(1 - options.interval) / 2, (1 + options.interval) / 2] if options.interval else []
    given = codes.copy()
    links = [(places[interval.start], places[interval.days.name]) for interval in coding.intervals]
    for column in coding.columns:
        if column.kind == "date":
            given[:, places[column.name]] = column.values(data)
    estimates, certainty = np.repeat(given[None], 1 + len(tails), axis=0), np.ones_like(codes)
    gapped = np.flatnonzero(np.isnan(codes).any(1))
    for part in completions(
        network, codes[gapped], conditions[gapped], DRAWS, options.drawn_seed, runtime, may_be_empty=False
    ):
        rows, weights = gapped[part.rows], part.log_weight.softmax(0).numpy()
        completed = _with_dates(part.codes, given[rows], links)
        for at in np.flatnonzero(np.isnan(given[rows]).any(0)).tolist():
            is_gap = np.isnan(given[rows, at])
            guesses, weight = completed[:, is_gap, at], weights[:, is_gap]
            if at >= len(coding.margins):
                estimates[0, rows[is_gap], at], certainty[rows[is_gap], at] = _most_probable(guesses, weight)
            else:
                limits = [np.quantile(guesses, tail, 0, weights=weight, method="inverted_cdf") for tail in tails]
                estimates[:, rows[is_gap], at] = [(weight * guesses).sum(0), *limits]

    own: dict[str, Cells] = {}
    extras: dict[str, Cells] = {}
    for column in coding.columns:
        name, at = column.name, places[column.name]
        values = estimates[..., at]
        if column.kind == "date":
            values = np.where(np.isnan(given[:, at]), column.rounded(values), values)
        own[name] = column.cells(values[0])
        if tails and column.has_levels:
            extras[f"{name}_prob"] = certainty[:, at]
        elif tails:
            extras |= {f"{name}_lower": column.cells(values[1]), f"{name}_upper": column.cells(values[2])}
    if clashes := own.keys() & extras.keys():
        raise InputError(f"`interval` would add a column {min(clashes)}, and the model has one. Rename it and refit.")
    return own | extras


def _with_dates(codes: Floats, given: Floats, links: list[tuple[int, int]]) -> Floats:
    """Guesses [draw, row, code] with a date for each interval's length. Any known date fixes those linked to it."""
    dated = np.repeat(given[None], len(codes), axis=0)

    def fill(at: int, values: Floats) -> None:
        dated[..., at] = np.where(np.isnan(dated[..., at]), values, dated[..., at])

    surest_first = sorted(links, key=lambda link: np.ptp(codes[..., link[1]]))
    for start, end in surest_first + links[::-1]:
        fill(end, dated[..., start] + codes[..., end])
        fill(start, dated[..., end] - codes[..., end])
    starts = {end: start for start, end in links}
    for at in range(codes.shape[-1]):
        fill(at, codes[..., at] + (dated[..., starts[at]] if at in starts else 0))
    return dated


def _most_probable(levels: Floats, weights: Floats) -> tuple[Floats, Floats]:
    shares = np.zeros((int(levels.max()) + 1, levels.shape[1]))
    np.add.at(shares, (levels.astype(np.intp), np.arange(levels.shape[1])), weights)
    return shares.argmax(0).astype(float), shares.max(0)
