"""What the network sees of each fitted sample. Every scale comes from the training data, so units do not matter."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from latentia.arrays import Flags, Floats, Ints
from latentia.solver.design import Design
from latentia.solver.lanes import entry
from latentia.solver.schedule import DOSE, EARLIER_DOSES, SAMPLE

CLOCKS = 3  # the columns of a timeline's row that come before its covariates
MOST_COVARIATES = 24  # more are seen through their principal axes
DECAYS = 4  # sums of the doses so far, each fading four times as fast as the last
DOSE_FEATURES = 4
MARGIN = 0.25  # of a feature's range in training: how far beyond it a subject is still familiar


@dataclass(frozen=True)
class Scales:
    time: Floats  # a short time, and the time constant of the slowest sum of doses
    dose: Floats  # a usual amount, and a usual rate
    values: Floats  # [2, responses]: a very small value, and a usual one
    occasions: Ints  # the most, for each occasion column
    centre: Floats  # [covariates]
    axes: Floats  # [covariates, features]

    @classmethod
    def of(cls, design: Design) -> Self:
        seen, events, fitted = design.observations, design.events, design.observations.is_fitted
        rows = design.timeline.rows[seen.row[fitted]]
        times = _elapsed(design, seen.row[fitted])
        values = [seen.value[fitted & (seen.response == k)] for k in range(len(design.model.responses))]
        covariates = rows[:, CLOCKS : rows.shape[1] - len(design.structure.occasions)]
        spreads = np.where(np.ptp(covariates, axis=0) > 0, covariates.std(axis=0), np.abs(covariates[0]))
        spreads[spreads == 0] = 1
        centre, axes = covariates.mean(axis=0), np.eye(len(spreads))
        if len(spreads) > MOST_COVARIATES:
            variances, axes = np.linalg.eigh(np.cov(covariates / spreads, rowvar=False))
            axes = (axes / np.sqrt(variances.clip(1)))[:, -MOST_COVARIATES:]
        return cls(
            time=np.array([_size(np.append(times, rows[:, 2] * (rows[:, 0] - rows[:, 1])), 0.02), _size(times, 0.95)]),
            dose=np.array([_size(events.amount, 0.5), _size(events.rate.clip(0), 0.5)]),
            values=np.array([[_size(own, share) for own in values] for share in (0.005, 0.5)]),
            occasions=np.array(design.structure.occasions, np.int64),
            centre=centre,
            axes=axes / spreads[:, None],
        )


def sample_features(design: Design, scales: Scales, subjects: Ints) -> tuple[Floats, Ints]:
    """[features, fitted samples] of consecutive subjects, and how many of those samples each has."""
    seen, timeline, (start, end) = design.observations, design.timeline, (subjects[0], subjects[-1] + 1)
    span = slice(*design.samples.first[[start, end]])
    own = np.flatnonzero(seen.is_fitted[span])
    at = own + span.start
    row, response = seen.row[at], seen.response[at]
    counts = np.bincount(design.sample_subject[at] - start, minlength=len(subjects))
    rows = timeline.rows.take(row, axis=0)
    covariates, occasions = np.split(rows[:, CLOCKS:], [len(scales.centre)], axis=1)

    doses = np.empty((span.stop - span.start, DECAYS + DOSE_FEATURES), np.float32)
    tracks = timeline.tracks.rows[slice(*timeline.tracks.first[[start, end]])]
    owners = np.repeat(subjects, np.diff(timeline.tracks.first[start : end + 1]))
    given = timeline.doses.rows[:, -3:]
    slowest, (amount, rate) = scales.time[1], scales.dose
    _follow_doses(timeline.items, tracks, timeline.doses.first[owners], given, slowest, amount, rate, doses)
    doses = doses.take(own, axis=0).T
    # A constant infusion at steady state is no item of its track.
    latest = _latest_infusions(design, row) / scales.dose[1]

    value, (brief, long) = seen.value[at], scales.time
    elapsed, since_dose = _elapsed(design, row), rows[:, 2] * (rows[:, 0] - rows[:, 1])
    sizes = [elapsed / brief, since_dose / brief, since_dose * (4 / long), 4 * latest]
    sizes += [value / scale[response] for scale in scales.values]
    sizes += [*(100 * doses[:DECAYS]), *(4 * doses[DECAYS:-2])]
    features = [np.arcsinh(np.array(sizes, np.float32)), elapsed / long, *doses[-2:], rows[:, 2], seen.censored[at]]
    features += [response == k for k in range(len(design.model.responses))]
    features += [((covariates - scales.centre) @ scales.axes).T]
    features += [column == k for column, most in zip(occasions.T, scales.occasions, strict=True) for k in range(most)]
    return np.vstack(features, dtype=np.float32), counts


def bounds_of(features: Floats) -> Floats:
    lowest, highest = features.min(axis=1), features.max(axis=1)
    margin = MARGIN * (highest - lowest) + 1e-3
    return np.array([lowest - margin, highest + margin])


def is_within(bounds: Floats, features: Floats, counts: Ints) -> Flags:
    """For each subject."""
    is_usual = ((features >= bounds[0, :, None]) & (features <= bounds[1, :, None])).all(axis=0)
    is_familiar = np.ones(len(counts), bool)
    is_familiar[np.searchsorted(np.cumsum(counts), np.flatnonzero(~is_usual), side="right")] = False
    return is_familiar


def _size(values: Floats, share: float) -> float:
    sizes = np.abs(values[values != 0])
    return float(np.quantile(sizes, share)) if len(sizes) else 1.0


def _elapsed(design: Design, rows: Ints) -> Floats:
    events, model = design.events, design.model
    if not model.states or (model.start and model.start.at_zero):
        return events.time[rows]
    return events.time[rows] - events.time[events.first_row[events.subject[rows]]]


def _latest_infusions(design: Design, rows: Ints) -> Floats:
    """The rate of the subject's last constant infusion at or before each row, or 0."""
    events = design.events
    if not len(design.timeline.cycles.rows) or not len(given := np.flatnonzero(events.is_dose & (events.amount == 0))):
        return np.zeros(len(rows))
    latest = given[np.searchsorted(given, rows, side="right") - 1]
    return events.rate[latest] * ((latest <= rows) & (events.subject[latest] == events.subject[rows]))


