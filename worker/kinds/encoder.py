"""Train an encoder for a population model. Models never change, so the result is a new one."""

from typing import Any

import pandas as pd
from sqlalchemy import Engine

from latentia.errors import InputError
from latentia.families.options import Seed, seed_or_draw
from latentia.runtime import Runtime
from latentia.store import models, records, schema
from latentia.store.jobs import Claim, Order, Outcome
from latentia.store.models import StoredModel
from worker.devices import for_torch
from worker.kinds.inputs import DataRequest, rehearse, selected_rows


class EncoderRequest(DataRequest):
    seed: Seed | None = None


def rows_of(engine: Engine, stored: StoredModel, request: EncoderRequest) -> pd.DataFrame:
    if (selection := selected_rows(engine, stored, request.read(engine), request.where)) is None:
        raise InputError("This model was not fitted here, so it has no data to learn from. Give `dataset` or `rows`.")
    return selection.frame


def prepare(engine: Engine, model_id: str, request: EncoderRequest) -> Order:
    stored, seed = models.load(engine, model_id), seed_or_draw(request.seed)
    model: Any = stored.model
    if not hasattr(model, "with_encoder"):
        raise InputError(f"Only an nlme model takes an encoder, and this is a {model.spec.family} model. Use `encode`.")
    rehearse(lambda runtime: model.with_encoder(rows_of(engine, stored, request), seed, runtime))
    queued = {"model": model_id, "body": request.model_dump(mode="json", exclude_unset=True), "seed": seed}
    reads = [id for id in (request.dataset, stored.dataset) if id]
    return Order("encoder", queued, datasets=reads, models=[model_id], wants_gpu=True)


def run(engine: Engine, claim: Claim, runtime: Runtime) -> Outcome:
    model_id, seed = claim.request["model"], claim.request["seed"]
    request, stored = EncoderRequest.model_validate(claim.request["body"]), models.load(engine, model_id)
    model: Any = stored.model
    provenance = records.fetch(engine, schema.models, model_id, ["provenance"])["provenance"]
    with for_torch(runtime) as own:
        trained = model.with_encoder(rows_of(engine, stored, request), seed, own)
    made = models.pack(trained, stored.dataset)
    # The first model's `software` stays, since that is what made the estimates.
    origin = {"model": model_id, "dataset": request.dataset, "where": request.where, "seed": seed} | made["provenance"]
    return Outcome(model=made | {"provenance": provenance | {"encoder": origin}})
