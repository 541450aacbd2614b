"""Designs made of another's subjects."""

from dataclasses import replace
from typing import Any

import numpy as np

from latentia.solver.design import Design, lay_out, row_fields
from latentia.solver.lanes import Ints
from latentia.solver.observations import Observations
from latentia.solver.timeline import counting
from latentia.tables.events import Events

VARIED_SHARE = 0.6  # of the subjects, for each kind of change
DOSE_SPREAD = 2.0  # doses are scaled by up to this factor, either way
LEAST_KEPT = 0.1


def chosen(design: Design, subjects: Ints) -> Design:
    """With the design's own latents and likelihood, whichever occasions and censoring these subjects have."""
    made = lay_out(design.model, *_gather(design, subjects), design.structure.occasions)
    structure = replace(made.structure, censored=design.structure.censored)
    return replace(made, structure=structure, tolerance=design.tolerance)


def varied(design: Design, subjects: Ints, rng: np.random.Generator) -> Design:
    """These subjects, some with other doses, some with their samples moved, and some with fewer of them fitted."""
    events, dosed, seen = _gather(design, subjects)

    def for_some(changes: Any, usual: float) -> Any:
        return np.where(rng.random(len(subjects)) < VARIED_SHARE, changes, usual)[events.subject]

    factor = for_some(DOSE_SPREAD ** rng.uniform(-1, 1, len(subjects)), 1)
    rate = np.where(events.rate > 0, factor * events.rate, events.rate)

    # A sample moves less than half way to the next row, which keeps the order.
    before = np.diff(events.time, prepend=0).clip(0)
    before[events.first_row[:-1]] = 0
    after, lasts = np.roll(before, -1), events.first_row[1:] - 1
    after[lasts] = before[lasts]
    move = rng.uniform(-0.49, 0.49, len(before)) * for_some(1, 0) * events.is_sample
    time = events.time + move * np.where(move > 0, after, before)

    is_kept = rng.random(len(seen.row)) < for_some(rng.uniform(LEAST_KEPT, 1, len(subjects)), 1)[seen.row]
    events = replace(events, time=time, amount=factor * events.amount, rate=rate)
    seen = replace(seen, is_fitted=seen.is_fitted & is_kept)
    return lay_out(design.model, events, dosed, seen, design.structure.occasions)


def _gather(design: Design, subjects: Ints) -> tuple[Events, Ints, Observations]:
    events, lengths = design.events, np.diff(design.events.first_row)[subjects]
    first_row, (subject, place) = np.append(0, np.cumsum(lengths)), counting(lengths)
    rows = events.first_row[subjects][subject] + place
    own: dict[str, Any] = {name: values[rows] for name, values in row_fields(events).items()} | {
        "table": events.table.iloc[rows],
        "ids": [events.ids[k] for k in subjects],
        "first_row": first_row,
        "subject": subject,
    }
    owner, place = counting(np.diff(design.samples.first)[subjects])
    samples = design.samples.first[subjects][owner] + place
    sampled = {name: values[samples] for name, values in vars(design.observations).items()}
    sampled["row"] += (first_row[:-1] - events.first_row[subjects])[owner]
    return Events(**own), design.dosed[rows], Observations(**sampled)
