"""Checks of a model against its subjects, each a table with a chart."""

from typing import Any

import numpy as np
import pandas as pd

from latentia.checks import diagnostic_charts as charts
from latentia.checks.associations import associations, is_grouping
from latentia.checks.npde import npde_summary, prediction_errors
from latentia.errors import InputError, LimitError
from latentia.families.base import Result
from latentia.families.nlme import results
from latentia.families.nlme.individuals import Individuals
from latentia.families.nlme.simulation import RESAMPLING_STREAM, Simulation
from latentia.solver import readouts
from latentia.solver.design import Design
from latentia.solver.grid import on_grid, stretches

CURVE_POINTS = 120
SHOWN_SUBJECTS, SHOWN_COVARIATES = 12, 8
MOST_LEVELS = 20
MAX_KEPT_DRAWS = 200_000_000
EVENT_COLUMNS = {
    "ID",
    "TIME",
    "DV",
    "AMT",
    "EVID",
    "MDV",
    "CMT",
    "RATE",
    "II",
    "ADDL",
    "SS",
    "CENS",
    "BLQ",
    "DVID",
    "C",
}


def goodness_of_fit(individuals: Individuals) -> Result:
    table = results.predicted(individuals, {}, [])
    table = table[individuals.design.observations.is_fitted[results.file_order(individuals.design)]]
    return Result(table, chart=charts.goodness_of_fit(table[table["IWRES"].notna()]))


def chosen_subjects(design: Design, asked: list[str]) -> pd.DataFrame:
    """Their rows."""
    events = design.events
    if unknown := sorted(set(asked) - set(events.ids)):
        raise InputError(f"The data have no subject {unknown[0][:80]}. Their IDs begin {', '.join(events.ids[:5])}.")
    return events.table[np.isin(events.ids, asked or events.ids[:SHOWN_SUBJECTS])[events.subject]]


def individual_fits(individuals: Individuals) -> Result:
    """The samples, and then the curves between them, on which `DV` is empty."""
    design, events, seen = individuals.design, individuals.design.events, individuals.design.observations
    first = np.flatnonzero(np.diff(stretches(events), prepend=-1))
    responses = np.unique(seen.response[seen.response >= 0])
    grid = on_grid(
        design, events.time[first], np.maximum.reduceat(events.time, first), CURVE_POINTS, responses.tolist()
    )

    def rows(of: Design, kind: str) -> pd.DataFrame:
        at, labels = of.observations.row, np.array(design.model.response_labels)
        own = results.identify(of, at) | {
            "response": labels[of.observations.response],
            "kind": kind,
            "DV": of.observations.value,
        }
        for name in ("PRED", "IPRED"):
            own[name] = individuals.read(readouts.moments, typical=name == "PRED", on=of)[:, 0]
        stretch = stretches(of.events)
        own["period"] = 1 + (stretch - stretch[of.events.first_row[of.events.subject]])[at]
        return pd.DataFrame(own).drop(columns="row")

    table = pd.concat([rows(design, "sample")[seen.is_fitted], rows(grid, "curve")], ignore_index=True)
    return Result(table, chart=charts.individual_fits(table))


def npde(simulation: Simulation) -> Result:
    design, seen = simulation.design, simulation.design.observations
    used = np.flatnonzero(seen.is_fitted)
    first = np.searchsorted(design.sample_subject[used], np.arange(design.subject_count + 1))
    if simulation.replicates * len(used) > MAX_KEPT_DRAWS:
        raise LimitError(f"The check would keep over {MAX_KEPT_DRAWS:,} draws. Use fewer replicates, or `where`.")
    if simulation.replicates < (needed := 4 * int(np.diff(first).max())):
        raise InputError(
            f"A subject has {needed // 4} samples, which need more draws. Set `replicates` to {needed} or more."
        )
    draws, done = np.empty((simulation.replicates, len(used)), np.float32), 0
    for block in simulation.blocks():
        draws[done : (done := done + len(block.values))] = block.values[:, used]
    if not np.isfinite(draws).all():
        raise InputError("The model gives no finite number for some simulated samples. Guard its logs and divisions.")
    kinds = [response.draw.distribution for response in design.model.responses]
    rng = np.random.default_rng([simulation.seed, RESAMPLING_STREAM])
    found = prediction_errors(seen.value[used], seen.censored[used], draws, first, kinds, seen.response[used], rng)
    own = results.identify(design, seen.row[used]) | {"DV": seen.value[used]} | found
    if len(kinds) > 1:
        own["response"] = np.array(design.model.response_labels)[seen.response[used]]
    table = pd.DataFrame(own).sort_values("row", kind="stable")
    return Result(table, npde_summary(found["NPDE"], simulation.replicates, rng), charts.npde(table))


def baseline_covariates(design: Design, asked: list[str]) -> pd.DataFrame:
    people = pd.DataFrame(results.copied_by_subject(design, asked or _baseline_columns(design)))
    if people.empty or all(block.per for block in design.model.blocks):
        raise InputError(
            "The check needs a subject's latent, and a column that differs between subjects. Name one in `covariates`."
        )
    if crowded := [name for name in people if is_grouping(people[name]) and people[name].nunique() > MOST_LEVELS]:
        raise InputError(f"{crowded[0]} has over {MOST_LEVELS} levels. Group them, or leave it out of `covariates`.")
    return people


def covariate_effects(individuals: Individuals, people: pd.DataFrame) -> Result:
    design = individuals.design
    encoded = individuals.encoding()
    latents = pd.DataFrame({name: encoded[name] for name in design.model.latents if name in encoded})
    latents = latents.where(
        individuals.is_informed[:, [design.structure.latents.index((name, 0)) for name in latents.columns]]
    )
    table = associations(latents, people)
    facts: dict[str, Any] = {"shrinkage": individuals.latent_shrinkage()}
    return Result(table, facts, charts.covariate_effects(latents, people, table))


def _baseline_columns(design: Design) -> list[str]:
    table, observed = design.events.table, {name.upper() for name in design.model.observed_columns}
    candidates = [
        name for name in table.columns if name.upper() not in EVENT_COLUMNS | observed and table[name].dtype.kind != "M"
    ]
    is_constant = table[candidates].groupby(design.events.subject).nunique().max() <= 1
    levels = table[candidates].nunique()
    is_useful = [
        levels[name] > 1 and (table[name].dtype.kind in "if" or levels[name] <= MOST_LEVELS) for name in candidates
    ]
    return [name for name, useful in zip(candidates, is_useful, strict=True) if useful and is_constant[name]][
        :SHOWN_COVARIATES
    ]