@entry
def _follow_doses(
    items: Any, tracks: Any, first_dose: Ints, doses: Floats, slowest: float, amount: float, rate: float, out: Floats
) -> None:
    """At each sample: the fading sums, and the last dose's amount, rate, kind of modelled infusion, and state."""
    sample = 0
    for k in range(len(tracks)):
        a = b = c = d = 0.0
        last, then = -1, items[tracks[k]["first"]]["time"]
        for item in items[tracks[k]["first"] : tracks[k]["last"]]:
            fade = math.exp((then - item["time"]) / slowest) if item["time"] > then else 1.0
            a, b, c, d, then = a * fade, b * fade**4, c * fade**16, d * fade**64, item["time"]
            if item["kind"] == DOSE or item["kind"] == EARLIER_DOSES:
                last = first_dose[k] + item["index"]
                size = doses[last, 0] / amount
                if item["kind"] == DOSE:
                    a, b, c, d = a + size, b + size, c + size, d + size
                else:
                    pace = item["span"] / slowest
                    a, b = a + size / math.expm1(pace), b + size / math.expm1(4 * pace)
                    c, d = c + size / math.expm1(16 * pace), d + size / math.expm1(64 * pace)
            elif item["kind"] == SAMPLE:
                own, sample = out[sample], sample + 1
                own[0], own[1], own[2], own[3] = a, b, c, d
                own[4] = own[5] = own[6] = own[7] = 0
                if last >= 0:
                    own[4], own[5] = doses[last, 0] / amount, max(doses[last, 1], 0) / rate
                    own[6], own[7] = min(doses[last, 1], 0), doses[last, 2]
