"""Refuses data on which a model would give a wrong answer or none, naming the cause."""

from typing import NoReturn

import casadi as ca
import numpy as np
import pandas as pd

from latentia.errors import DataError, InputError, ModelError
from latentia.inference.parameters import Population
from latentia.language.expressions import suggestion
from latentia.language.model import Definition
from latentia.runtime import Runtime
from latentia.solver import readouts
from latentia.solver.batch import Batch
from latentia.solver.design import Design
from latentia.solver.equations import Equations
from latentia.solver.kernels import stack
from latentia.solver.program import REASONS, Status
from latentia.solver.solution import Solution
from latentia.tables.columns import require_column
from latentia.tables.rows import row_at

Levels = dict[str, list[str]]
NEGLIGIBLE_DRIFT = 1e-9


def text_levels(model: Definition, table: pd.DataFrame) -> Levels:
    """The texts that each covariate holds, among those that the model compares with text."""
    columns = {name: table[require_column(table, name, "the model reads it")] for name, _ in model.text_tests}
    return {name: sorted(cells.dropna().unique()) for name, cells in columns.items() if cells.dtype == "str"}


def require_known_levels(known: Levels, table: pd.DataFrame) -> None:
    """An unseen spelling would fail every comparison, and pass for the reference level."""
    for name, levels in known.items():
        cells = table[require_column(table, name, "the model reads it")].dropna()
        if (unseen := ~cells.astype("str").isin(levels)).any():
            message = f'"{cells[unseen].iloc[0]}" was not in the training data. Use one of {", ".join(levels[:20])}.'
            raise DataError(message, int(cells.index[unseen][0]), str(cells.name))


def require_tested_levels(model: Definition, levels: Levels) -> None:
    for name, text in model.text_tests:
        if text not in levels.get(name, [text]):
            held = ", ".join(levels[name][:20])
            raise DataError(f'The model compares {name} with "{text}", which no row holds. Use one of {held}.')


def require_values(design: Design) -> None:
    if not design.observations.is_fitted.any():
        for name in design.model.observed_columns:
            require_column(design.events.table, name, "the model observes it")
        raise DataError(
            f"No sample has a value of {design.model.observed_columns[0]} to use. Check it, MDV and `where`."
        )


def require_clear_start(design: Design, population: Population) -> None:
    """Where a subject's first row is not at 0 and the states move by themselves, the start must be stated."""
    model, events = design.model, design.events
    first = events.first_row[:-1]
    is_open = (events.time[first] > 0) & ~events.is_reset[first] & (events.steady[first] != 1)
    if model.start or not model.states or not is_open.any():
        return
    equations = Equations(design.structure)
    rates = stack([equations.evaluate(derivative.expression) for derivative in model.derivatives])
    initial = ca.substitute(equations.initial_states, equations.time, 0)
    drift = ca.substitute(rates, equations.states, initial), equations.initial_states - initial
    function = ca.Function("drift", [equations.inputs, equations.row], [*drift, initial])
    rows = design.baselines.rows[is_open]
    latents = np.random.default_rng(0).standard_normal((len(rows), len(population.factor))) @ population.factor.T
    inputs = population.inputs(latents, np.arange(len(rows)) % model.cluster_count + 1.0)
    for share in (0.0, 0.5, 1.0):
        earlier = np.column_stack([share * rows[:, 0], rows[:, 1], 0 * rows[:, 2], rows[:, 3:]])
        speed, jump, size = (np.abs(result.full()) for result in function(inputs.T, earlier.T))
        if (moves := speed * rows[:, 0] + jump > NEGLIGIBLE_DRIFT * size).any():
            state, subject = np.argwhere(moves)[0]
            row = first[is_open][subject]
            raise DataError(
                f"subject {events.ids[events.subject[row]]} begins at {events.time[row]:g}, and "
                f"`{model.states[state]}` would change before then. Add `start at 0` or `start at first row`.",
                row_at(events.table, row),
                "TIME",
            )


def require_typical_fit(design: Design, population: Population, runtime: Runtime) -> None:
    """A quick trial of each subject with its latents at 0."""
    batch = Batch(design, np.arange(design.subject_count), runtime, with_tangents=False)
    solution = _typical(batch, population)
    if len(failed := np.flatnonzero(~np.isfinite(solution.total(readouts.likelihood)[:, 0]))):
        explain_failure(design, population, int(failed[0]), runtime)
    if design.model.states and not design.events.is_dose.any() and not solution.states.any():
        raise DataError("The table has no doses, so every state stays at 0. Check AMT, EVID and `where`.")


def require_solved(solution: Solution) -> None:
    if len(failed := np.flatnonzero(solution.status)):
        design, subject = solution.batch.design, solution.batch.subjects[failed[0]]
        raise DataError(
            f"for subject {design.events.ids[subject]}, {REASONS[Status(solution.status[failed[0]])]}. "
            "Check the subject's covariates and doses, the parameter values, and how far the latents can move them.",
            row_at(design.events.table, design.events.first_row[subject]),
        )


def explain_failure(design: Design, population: Population, subject: int, runtime: Runtime) -> NoReturn:
    solution = _typical(Batch(design, np.array([subject]), runtime, with_tangents=False), population)
    require_solved(solution)
    seen, places = design.observations, solution.batch.sample_places()[1]
    prediction, variance, _, mean = solution.read(readouts.moments).T
    losses = solution.read(readouts.sample_losses)[:, 0]
    if len(faulty := np.flatnonzero(seen.is_fitted[places] & ~np.isfinite(losses))):
        at, response = faulty[0], design.model.responses[seen.response[places[faulty[0]]]]
        fault = f"a variance of {variance[at]:g}" if np.isfinite(mean[at]) else "nothing that can be scored"
        raise DataError(
            f"model line {response.line} predicts {prediction[at]:g} with {fault}, so the value "
            f"{seen.value[places[at]]:g} has no likelihood. A sample before any dose often does this: add an additive "
            "error, or set MDV to 1 on the row. Otherwise check the parameter values.",
            row_at(design.events.table, seen.row[places[at]]),
            response.column,
        )
    raise InputError(
        f"The likelihood of subject {design.events.ids[subject]} has no finite maximum at these values. "
        "Try values nearer to the data, or guard logs and divisions with `if`."
    )


def split_outputs(model: Definition, outputs: list[str]) -> tuple[tuple[str, ...], list[str]]:
    """Those that the model computes, and the covariates that it only declares or compares with text."""
    if unknown := [name for name in outputs if name not in model.names]:
        hint = suggestion(unknown[0], model.names)
        raise ModelError(f"The model has no variable `{unknown[0][:80]}`.{hint} Columns go in `keep`.")
    copied = {covariate.name for covariate in model.covariates} - set(model.numeric_covariates)
    return tuple(name for name in dict.fromkeys(outputs) if name not in copied), [n for n in outputs if n in copied]


def _typical(batch: Batch, population: Population) -> Solution:
    runs = len(batch.subjects)
    return Solution(batch, population.inputs(np.zeros((runs, len(population.factor))), np.ones(runs)))
