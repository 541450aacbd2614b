"""What each row of an event table is, and the rules for AMT, RATE, II, ADDL and SS."""

from typing import NamedTuple

import numpy as np

from latentia.arrays import Flags, Floats, Ints
from latentia.tables.event_rows import EventRows
from latentia.tables.limits import MAX_DOSES, MAX_DOSES_PER_SUBJECT


class Dosing(NamedTuple):
    evid: Ints
    amount: Floats
    rate: Floats
    interval: Floats
    additional: Ints
    steady: Ints


def read_dosing(rows: EventRows) -> Dosing:
    amount, rate, interval, additional = (rows.values(name) for name in ("AMT", "RATE", "II", "ADDL"))
    steady = rows.codes("SS", 0, 2, "1 for steady state, 2 to add it to the doses before, or 0")
    rows.refuse(amount < 0, "AMT", "The amount {value} is negative. Give a positive dose, or leave the cell empty.")
    rows.refuse(
        (rate < 0) & (rate != -1) & (rate != -2),
        "RATE",
        "RATE is {value}. Use a positive rate, 0 for a bolus, -1 for a modelled rate or -2 for a modelled duration.",
    )
    rows.refuse(interval < 0, "II", "The interval {value} is negative. Give the time between doses.")
    rows.refuse(
        (additional < 0) | (additional != np.rint(additional)),
        "ADDL",
        "ADDL is {value}. It counts the doses after this one, so give a whole number, 0 or more.",
    )
    is_constant_infusion = (steady > 0) & (amount == 0) & (rate != 0)
    evid = _event_kinds(rows, amount, is_constant_infusion)
    is_dose = (evid == 1) | (evid == 4)

    for name, values in (("RATE", rate), ("ADDL", additional), ("SS", steady)):
        rows.refuse(
            ~is_dose & (values != 0),
            name,
            f"{name} is {{value}} on a row that is not a dose. Give the dose its AMT, or set {name} to 0 here.",
        )
    rows.refuse(
        (additional > 0) & (interval == 0),
        "ADDL",
        "ADDL is {value}, but II is not set. Put the time between doses in II.",
    )
    rows.refuse(
        (steady > 0) & (interval == 0) & ~is_constant_infusion,
        "SS",
        "SS is {value}, but II is not set. Put the time between doses in II. "
        "For a constant infusion, give a RATE and set AMT to 0.",
    )
    _check_constant_infusions(rows, is_constant_infusion, rate, interval)
    _check_dose_count(rows, is_dose + additional)
    is_unused = (interval > 0) & (additional == 0) & (steady == 0)
    rows.note(is_unused & is_dose, "II without ADDL or SS repeats nothing, so one dose is given")
    interval[is_unused] = 0
    return Dosing(evid, amount, rate, interval, additional.astype(np.int64), steady)


def _event_kinds(rows: EventRows, amount: Floats, is_constant_infusion: Flags) -> Ints:
    gives_drug = (amount > 0) | is_constant_infusion
    if not rows.has("EVID"):
        return gives_drug.astype(np.int64)
    evid = rows.codes("EVID", 0, 4, "0 for a sample, 1 a dose, 2 another event, 3 a reset or 4 a reset and a dose")
    is_dose = (evid == 1) | (evid == 4)
    rows.refuse(
        (amount > 0) & ~is_dose,
        "AMT",
        "AMT is {value}, but EVID does not mark a dose. Set EVID to 1 if it is one, or else empty AMT.",
    )
    rows.refuse(
        is_dose & ~gives_drug,
        "AMT",
        "EVID marks a dose, but AMT is {value}. Give the amount. For a row with no drug, such as a placebo, "
        "use EVID 2, or 3 for a reset.",
    )
    return evid


def _check_constant_infusions(rows: EventRows, is_constant_infusion: Flags, rate: Floats, interval: Floats) -> None:
    rows.refuse(
        is_constant_infusion & (rate == -2),
        "RATE",
        "A constant infusion (SS with no AMT) has no duration, but RATE is {value}. Give its rate, or -1.",
    )
    rows.refuse(
        is_constant_infusion & (interval > 0),
        "II",
        "II is {value}, but SS with a RATE and no AMT is a constant infusion. Set II to 0, or give each dose's AMT.",
    )


def _check_dose_count(rows: EventRows, doses: Floats) -> None:
    running = np.cumsum(np.minimum(doses, MAX_DOSES + 1))
    before_subject = np.concatenate([[0], running])[rows.first_row[rows.subject]]
    for count, limit, scope in (
        (running - before_subject, MAX_DOSES_PER_SUBJECT, "for one subject"),
        (running, MAX_DOSES, "in one table"),
    ):
        rows.refuse(
            count > limit,
            "ADDL",
            f"With ADDL {{value}} here, there are more than {limit:,} doses {scope}. "
            "Check ADDL, or use SS=1 for a long regimen.",
        )
