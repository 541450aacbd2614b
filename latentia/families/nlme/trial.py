"""Writes out a new trial as event data: the same new people on every regimen."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from latentia.errors import DataError, InputError, LimitError, ModelError
from latentia.families.nlme.simulation import COVARIATE_STREAM
from latentia.families.options import SimulateOptions
from latentia.families.trial_options import Covariates, Dose
from latentia.language.expressions import Call, Expression, Name, Number, Text, names_in, suggestion
from latentia.language.filters import evaluate_on
from latentia.language.model import Definition
from latentia.language.parser import parse_expression
from latentia.solver.lanes import Ints
from latentia.solver.system import MODELLED_DURATION, MODELLED_RATE
from latentia.tables.columns import find_column, require_column

MAX_ROWS = 10_000_000
DOSE_COLUMNS = ["EVID", "AMT", "CMT", "RATE", "II", "ADDL", "SS"]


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
    amounts = {dose.amount: _parse_amount(dose.amount) for doses in regimens.values() for dose in doses}
    times = options.times or [options.metrics.window[1]]  # type: ignore[union-attr]
    plans = {name: _plan(model, doses, times) for name, doses in (regimens or {"none": []}).items()}
    count = options.n * options.replicates
    if count * sum(map(len, plans.values())) > MAX_ROWS:
        raise LimitError(f"The trial would have over {MAX_ROWS:,} rows. Use fewer subjects, replicates or times.")

    planned = {column.casefold() for plan in plans.values() for column in plan.columns} | {"id", "time"}
    read = [
        *model.input_columns,
        *(name.name for amount in amounts.values() for name in names_in(amount)),
        *options.keep,
    ]
    needed = [name for name in dict.fromkeys(read) if name.casefold() not in planned]
    people, facts = _people(needed, source, options.covariates or Covariates(), count, options.drawn_seed)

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


def _parse_amount(amount: float | str) -> Expression:
    try:
        return parse_expression(amount) if isinstance(amount, str) else Number(amount)
    except ModelError as error:
        raise InputError(f"In the amount `{str(amount)[:200]}`: {error.reason}") from None


def _amounts(amount: Expression | None, people: pd.DataFrame) -> Any:
    if amount is None:
        return np.zeros(len(people))
    if not ((sizes := evaluate_on(people, amount)) > 0).all():
        raise InputError(
            f"A dose comes to {sizes[(~(sizes > 0)).argmax()]:g} for some subject. Make every amount positive."
        )
    return sizes


def _plan(model: Definition, doses: list[Dose], times: list[float]) -> pd.DataFrame:
    """One person's rows. A sample at the time of a dose is a trough, except at the very first."""
    if min(times) < 0:
        raise InputError("A new trial starts at 0. Give no time before that.")
    if doses and not model.states:
        raise InputError("The model has no states to dose. Give the dose in `covariates`.")
    doses = sorted(doses, key=lambda dose: (dose.time, not dose.steady_state))
    starts = sorted({dose.time for dose in doses})
    rows: list[dict[str, Any]] = [{"TIME": 0.0, "order": -2, "EVID": 2}]
    rows += [
        {"TIME": time, "order": 0, "EVID": 0} | kind for time in sorted(set(times)) for kind in _sample_kinds(model)
    ]
    # A row before each later dose closes its occasion.
    rows += [{"TIME": time, "order": 0, "EVID": 2} for time in starts[1:] if model.occasion_columns]
    if any(dose.steady_state and (dose.time or number) for number, dose in enumerate(doses)):
        raise InputError("Only a regimen's first dose, at time 0, can be at steady state. Give the others a `count`.")
    for dose in doses:
        row: dict[str, Any] = {
            "TIME": dose.time,
            "order": -1 if dose.time == starts[0] else 1,
            "EVID": 1,
            "AMT": dose.amount,
        }
        row |= {"II": dose.interval, "ADDL": dose.count - 1, "SS": int(dose.steady_state)}
        rows.append(row | _route(model, dose))
    plan = pd.DataFrame(rows).sort_values(["TIME", "order"], kind="stable", ignore_index=True)
    plan = plan.reindex(columns=list(dict.fromkeys([*plan, *DOSE_COLUMNS, "duration"])))
    plan = plan.astype(dict.fromkeys(["II", "RATE", "ADDL", "SS", "duration"], float))
    plan = plan.fillna({"RATE": 0, "II": 0, "ADDL": 0, "SS": 0, "duration": np.inf})
    occasion = ((plan["order"] == 1) & (plan["order"].shift() != 1)).cumsum() + 1
    return plan.drop(columns="order").assign(**dict.fromkeys(model.occasion_columns, occasion))


