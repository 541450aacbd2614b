"""Designs made of another's subjects."""

from dataclasses import replace
from typing import Any

import numpy as np

from latentia.arrays import Floats, Ints
from latentia.solver.design import Design, lay_out
from latentia.tables.events import Events

VARIED_SHARE = 0.6  # of the subjects, for each kind of change
DOSE_SPREAD = 2.0  # doses are scaled by up to this factor, either way
LEAST_KEPT = 0.1


def chosen(design: Design, subjects: Ints) -> Design:
    """With the design's own latents and likelihood, whichever occasions and censoring these subjects have."""
    made = design.part(subjects)
    structure = replace(made.structure, censored=design.structure.censored)
    return replace(made, structure=structure, tolerance=design.tolerance)


def varied(design: Design, subjects: Ints, rng: np.random.Generator) -> Design:
    """These subjects, some with other doses, some with their samples moved, and some with fewer of them fitted."""
    events, dosed, seen = design.rows_of(subjects)

    def for_some(changes: Any, usual: float) -> Any:
        return np.where(rng.random(len(subjects)) < VARIED_SHARE, changes, usual)[events.subject]

    factor = for_some(DOSE_SPREAD ** rng.uniform(-1, 1, len(subjects)), 1)
    rate = np.where(events.rate > 0, factor * events.rate, events.rate)
    time = events.time + for_some(1, 0) * _shifts(events, rng)
    is_kept = rng.random(len(seen.row)) < for_some(rng.uniform(LEAST_KEPT, 1, len(subjects)), 1)[seen.row]
    events = replace(events, time=time, amount=factor * events.amount, rate=rate)
    seen = replace(seen, is_fitted=seen.is_fitted & is_kept)
    return lay_out(design.model, events, dosed, seen, design.structure.occasions)


def _shifts(events: Events, rng: np.random.Generator) -> Floats:
    """Samples at one time move together, less than half way to the next row. Doses and first rows stay."""
    gaps = np.diff(events.time, prepend=0)
    gaps[events.first_row[:-1]] = -1
    opens = gaps != 0
    before = gaps[opens].clip(0)
    after = np.append(before[1:], 0)
    may_move = np.logical_and.reduceat(events.is_sample, np.flatnonzero(opens)) & (before > 0)
    shares = rng.uniform(-0.49, 0.49, len(before)) * may_move
    return (shares * np.where((shares > 0) & (after > 0), after, before))[np.cumsum(opens) - 1]
