"""Judge a model on held-out rows."""

from sqlalchemy import Engine

from latentia.errors import InputError
from latentia.families.options import Seed, seed_or_draw
from latentia.runtime import Runtime
from latentia.store import models
from latentia.store.jobs import Claim, Order, Outcome
from latentia.store.records import Record
from latentia.tables import scans
from worker.devices import on_cpu
from worker.kinds.inputs import DataRequest, count_shared_rows, rehearse, select, training_rows


class AssessRequest(DataRequest):
    seed: Seed | None = None


def report(engine: Engine, model_id: str, request: AssessRequest, seed: int, runtime: Runtime) -> Record:
    stored = models.load(engine, model_id)
    stored.model.require_verb("assess")
    if stored.dataset is None and stored.model.spec.family != "nlme":
        raise InputError("An imported model lacks the training rows that `assess` compares with. Assess the original.")
    if (table := request.read(engine)) is None:
        raise InputError("A model is assessed on rows that it was not fitted to. Give them as `dataset` or `rows`.")
    selection = select(table.frame, request.where)
    # A model at given values, such as a published one, has seen no rows.
    training = table.frame.iloc[:0] if stored.dataset is None else training_rows(engine, stored)
    held_out = scans.in_windows(selection.frame, stored.windows)
    made = stored.model.assess(held_out, training, seed, runtime)  # type: ignore[attr-defined]
    warnings = list(made.get("warnings", []))
    ids = request.dataset, stored.dataset
    if ids[0] and ids[1] and (shared := count_shared_rows(engine, (ids[0], ids[1]), (held_out, training))):
        warnings.append(f"The model was fitted to {shared:,} of these rows, so the figures do not hold for new ones.")
    notes = {"notes": table.notes} if table.notes else {}
    return {"seed": seed, **selection.counts, **notes} | made | {"warnings": warnings}


def prepare(engine: Engine, model_id: str, request: AssessRequest) -> Order:
    seed = seed_or_draw(request.seed)
    rehearse(lambda runtime: report(engine, model_id, request, seed, runtime))
    queued = {"model": model_id, "body": request.model_dump(mode="json", exclude_unset=True), "seed": seed}
    return Order("assess", queued, datasets=[request.dataset] if request.dataset else [], models=[model_id])


def run(engine: Engine, claim: Claim, runtime: Runtime) -> Outcome:
    queued = claim.request
    request = AssessRequest.model_validate(queued["body"])
    return Outcome(report=report(engine, queued["model"], request, queued["seed"], on_cpu(runtime)))
