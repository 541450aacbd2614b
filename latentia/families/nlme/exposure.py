"""AUC, peak and trough of a model variable over a window, and the share of subjects that meets a target."""

from dataclasses import replace

import numpy as np
import pandas as pd

from latentia.arrays import Floats
from latentia.errors import DataError, InputError, LimitError
from latentia.families.nlme.screening import split_outputs
from latentia.families.nlme.simulation import Simulation
from latentia.families.trial_options import Metrics
from latentia.inference.shards import split
from latentia.language.expressions import Call, Name, Number, names_in, text_tests_in
from latentia.language.filters import matching_rows, parse_option
from latentia.language.statements import Derivative
from latentia.solver.design import Design
from latentia.solver.grid import FEWEST_IN_SEGMENT, on_grid, stretches
from latentia.tables.rows import row_at

POINTS = 200
MAX_POINTS = 2_000_000_000
CHUNK_SCALE = 8  # a chunk is several shards, so that the threads have work
AREA = "area under the curve"  # no name in model text can clash with it
MEASURES = ["auc", "peak", "peak_time", "trough", "last"]
LEVELS = {"p05": 0.05, "median": 0.5, "p95": 0.95}


def measure(simulation: Simulation, metrics: Metrics) -> pd.DataFrame:
    """One row for each replicate and subject. The AUC is a state of its own, so it needs no grid."""
    design = simulation.design
    if not split_outputs(design.model, [metrics.variable])[0]:
        raise InputError(
            f"The model computes nothing from `{metrics.variable}`. Name a variable, such as a concentration."
        )
    _require_unbroken(design, *metrics.window)
    within = Call("if", (Call(">", (Name("t"), Number(metrics.window[0]))), Name(metrics.variable), Number(0)))
    model = replace(design.model, derivatives=(*design.model.derivatives, Derivative(0, AREA, within)))
    # The grid is far larger than the design, so it is laid out for a few subjects at a time.
    points = POINTS + FEWEST_IN_SEGMENT * design.subject_costs
    if simulation.replicates * int(points.sum()) > MAX_POINTS:
        raise LimitError(
            f"The exposure would need over {MAX_POINTS:,} points. Use fewer subjects, doses or replicates."
        )
    parts = []
    for subjects in split(points // CHUNK_SCALE + 1, threads=1):
        simulation.runtime.report(stage="measuring", fraction=int(subjects[0]) / design.subject_count)
        starts, ends = (np.full(len(subjects), edge) for edge in metrics.window)
        grid = on_grid(design.part(subjects), starts, ends, POINTS, [-1], model)
        parts.append(_measure_on(simulation.part(grid, subjects, (metrics.variable, AREA))))
    return pd.DataFrame(np.concatenate(parts, axis=1).reshape(-1, len(MEASURES)), columns=MEASURES)


def _measure_on(simulation: Simulation) -> Floats:
    """[replicates, subjects, measures]"""
    grid = simulation.design
    first, times = grid.samples.first, grid.events.time[grid.observations.row]
    parts = []
    for block in simulation.blocks():
        values, area = block.outputs.transpose(2, 0, 1)
        peak = np.maximum.reduceat(values, first[:-1], axis=1)
        at_peak = np.where(values == peak[:, grid.sample_subject], times, np.inf)
        found = [
            area[:, first[1:] - 1] - area[:, first[:-1]],
            peak,
            np.minimum.reduceat(at_peak, first[:-1], axis=1),
            np.minimum.reduceat(values, first[:-1], axis=1),
            values[:, first[1:] - 1],
        ]
        parts.append(np.stack(found, axis=-1))
    return np.concatenate(parts)


def target_columns(metrics: Metrics | None) -> list[str]:
    """The covariates that its target reads."""
    if not metrics or metrics.target is None:
        return []
    names = names_in(parse_option(metrics.target, "`target`"))
    return [name.name for name in names if name.name.casefold() not in (*MEASURES, "regimen", "replicate", "id")]


def target_tests(metrics: Metrics | None) -> list[tuple[str, str]]:
    """The names and texts that its target compares."""
    return [] if not metrics or metrics.target is None else text_tests_in(parse_option(metrics.target, "`target`"))


def summarise(table: pd.DataFrame, metrics: Metrics) -> pd.DataFrame:
    """From a row for each subject, with `replicate`, `regimen`, covariates and measures, to what was asked for."""
    if metrics.target is not None:
        table = table.assign(meets_target=matching_rows(table, metrics.target, "`target`").astype(np.int64))
    if metrics.per == "subject":
        return table
    groups = table.groupby("regimen", observed=True)
    columns = {"subjects": groups.size()}
    columns |= {f"{name}_{label}": groups[name].quantile(level) for name in MEASURES for label, level in LEVELS.items()}
    if metrics.target is not None:
        columns["attainment"] = groups["meets_target"].mean()
        if table["replicate"].max() > 1:
            trials = (
                table.groupby(["regimen", "replicate"], observed=True)["meets_target"]
                .mean()
                .groupby("regimen", observed=True)
            )
            columns |= {"attainment_p05": trials.quantile(0.05), "attainment_p95": trials.quantile(0.95)}
    return pd.DataFrame(columns).reset_index()


def _require_unbroken(design: Design, start: float, end: float) -> None:
    events = design.events
    is_first = np.diff(events.subject, prepend=-1) > 0
    restarts = (events.is_reset | (events.steady == 1)) & (events.time > start) & (events.time < end)
    faulty = np.where(is_first, events.time > start, restarts | (np.diff(stretches(events), prepend=0) > 0))
    if faulty.any():
        raise DataError(
            f"the record of subject {events.ids[events.subject[faulty.argmax()]]} starts or restarts here, so it does "
            f"not cover the window {start:g} to {end:g} in one piece. Change the window, or use `where`.",
            row_at(events.table, faulty.argmax()),
        )
