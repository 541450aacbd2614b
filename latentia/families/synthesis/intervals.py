"""Dates that follow another date, such as a discharge. They are modelled as the days between the two.

A stay of four days is lost in a range of years, so a model of the dates themselves would often reverse them.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from latentia.arrays import Floats
from latentia.features.column import Column

LEAST_PAIRS = 10
CLOSE = 0.7  # the spread of an interval, as a share of the date's own


@dataclass(frozen=True)
class Interval:
    start: str
    days: Column  # named as the date that ends the interval

    @classmethod
    def from_json(cls, state: dict[str, Any]) -> Self:
        return cls(state["start"], Column.from_json(state["days"]))


def find_intervals(columns: list[Column], frame: pd.DataFrame) -> list[Interval]:
    """In the table's order. Each date starts from the earlier column that pins it down best, if any does."""
    dates = {column.name: column.values(frame) for column in columns if column.kind == "date"}
    intervals = []
    for at, (name, ends) in enumerate(dates.items()):
        filled = ~np.isnan(ends)
        starts = {other: dates[other][filled] for other in list(dates)[:at]}
        spans = {other: ends[filled] - own for other, own in starts.items() if _are_linked(own, ends[filled])}
        if spans:
            start = min(spans, key=lambda other: spans[other].std())
            intervals.append(Interval(start, Column.learn(pd.DataFrame({name: spans[start]}), name, "number")))
    return intervals


def _are_linked(starts: Floats, ends: Floats) -> bool:
    """Close together, or always in one order though their ranges overlap."""
    if len(ends) < LEAST_PAIRS or np.isnan(starts).any():
        return False
    days = ends - starts
    overlap = starts.max() > ends.min() and ends.max() > starts.min()
    return bool(days.std() < CLOSE * ends.std() or (overlap and days.min() * days.max() >= 0))
