"""Run one of a model's verbs: directly for the API, or as a job that saves the table as a dataset."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field, create_model
from sqlalchemy import Engine

from latentia.errors import InputError
from latentia.families.base import Result
from latentia.families.options import VERB_OPTIONS, Options, Seed, SimulateOptions, seed_or_draw
from latentia.families.trial_options import Covariates
from latentia.runtime import Runtime
from latentia.store import datasets, models
from latentia.store.database import to_json
from latentia.store.jobs import Claim, Order, Outcome
from latentia.store.models import StoredModel
from latentia.tables.columns import find_column
from latentia.tables.table import Table
from worker.devices import on_cpu
from worker.kinds.inputs import DataRequest, Name, rehearse, selected_rows

GENERATIVE_FAMILIES = ("ppca", "gmm", "vae", "gan")
REHEARSED_PEOPLE = 1000


class VerbRequest(DataRequest):
    seed: Seed | None = None
    save_as: Name | None = Field(None, description="Run as a job, and keep the table as a dataset of this name.")


def request_type(verb: str) -> type[VerbRequest]:
    bases: tuple[Any, ...] = (VERB_OPTIONS[verb], VerbRequest)
    return create_model(f"{verb.title().replace('_', '')}Request", __base__=bases)


REQUESTS = {verb: request_type(verb) for verb in VERB_OPTIONS}


def answer(engine: Engine, model_id: str, verb: str, request: VerbRequest, runtime: Runtime) -> Result:
    return answer_with_data(engine, model_id, verb, request, runtime)[0]


def answer_with_data(
    engine: Engine, model_id: str, verb: str, request: VerbRequest, runtime: Runtime
) -> tuple[Result, pd.DataFrame | None]:
    stored = models.load(engine, model_id)
    given = request.model_dump(exclude=set(VerbRequest.model_fields), exclude_unset=True)
    options = VERB_OPTIONS[verb](**given, seed=seed_or_draw(request.seed))
    table = named_table(engine, request, options, runtime)
    selection = selected_rows(engine, stored, table, request.where)
    data = selection.frame if selection else None
    result = stored.model.run(verb, data, options, runtime)
    runtime.require_room_for(len(result.table))
    facts: dict[str, Any] = {"seed": options.seed, **(selection.counts if selection else {})}
    if table and table.notes and covariates_of(options).model:
        # They are the generative model's warnings about the people that it made up.
        result = replace(result, facts=result.facts | {"warnings": table.notes + result.facts.get("warnings", [])})
    elif table and table.notes:
        facts["notes"] = table.notes
    return replace(result, facts=facts | result.facts), data


def covariates_of(request: object) -> Covariates:
    return (request.covariates if isinstance(request, SimulateOptions) else None) or Covariates()


def named_table(engine: Engine, request: VerbRequest, options: Options, runtime: Runtime) -> Table | None:
    """The request's own data, or the people that a new trial draws its covariates from."""
    source = covariates_of(options)
    if source.dataset is None and source.model is None:
        return request.read(engine)
    if request.dataset is not None or request.rows is not None:
        raise InputError("`covariates` already names the data to draw from. Remove `dataset` or `rows` beside it.")
    if source.model is None:
        return DataRequest.model_validate({"dataset": source.dataset}).read(engine)
    if request.where is not None:
        raise InputError("`where` cannot filter `covariates.model`. Simulate from it with `save_as`, and filter that.")
    if not isinstance(options, SimulateOptions) or options.n is None:
        raise InputError("`covariates.model` makes new subjects. Say how many with `n`.")
    return made_up_people(engine, source.model, options.n * options.replicates, options.drawn_seed, runtime)


def made_up_people(engine: Engine, model_id: str, count: int, seed: int, runtime: Runtime) -> Table:
    stored = models.load(engine, model_id)
    if stored.model.spec.family not in GENERATIVE_FAMILIES:
        raise InputError(
            f"`covariates.model` is of the family {stored.model.spec.family}, which cannot make up people. "
            f"Name a model of one of {', '.join(GENERATIVE_FAMILIES)}."
        )
    runtime.require_room_for(count)
    # With the trial's own seed, a subject's covariates and latents could be made from the same random numbers.
    own_seed = int(np.random.SeedSequence(seed, spawn_key=[1]).generate_state(1)[0])
    training = selected_rows(engine, stored, None, None)
    if runtime.cancel_flag[0]:
        # A rehearsal, in which the trial still needs some rows to check.
        count, runtime = min(count, REHEARSED_PEOPLE), Runtime()
    options = SimulateOptions(n=count, seed=own_seed)
    people = stored.model.run("simulate", training.frame if training else None, options, replace(runtime, on_rows=None))
    return Table(numbered(people.table), people.facts.get("warnings", []))


def numbered(table: pd.DataFrame) -> pd.DataFrame:
    return table.set_axis(pd.RangeIndex(1, len(table) + 1))


def prepare(engine: Engine, model_id: str, verb: str, request: VerbRequest) -> Order:
    rehearse(lambda runtime: answer(engine, model_id, verb, request, runtime))
    body = request.model_dump(mode="json", exclude_unset=True)
    queued = {"model": model_id, "verb": verb, "body": body, "seed": seed_or_draw(request.seed)}
    source = covariates_of(request)
    reads = [id for id in (request.dataset, source.dataset) if id]
    return Order("verb", queued, datasets=reads, models=[id for id in (model_id, source.model) if id])


def run(engine: Engine, claim: Claim, runtime: Runtime) -> Outcome:
    model_id, verb = claim.request["model"], claim.request["verb"]
    request = REQUESTS[verb].model_validate(claim.request["body"] | {"seed": claim.request["seed"]})
    stored = models.load(engine, model_id)
    result, data = answer_with_data(engine, model_id, verb, request, on_cpu(runtime))
    facts = dict(result.facts)
    notes = [f"Made by {verb} with model {model_id}.", *facts.pop("warnings", []), *facts.pop("notes", [])]
    notes += [f"{name}: {to_json(value)}" for name, value in facts.items()]
    report = {"warnings": result.facts.get("warnings", [])}
    origin = origin_of(result, stored, request, data)
    return Outcome(dataset=datasets.pack(numbered(result.table), request.save_as, notes, origin), report=report)


def origin_of(result: Result, stored: StoredModel, request: VerbRequest, data: pd.DataFrame | None) -> datasets.Origin:
    rows_of = None if request.rows is not None else request.dataset or stored.dataset
    if data is None or "embedding" not in result.facts:
        return datasets.Origin(rows_of)
    found = (find_column(data, name) for name in stored.model.columns)
    sources = [column for column in found if column is not None and data[column].notna().any()]
    computed = [name for name in result.table if name not in ("row", "ID") and name not in getattr(request, "keep", ())]
    return datasets.Origin(rows_of, dict.fromkeys(map(str, computed), sources))
