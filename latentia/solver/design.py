"""A table bound to a model: checked, and laid out for the solver."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from latentia.arrays import Ints
from latentia.caches import cached_property
from latentia.errors import DataError, LimitError
from latentia.language.model import Definition
from latentia.language.scope import MAX_LATENTS
from latentia.solver.covariates import read_covariates
from latentia.solver.doses import dosed_states
from latentia.solver.equations import Structure
from latentia.solver.observations import Observations, read_observations
from latentia.solver.timeline import Ragged, Timeline, build_timeline, counting
from latentia.tables.events import Events, read_events
from latentia.tables.rows import row_at


@dataclass(frozen=True)
class Design:
    model: Definition
    structure: Structure
    events: Events
    dosed: Ints
    observations: Observations
    timeline: Timeline
    occasion_counts: Ints
    tolerance: float = 1e-6  # on the relative error of each step

    @property
    def subject_count(self) -> int:
        return len(self.events.ids)

    def fitting_only(self, is_kept: Any) -> "Design":
        """With the other samples predicted, but not fitted."""
        return replace(self, observations=replace(self.observations, is_fitted=self.observations.is_fitted & is_kept))

    def part(self, subjects: Ints) -> "Design":
        return lay_out(self.model, *self.rows_of(subjects), self.structure.occasions)

    def rows_of(self, subjects: Ints) -> tuple[Events, Ints, Observations]:
        """Their events, dosed states and observations. A subject may be named more than once."""
        events, lengths = self.events, np.diff(self.events.first_row)[subjects]
        first_row, (subject, place) = np.append(0, np.cumsum(lengths)), counting(lengths)
        rows = events.first_row[subjects][subject] + place
        own: dict[str, Any] = {name: values[rows] for name, values in row_fields(events).items()} | {
            "table": events.table.iloc[rows],
            "ids": [events.ids[k] for k in subjects],
            "first_row": first_row,
            "subject": subject,
        }
        owner, place = counting(np.diff(self.samples.first)[subjects])
        samples = self.samples.first[subjects][owner] + place
        sampled = {name: values[samples] for name, values in vars(self.observations).items()}
        sampled["row"] += (first_row[:-1] - events.first_row[subjects])[owner]
        return Events(**own), self.dosed[rows], Observations(**sampled)

    @cached_property
    def subject_costs(self) -> Ints:
        """How many items each subject has, as a measure of the work to solve it."""
        tracks = self.timeline.tracks
        return np.add.reduceat(tracks.rows["last"] - tracks.rows["first"], tracks.first[:-1])

    @cached_property
    def sample_subject(self) -> Ints:
        return self.events.subject[self.observations.row]

    @cached_property
    def samples(self) -> Ragged:
        """What a readout sees of each sample: its row, its response, whether it is fitted, its value and censoring."""
        seen = self.observations
        data = [self.timeline.rows[seen.row], seen.response, seen.is_fitted, seen.value, seen.censored]
        return Ragged(np.column_stack(data), np.searchsorted(self.sample_subject, np.arange(self.subject_count + 1)))

    @cached_property
    def baselines(self) -> Ragged:
        """Each subject's first row."""
        return Ragged(self.timeline.rows[self.events.first_row[:-1]], np.arange(self.subject_count + 1))


def row_fields(events: Events) -> dict[str, Any]:
    """The arrays that have an entry for each row."""
    return {name: values for name, values in vars(events).items() if name not in ("table", "ids", "first_row")}


def bind(model: Definition, table: pd.DataFrame) -> Design:
    events = read_events(table)
    return lay_out(model, events, dosed_states(model, events), read_observations(model, events))


def lay_out(
    model: Definition, events: Events, dosed: Ints, observations: Observations, occasions: tuple[int, ...] = ()
) -> Design:
    """`occasions` keeps those of a larger design, so that its latents fit this one."""
    covariates = read_covariates(model, events)
    if model.start and model.start.at_zero and (early := events.time < 0).any():
        message = "the row comes before 0, where the model starts. Shift the times, or write `start at first row`."
        raise DataError(message, row_at(events.table, early.argmax()), "TIME")

    is_infusion = (dosed >= 0) & (events.rate != 0)
    infused = np.unique(dosed[is_infusion])
    structure = Structure(
        model,
        occasions=occasions or tuple(covariates.occasion_counts.max(axis=0).tolist()),
        infused=tuple(infused.tolist()),
        censored=bool(observations.censored[observations.is_fitted].any()),
    )
    if len(structure.latents) > MAX_LATENTS:
        raise LimitError(
            f"With its occasions a subject has {len(structure.latents)} latents, and the limit is {MAX_LATENTS}. "
            "Merge the occasions that have no samples with their neighbours."
        )
    slots = np.where(is_infusion, len(model.states) + np.searchsorted(infused, dosed), dosed)
    timeline = build_timeline(model, events, covariates, dosed, slots, observations.row)
    return Design(model, structure, events, dosed, observations, timeline, covariates.occasion_counts)
