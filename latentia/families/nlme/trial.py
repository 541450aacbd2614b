"""Writes out a new trial as event data: the same new people on every regimen."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from latentia.arrays import Ints
from latentia.errors import InputError, LimitError, ModelError
from latentia.families.nlme.exposure import MEASURES, target_columns, target_tests
from latentia.families.nlme.people import draw_people
from latentia.families.nlme.regimens import plan_of
from latentia.families.options import SimulateOptions
from latentia.families.trial_options import Covariates
from latentia.language.expressions import Expression, Number, names_in, text_tests_in
from latentia.language.filters import evaluate_on, parse_option
from latentia.language.model import Definition

MAX_ROWS = 10_000_000


@dataclass(frozen=True)
class Trial:
    table: pd.DataFrame  # whose IDs number the subjects: a subject is one person on one regimen
    subjects: pd.DataFrame  # `replicate`, `regimen`, `ID` and the covariates
    person: Ints
    facts: dict[str, Any]


def new_trial(model: Definition, source: pd.DataFrame | None, options: SimulateOptions) -> Trial:
    assert options.n
    if not (options.times or options.metrics):
        raise InputError("New subjects need `times` at which to be sampled, or `metrics`.")
    regimens = {name: given if isinstance(given, list) else [given] for name, given in options.regimens.items()}
    written = (dose.amount for doses in regimens.values() for dose in doses)
    amounts = {x: parse_option(x, "`amount`") if isinstance(x, str) else Number(x) for x in written}
    times = options.times or [options.metrics.window[1]]  # type: ignore[union-attr]
    plans = {name: plan_of(model, doses, times) for name, doses in (regimens or {"none": []}).items()}
    count = options.n * options.replicates
    if count * sum(map(len, plans.values())) > MAX_ROWS:
        raise LimitError(f"The trial would have over {MAX_ROWS:,} rows. Use fewer subjects, replicates or times.")

    planned = {column.casefold() for plan in plans.values() for column in plan.columns} | {"id", "time"}
    in_amounts = (name.name for amount in amounts.values() for name in names_in(amount))
    spellings: dict[str, str] = {}
    for name in (*model.input_columns, *in_amounts, *target_columns(options.metrics), *options.keep):
        spellings.setdefault(name.casefold(), name)
    needed = [name for folded, name in spellings.items() if folded not in planned]
    require_own_names(needed, [*model.observed_columns, *(MEASURES if options.metrics else [])])
    tests = [test for amount in amounts.values() for test in text_tests_in(amount)] + target_tests(options.metrics)
    people, facts = draw_people(needed, tests, source, options.covariates or Covariates(), count, options.drawn_seed)

    tables = []
    for number, plan in enumerate(plans.values()):
        person = np.repeat(np.arange(count), len(plan))
        table = plan.drop(columns=["AMT", "duration"]).iloc[np.tile(np.arange(len(plan)), count)].reset_index(drop=True)
        sizes = np.column_stack([_amounts(amounts.get(given), people) for given in plan["AMT"]])
        table["AMT"] = sizes.ravel()
        table["RATE"] += (sizes / plan["duration"].to_numpy(float)).ravel()
        tables.append(
            pd.concat([table.assign(ID=number * count + person), people.iloc[person].reset_index(drop=True)], axis=1)
        )
    table = pd.concat(tables, ignore_index=True)

    person = np.tile(np.arange(count), len(plans))
    labels = {
        "replicate": person // options.n + 1,
        "regimen": pd.Categorical.from_codes(np.repeat(np.arange(len(plans)), count), pd.Index(list(plans))),
        "ID": pd.Categorical.from_codes(person, pd.Index([f"new{number}" for number in range(1, count + 1)])),
    }
    subjects = pd.concat([pd.DataFrame(labels), people.iloc[person].reset_index(drop=True)], axis=1)
    return Trial(table.set_axis(pd.RangeIndex(1, len(table) + 1)), subjects, person, facts)


def require_own_names(covariates: list[str], results: list[str]) -> None:
    taken = {name.casefold() for name in ("replicate", "regimen", *results)}
    if clashes := [name for name in covariates if name.casefold() in taken]:
        raise InputError(f"The result has a column {clashes[0]} of its own. Rename yours, or leave it out.")


def _amounts(amount: Expression | None, people: pd.DataFrame) -> Any:
    if amount is None:
        return np.zeros(len(people))
    try:
        sizes = evaluate_on(people, amount)
    except ModelError as error:
        raise InputError(f"In an `amount`, {error.reason}") from None
    if (faulty := ~((sizes > 0) & np.isfinite(sizes))).any():
        raise InputError(f"A dose comes to {sizes[faulty.argmax()]:g} for some subject. Make every amount positive.")
    return sizes
