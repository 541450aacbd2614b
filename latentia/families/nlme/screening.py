"""Refuses data on which a model would give a wrong answer or none, naming the cause."""

from typing import NoReturn

import numpy as np
import pandas as pd

from latentia.arrays import Flags
from latentia.distributions.base import Censorable
from latentia.errors import DataError, InputError, ModelError
from latentia.inference.parameters import Population
from latentia.language.expressions import suggestion
from latentia.language.model import Definition
from latentia.runtime import Runtime
from latentia.solver import readouts
from latentia.solver.batch import Batch
from latentia.solver.design import Design
from latentia.solver.program import REASONS, Status
from latentia.solver.solution import Solution
from latentia.tables.columns import require_column
from latentia.tables.rows import row_at

Levels = dict[str, list[str]]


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
            raise DataError(message, row_at(cells, unseen.argmax()), str(cells.name))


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


def require_typical_fit(design: Design, population: Population, runtime: Runtime) -> None:
    """A quick trial of each subject with its latents at 0."""
    batch = Batch(design, np.arange(design.subject_count), runtime, with_tangents=False)
    solution = population.solve_typical(batch)
    if len(failed := np.flatnonzero(~np.isfinite(solution.total(readouts.likelihood)[:, 0]))):
        explain_failure(design, population, int(failed[0]), runtime)


def require_solved(solution: Solution, runs: Flags | bool = True) -> None:
    if len(failed := np.flatnonzero(solution.status * runs)):
        design, subject = solution.batch.design, solution.batch.subjects[failed[0]]
        raise DataError(
            f"for subject {design.events.ids[subject]}, {REASONS[Status(solution.status[failed[0]])]}. "
            "Check the subject's covariates and doses, the parameter values, and how far the latents can move them.",
            row_at(design.events.table, design.events.first_row[subject]),
        )


def explain_failure(design: Design, population: Population, subject: int, runtime: Runtime) -> NoReturn:
    solution = population.solve_typical(Batch(design, np.array([subject]), runtime, with_tangents=False))
    require_solved(solution)
    seen, places = design.observations, solution.batch.sample_places()[1]
    prediction, variance, _, mean = solution.read(readouts.moments).T
    losses = solution.read(readouts.sample_losses)[:, 0]
    if len(faulty := np.flatnonzero(seen.is_fitted[places] & ~np.isfinite(losses))):
        at, response = faulty[0], design.model.responses[seen.response[places[faulty[0]]]]
        if not isinstance(response.draw.distribution, Censorable):
            raise DataError(
                f"the value {seen.value[places[at]]:g} has no likelihood under model line {response.line}. "
                "Probabilities must be from 0 to 1 and sum to 1, and means and sizes positive. Check the arguments.",
                row_at(design.events.table, seen.row[places[at]]),
                response.column,
            )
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
