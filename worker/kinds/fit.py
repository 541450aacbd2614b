"""Fit a model to a dataset."""

from typing import Any

from sqlalchemy import Engine

from latentia.errors import InputError
from latentia.families import family
from latentia.families.options import Seed, seed_or_draw
from latentia.families.specs import Spec
from latentia.runtime import Runtime
from latentia.store import datasets, models, records, schema
from latentia.store.jobs import Order, Outcome
from worker.kinds.inputs import DataRequest, select


class FitRequest(DataRequest):
    model: Spec
    seed: Seed | None = None


def prepare(engine: Engine, request: FitRequest) -> Order:
    table = request.read(engine)
    if table is None:
        raise InputError("A fit needs data. Give `dataset` or `rows`.")
    family(request.model.family).check(request.model, select(table.frame, request.where).frame)
    queued = request.model_dump(mode="json", exclude={"rows"}, exclude_unset=True)
    queued["seed"] = seed_or_draw(request.seed)
    # Inline rows become a dataset, because the model will use them whenever a request brings no data.
    inline = None
    if request.dataset is None:
        inline = datasets.pack(table.frame, "rows of a fit", table.notes)
        queued["dataset"] = inline["id"]
    return Order("fit", queued, datasets=[queued["dataset"]], new_dataset=inline)


def run(engine: Engine, queued: dict[str, Any], runtime: Runtime) -> Outcome:
    request, dataset, seed = FitRequest.model_validate(queued), queued["dataset"], queued["seed"]
    data_sha256 = records.fetch(engine, schema.datasets, dataset, ["sha256"])["sha256"]
    selection = select(datasets.load(engine, dataset), request.where)
    model = family(request.model.family).fit(request.model, selection.frame, seed, runtime)
    return Outcome(
        model=models.pack(model, dataset, data_sha256=data_sha256, where=request.where, seed=seed, **selection.counts)
    )
