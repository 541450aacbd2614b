"""The `simulate` verb: on a table's own design or a new trial, giving samples or exposure."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from latentia.errors import InputError
from latentia.families.base import Result
from latentia.families.nlme import exposure, results
from latentia.families.nlme.people import require_held
from latentia.families.nlme.regimens import DOSE_COLUMNS
from latentia.families.nlme.screening import split_outputs
from latentia.families.nlme.simulation import Simulation
from latentia.families.nlme.trial import Trial, require_own_names
from latentia.families.options import SimulateOptions
from latentia.inference.parameters import Population
from latentia.runtime import Runtime
from latentia.solver.design import Design

MAX_PARAMETER_DRAWS = 2_000


def require_coherent(options: SimulateOptions) -> None:
    if not options.n and (
        given := [name for name in ("regimens", "times", "covariates", "dose_rows") if getattr(options, name)]
    ):
        raise InputError(f"`{given[0]}` describes new subjects. Say how many with `n`.")
    if options.metrics and (given := [name for name in ("times", "outputs", "dose_rows") if getattr(options, name)]):
        raise InputError(
            f"`metrics` gives exposure in place of samples, so `{given[0]}` does not apply. Ask for each apart."
        )


def simulate(
    design: Design,
    trial: Trial | None,
    populations: Callable[[int], list[Population]],
    options: SimulateOptions,
    runtime: Runtime,
) -> Result:
    """`populations(count)` draws that many sets of parameters, or gives the one that there is."""
    variables, columns = split_outputs(design.model, options.outputs)
    person = trial.person if trial else np.arange(design.subject_count)
    people = int(person.max()) + 1
    # One replicate would have one draw of the parameters, and hide their uncertainty; there, each person has their own.
    if options.replicates == 1:
        drawn, group = populations(min(people, MAX_PARAMETER_DRAWS)), np.arange(people)
    else:
        drawn = populations(min(options.replicates, MAX_PARAMETER_DRAWS))
        group = np.arange(people) // options.n if options.n else np.zeros(people, np.int64)
    replicates = 1 if trial else options.replicates
    # A new trial's samples are joined to its subjects afterwards, so they must all be at hand.
    runtime = replace(runtime, on_rows=None) if trial else runtime
    simulation = Simulation(
        design, drawn, replicates, options.drawn_seed, runtime, variables, options.latents, person, group
    )
    facts: dict[str, Any] = dict(trial.facts) if trial else {}

    if options.metrics:
        rows = replicates * design.subject_count
        (runtime if options.metrics.per == "subject" else Runtime()).require_room_for(rows)
        subjects = trial.subjects if trial else _recorded_subjects(design, options)
        if options.metrics.target is not None:
            exposure.summarise(subjects.head(1).assign(**dict.fromkeys(exposure.MEASURES, 1.0)), options.metrics)
        measured = exposure.measure(simulation, options.metrics)
        return Result(
            exposure.summarise(
                results.table_of(dict(measured), dict(subjects))[[*subjects, *measured]], options.metrics
            ),
            facts,
        )
    if not trial:
        return results.simulated(simulation, columns + options.keep)
    samples = results.simulated(simulation, [name for name in columns if name not in trial.subjects])
    return Result(_as_trial(samples.table, trial, design, options.dose_rows), facts | samples.facts)


def _recorded_subjects(design: Design, options: SimulateOptions) -> pd.DataFrame:
    names = options.keep + exposure.target_columns(options.metrics)
    require_own_names(names, exposure.MEASURES)
    one = results.table_of(
        {"regimen": ["as recorded"] * design.subject_count, "ID": design.events.ids},
        results.copied_by_subject(design, names),
    )
    for name, text in exposure.target_tests(options.metrics):
        if name in names:
            require_held(name, text, one[name].dropna().unique().tolist())
    table = one.iloc[np.tile(np.arange(len(one)), options.replicates)].reset_index(drop=True)
    table.insert(0, "replicate", np.repeat(np.arange(1, options.replicates + 1), len(one)))
    return table


def _as_trial(samples: pd.DataFrame, trial: Trial, design: Design, with_doses: bool) -> pd.DataFrame:
    drawn = samples.set_index("row").drop(columns=["replicate", "ID"])
    if with_doses:
        own = trial.table[
            list(
                dict.fromkeys(["TIME", *DOSE_COLUMNS, *results.telling_columns(design), *design.model.occasion_columns])
            )
        ]
        drawn = own.join(drawn.drop(columns=own.columns, errors="ignore"))
    subjects = trial.subjects.iloc[trial.table["ID"].to_numpy()[drawn.index - 1]].reset_index(drop=True)
    drawn = drawn.drop(columns=subjects.columns, errors="ignore").reset_index(drop=True)
    return pd.concat([subjects.iloc[:, :3], drawn, subjects.iloc[:, 3:]], axis=1)
