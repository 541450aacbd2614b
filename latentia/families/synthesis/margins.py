"""A numeric column's own distribution, as a rising map from its values to standard normal *scores*.

A value owns an interval of scores, its *cell*. The cell is wide for a common count or a pile at a detection limit, and
narrow for a finely measured number, so one density over scores serves every numeric column.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from latentia.arrays import Floats
from latentia.features.column import Column
from latentia.features.rounding import to_digits

FAR = 40.0  # the score that stands for infinity
# The rows credited to a stretch in which training had no value, and to one between two doses, say, where none can be.
GAP_ROWS = 0.3
FORBIDDEN_ROWS = 1e-4
LEAST_PILE = 5
TAIL_ROWS = 5
# Scores beyond the training range at which the map has a knot. One far knot would cost the near values their digits.
BEYOND = np.array([1, 1e2, 1e4, 1e6])


@dataclass(frozen=True)
class Cells:
    lower: Floats
    width: Floats
    centre: Floats
    # Taken from the log probability of the cell, it leaves a density in the column's units. 0 for counts and piles.
    log_unit: Floats


@dataclass(frozen=True)
class Margin:
    column: Column
    knots: Floats  # [2, knot]: values, and their scores
    piles: Floats  # the values that many rows share
    step: float  # the column's own, or else one too small to join two values

    @classmethod
    def learn(cls, column: Column, values: Floats) -> Self:
        values = _written(column, _without_lone_extremes(column, values[~np.isnan(values)]))
        # A grade or dose that only withheld rows have counts as one row.
        distinct, counts = np.unique(np.append(values, np.setdiff1d(column.support, values)), return_counts=True)
        if not len(distinct):
            distinct, counts = np.unique([column.low, column.high], return_counts=True)
        least_step = 1e-12 * max(abs(column.low), abs(column.high))
        step = column.step or max(np.diff(distinct).min(initial=column.high - column.low) / 2, least_step) or 1.0
        edges = np.column_stack(_edges(column, distinct, step)).ravel()
        ranks = np.column_stack([counts.cumsum() - counts, counts.cumsum()]).ravel() + 0.5
        total = counts.sum() + 1
        is_common = counts >= (1 if column.support else max(LEAST_PILE, total / 30))
        # Both edges of a pile, and the facing edges of its neighbours, so that no mass leaks into the space between.
        required = np.add.outer(2 * np.flatnonzero(is_common), [-1, 0, 1, 2]).ravel().clip(0, len(edges) - 1)
        chosen = _needed_knots(edges, ranks, total, np.union1d(required, [0, len(edges) - 1]))
        is_pile = is_common | (np.isin(np.arange(len(edges)), chosen).reshape(-1, 2).all(1) & (counts > 1))
        chosen = chosen[np.append(True, np.diff(edges[chosen]) > step / 4)]
        rows = np.append(0.5, np.diff(ranks[chosen]).clip(FORBIDDEN_ROWS if column.support else GAP_ROWS)).cumsum()
        return cls(column, np.stack([edges[chosen], ndtri(rows / (rows[-1] + 0.5))]), distinct[is_pile], float(step))

    def cells(self, values: Floats) -> Cells:
        start, end = _edges(self.column, values, self.step)
        lower, upper = np.interp(start, *self._map), np.interp(end, *self._map)
        is_pile = self._piles_then_none[self.piles.searchsorted(values)] == values
        if self.column.step or self.column.digits:
            width, log_unit = upper - lower, np.log(np.maximum(end - start, self.step)) * (self.column.kind != "count")
        else:
            # The difference of two scores has no digits left when the step is tiny.
            width = np.where(is_pile, upper - lower, self._slopes[self.knots[0].searchsorted(values)] * self.step)
            log_unit = np.log(self.step) * ~is_pile
        # Draws beyond the range are moved to its ends, so a pile at an end owns the whole tail.
        is_first = is_pile & (start < self.knots[0, 0] + self.step / 4)
        is_last = is_pile & (end > self.knots[0, -1] - self.step / 4)
        width = np.maximum(width, 1e-30) + is_first * (lower + FAR) + is_last * (FAR - upper)
        return Cells(np.where(is_first, -FAR, lower), width, _middle(lower, upper), log_unit)

    def centres(self, values: Floats) -> Floats:
        """Of the values' cells."""
        start, end = _edges(self.column, values, self.step)
        return _middle(np.interp(start, *self._map), np.interp(end, *self._map))

    def values(self, scores: NDArray[np.floating]) -> Floats:
        (places, knot_scores), inset = self.knots, 1e-3 * self.step  # the outer edges are half-way cases for rounding
        values = np.interp(scores, knot_scores, places).clip(places[0] + inset, places[-1] - inset)
        if len(self.piles) and not self.column.step:
            nearest = self.piles[np.searchsorted((self.piles[1:] + self.piles[:-1]) / 2, values)]
            values = np.where(np.abs(values - nearest) <= 0.501 * self.step, nearest, values)
        return _written(self.column, values)

    def within_range(self, values: Floats) -> Floats:
        return values.clip(*self.values(np.array([-FAR, FAR])))

    @cached_property
    def _slopes(self) -> Floats:
        """Beyond the training range, the map goes on at its mean slope."""
        places, scores = self.knots
        mean = (scores[-1] - scores[0]) / (places[-1] - places[0])
        return np.concatenate([[mean], np.diff(scores) / np.diff(places), [mean]])

    @cached_property
    def _map(self) -> tuple[Floats, Floats]:
        reach = np.stack([BEYOND / self._slopes[0], BEYOND])
        places, scores = np.hstack([self.knots[:, :1] - reach[:, ::-1], self.knots, self.knots[:, -1:] + reach])
        return places, scores

    @cached_property
    def _piles_then_none(self) -> Floats:
        return np.append(self.piles, np.nan)


