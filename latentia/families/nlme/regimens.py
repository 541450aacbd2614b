"""One person's rows on a regimen."""

from typing import Any

import numpy as np
import pandas as pd

from latentia.errors import InputError, LimitError
from latentia.families.trial_options import Dose
from latentia.language.expressions import Call, Expression, Name, Number, Text, suggestion
from latentia.language.model import CLOCKS, Definition
from latentia.solver.system import MODELLED_DURATION, MODELLED_RATE

DOSE_COLUMNS = ["EVID", "AMT", "CMT", "RATE", "II", "ADDL", "SS"]
MAX_WRITTEN_DOSES = 100_000
# A value that meets each comparison, counted from its limit
MEETING = {"==": 0, "<=": 0, ">=": 0, "<": -1, ">": 1, "!=": 1}


def plan_of(model: Definition, doses: list[Dose], times: list[float]) -> pd.DataFrame:
    """One person's rows. A sample at the time of a dose is a trough, except at the very first."""
    if min(times) < 0:
        raise InputError("A new trial starts at 0. Give no time before that.")
    if doses and not model.states:
        raise InputError("The model has no states to dose. Give the dose in `covariates`.")
    doses = sorted((dose for dose in doses if dose.amount != 0), key=lambda dose: (dose.time, not dose.steady_state))
    starts = sorted({dose.time for dose in doses})
    rows: list[dict[str, Any]] = [{"TIME": 0.0, "order": -2, "EVID": 2}]
    rows += [
        {"TIME": time, "order": 0, "EVID": 0} | kind for time in sorted(set(times)) for kind in _sample_kinds(model)
    ]
    # A row before each later dose closes its occasion.
    rows += [{"TIME": time, "order": 0, "EVID": 2} for time in starts[1:] if model.occasion_columns]
    if any(dose.steady_state and (dose.time or number) for number, dose in enumerate(doses)):
        raise InputError("Only a regimen's first dose, at time 0, can be at steady state. Give the others a `count`.")
    # Additional doses would all take the first one's lag and fraction.
    settings = (value for rule in model.dose_rules for _, value in rule.settings)
    is_written_out = bool(model.reads(settings) & set(CLOCKS))
    if is_written_out and sum(dose.count for dose in doses) > MAX_WRITTEN_DOSES:
        raise LimitError(f"A regimen has over {MAX_WRITTEN_DOSES:,} doses. Use a smaller `count`.")
    for dose in doses:
        for repeat in range(dose.count if is_written_out else 1):
            time, additional = (
                round(dose.time + repeat * (dose.interval or 0), 10) if repeat else dose.time,
                0 if is_written_out else dose.count - 1,
            )
            row: dict[str, Any] = {"TIME": time, "order": -1 if time == starts[0] else 1, "EVID": 1, "AMT": dose.amount}
            is_steady = dose.steady_state and not repeat
            row |= {"II": dose.interval if additional or is_steady else 0, "ADDL": additional, "SS": int(is_steady)}
            rows.append(row | _route(model, dose))
    plan = pd.DataFrame(rows).sort_values(["TIME", "order"], kind="stable", ignore_index=True)
    plan = plan.reindex(columns=list(dict.fromkeys([*plan, *DOSE_COLUMNS, "duration"])))
    plan = plan.astype(dict.fromkeys(["II", "RATE", "ADDL", "SS", "duration"], float))
    plan = plan.fillna({"RATE": 0, "II": 0, "ADDL": 0, "SS": 0, "duration": np.inf})
    opened = [np.searchsorted(starts[1:], plan["TIME"], "left"), np.searchsorted(starts[1:], plan["TIME"], "right")]
    occasion = 1 + np.where(plan["order"] == 1, opened[1], opened[0])
    return plan.drop(columns="order").assign(**dict.fromkeys(model.occasion_columns, occasion))


def _route(model: Definition, dose: Dose) -> dict[str, Any]:
    state = dose.state or model.states[0]
    if state not in model.states:
        raise InputError(
            f"The model has no state `{state}`.{suggestion(state, model.states)} It has {', '.join(model.states)}."
        )
    settings = {key for rule in model.dose_rules if rule.name == state for key, _ in rule.settings}
    if dose.duration and "fraction" in settings:
        raise InputError(
            f"The model's `fraction` for `{state}` would shorten this infusion. Give a `rate`, or move the duration "
            f"into the model, as `dose {state}: duration=...`."
        )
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
            case Call(sign, (Name(name), _) | (_, Name(name))) if sign in MEETING and name.upper() in ("ID", "TIME"):
                return {}
            case Call("==", (Name(name), Text(text)) | (Text(text), Name(name))):
                return {"CMT" if name.upper() == "CMT" else name: text}
            case Call(sign, (Name(name), Number(limit))) if sign in MEETING:
                return {"CMT" if name.upper() == "CMT" else name: limit + MEETING[sign]}
            case Call(sign, (Number(limit), Name(name))) if sign in MEETING:
                return {"CMT" if name.upper() == "CMT" else name: limit - MEETING[sign]}
            case Call("and", (left, right)):
                return cells(left) | cells(right)
            case Call("or", (left, _)):
                return cells(left)
        return {}

    # A covariate that picks the response, such as a study's assay, belongs to the person.
    own = {covariate.name for covariate in model.covariates if not covariate.carry}
    kinds = [{name: value for name, value in cells(line.when).items() if name not in own} for line in model.responses]
    return [kind for k, kind in enumerate(kinds) if kind not in kinds[:k]]
