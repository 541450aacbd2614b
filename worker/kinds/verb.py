"""Run one of a model's verbs: directly for the API, or as a job that saves the table as a dataset."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd
from pydantic import Field, create_model
from sqlalchemy import Engine

from latentia.errors import CancelledError, InputError
from latentia.families.base import Result
from latentia.families.options import VERB_OPTIONS, Seed, seed_or_draw
from latentia.runtime import Runtime
from latentia.store import datasets, models
from latentia.store.database import to_json
from latentia.store.jobs import Order, Outcome
from worker.kinds.inputs import DataRequest, Name, select


class VerbRequest(DataRequest):
    seed: Seed | None = None
    save_as: Name | None = Field(None, description="Run as a job, and keep the table as a dataset of this name.")


def request_type(verb: str) -> type[VerbRequest]:
    bases: tuple[Any, ...] = (VERB_OPTIONS[verb], VerbRequest)
    return create_model(f"{verb.title()}Request", __base__=bases)


REQUESTS = {verb: request_type(verb) for verb in VERB_OPTIONS}


def answer(engine: Engine, model_id: str, verb: str, request: VerbRequest, runtime: Runtime) -> Result:
    stored = models.load(engine, model_id)
    if table := request.read(engine):
        selection = select(table.frame, request.where)
    elif stored.dataset is not None:
        selection = select(datasets.load(engine, stored.dataset), stored.where, request.where)
    elif request.where is not None:
        raise InputError("`where` has nothing to filter, as this model was not fitted. Give `dataset` or `rows`.")
    else:
        selection = None
    given = request.model_dump(exclude=set(VerbRequest.model_fields), exclude_unset=True)
    options = VERB_OPTIONS[verb](**given, seed=seed_or_draw(request.seed))
    result = stored.model.run(verb, selection.frame if selection else None, options, runtime)
    runtime.require_room_for(len(result.table))
    facts: dict[str, Any] = {"seed": options.seed, **(selection.counts if selection else {})}
    if table and table.notes:
        facts["notes"] = table.notes
    return replace(result, facts=facts | result.facts)


def prepare(engine: Engine, model_id: str, verb: str, request: VerbRequest) -> Order:
    # A verb checks its input before it computes, so a run that is cancelled from the start is that check alone.
    rehearsal = Runtime()
    rehearsal.cancel()
    with suppress(CancelledError):
        answer(engine, model_id, verb, request, rehearsal)
    body = request.model_dump(mode="json", exclude_unset=True)
    queued = {"model": model_id, "verb": verb, "body": body, "seed": seed_or_draw(request.seed)}
    return Order("verb", queued, datasets=[request.dataset] if request.dataset else [], models=[model_id])


def run(engine: Engine, queued: dict[str, Any], runtime: Runtime) -> Outcome:
    model_id, verb = queued["model"], queued["verb"]
    request = REQUESTS[verb].model_validate(queued["body"] | {"seed": queued["seed"]})
    result = answer(engine, model_id, verb, request, runtime)
    notes = [f"Made by {verb} with model {model_id}.", *(f"{fact}: {to_json(v)}" for fact, v in result.facts.items())]
    numbered = result.table.set_axis(pd.RangeIndex(1, len(result.table) + 1))
    return Outcome(dataset=datasets.pack(numbered, request.save_as, notes))