def _middle(lower: Floats, upper: Floats) -> Floats:
    return ndtri(((ndtr(lower) + ndtr(upper)) / 2).clip(1e-5, 1 - 1e-5))


def _without_lone_extremes(column: Column, values: Floats) -> Floats:
    """Draws gather at the ends of the range, so an end that only one row has would give that row away.

    It moves half-way to its neighbour. If it lies further out than the tail is long, it leaves no trace at all.
    """
    if column.support or len(values) < TAIL_ROWS:
        return values
    values = np.sort(values)
    for tail in (values[:TAIL_ROWS], values[::-1][:TAIL_ROWS]):
        tail[0] = tail[1] + min(tail[0] - tail[1], tail[1] - tail[-1], key=abs) / 2
    return values


def _written(column: Column, values: Floats) -> Floats:
    if column.digits:
        values = np.where(np.abs(values) >= column.step * 10**column.digits, to_digits(values, column.digits), values)
    return column.rounded(values)


def _edges(column: Column, values: Floats, step: float) -> tuple[Floats, Floats]:
    """Of the range that is rounded to each value. With three significant digits, 0.9995 to 1.005 are all 1.00."""
    if not column.digits:
        return values - step / 2, values + step / 2

    def half_step(near: Floats) -> Floats:
        return np.maximum(step, 10.0 ** (np.floor(np.log10(np.abs(near).clip(step))) + 1 - column.digits)) / 2

    nudge = 1e-9 * np.abs(values)
    return values - half_step(values - nudge), values + half_step(values + nudge)


def _needed_knots(edges: Floats, ranks: Floats, total: int, required: NDArray[np.intp]) -> NDArray[np.intp]:
    """Splits each stretch where a straight line misses the ranks by more than chance would.

    A knot at every quantile would copy a small table's values, and a fixed few would bridge the gap between two modes.
    """
    scores = ndtri(ranks / total)
    knots = required.tolist()
    stretches = list(pairwise(knots))
    while stretches:
        first, last = stretches.pop()
        if last - first < 2:
            continue
        ends, inner = [first, last], slice(first + 1, last)
        misses = np.abs(total * ndtr(np.interp(edges[inner], edges[ends], scores[ends])) - ranks[inner])
        if misses.max() > 1 + np.sqrt(ranks[last] - ranks[first]):
            knots.append(worst := first + 1 + int(misses.argmax()))
            stretches += [(first, worst), (worst, last)]
    return np.sort(knots)