def _route(model: Definition, dose: Dose) -> dict[str, Any]:
    state = dose.state or model.states[0]
    if state not in model.states:
        raise InputError(
            f"The model has no state `{state}`.{suggestion(state, model.states)} It has {', '.join(model.states)}."
        )
    settings = {key for rule in model.dose_rules if rule.name == state for key, _ in rule.settings}
    modelled = MODELLED_DURATION if "duration" in settings else MODELLED_RATE if "rate" in settings else 0
    return {
        "CMT": model.states.index(state) + 1,
        "RATE": dose.rate or (0 if dose.duration else modelled),
        "duration": dose.duration,
    }


def _sample_kinds(model: Definition) -> list[dict[str, Any]]:
    """The cells that make a row a sample of each response, such as DVID = 2."""

    def cells(condition: Expression | None) -> dict[str, Any]:
        match condition:
            case Call("==", (Name(name), Number(value) | Text(value)) | (Number(value) | Text(value), Name(name))):
                return {} if name.upper() in ("ID", "TIME") else {"CMT" if name.upper() == "CMT" else name: value}
            case Call("and", (left, right)):
                return cells(left) | cells(right)
            case Call("or", (left, _)):
                return cells(left)
        return {}

    # A covariate that picks the response, such as a study's assay, belongs to the person.
    own = {covariate.name for covariate in model.covariates if not covariate.carry}
    kinds = [{name: value for name, value in cells(line.when).items() if name not in own} for line in model.responses]
    return [kind for k, kind in enumerate(kinds) if kind not in kinds[:k]]


def _people(
    needed: list[str], source: pd.DataFrame | None, given: Covariates, count: int, seed: int
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Whole people are drawn, so that their covariates keep their correlations."""
    spelling = {name.casefold(): name for name in needed}
    if unknown := [name for name in given.values if name.casefold() not in spelling]:
        raise InputError(f"Nothing reads the covariate `{unknown[0]}`.{suggestion(unknown[0], needed)} Remove it.")
    fixed = {spelling[name.casefold()]: value for name, value in given.values.items()}
    people, facts = pd.DataFrame(index=range(count)), {}
    if drawn := [name for name in needed if name not in fixed]:
        if source is None:
            raise InputError(
                f"New subjects need {', '.join(drawn)}. Give `covariates`: `values`, a `dataset` or a `model`."
            )
        pool = pd.DataFrame(
            {name: source[require_column(source, name, "new subjects take it from there")] for name in drawn}
        )
        if (ids := find_column(source, "ID")) and given.model is None:
            pool = pool.groupby(source[ids], sort=False).first()
        if (complete := pool.dropna()).empty:
            raise DataError(
                f"Nobody has values for all of {', '.join(drawn)}. Fill them in, or give `covariates.values`."
            )
        is_ready = given.model is not None and len(complete) == count
        chosen = (
            np.arange(count)
            if is_ready
            else np.random.default_rng([seed, COVARIATE_STREAM]).choice(len(complete), count)
        )
        people = complete.iloc[chosen].reset_index(drop=True)
        facts = {"people_drawn_from": len(complete), "people_incomplete": len(pool) - len(complete)}
    return people.assign(**fixed), facts
