"""Fit a model to a dataset."""

from dataclasses import dataclass
from typing import Any, Self

import pandas as pd
from pydantic import Field, model_validator
from sqlalchemy import Engine

from latentia.errors import DataError, InputError
from latentia.families.base import Holdout
from latentia.families.options import Seed, Share, seed_or_draw
from latentia.families.specs import Spec, Strict, SupervisedSpec
from latentia.families.specs.network import NetworkSpec
from latentia.inference.search import Plan, Search
from latentia.runtime import Runtime
from latentia.store import datasets, models
from latentia.store.jobs import Claim, Order, Outcome
from latentia.store.records import Record
from latentia.tables import scans
from worker.devices import placed, wants_gpu
from worker.kinds.inputs import DataRequest, Selection, count_shared_rows, select

SEARCH_SHARE = 0.2


class Validation(Strict):
    """The rows that judge a fit as it trains: a dataset of their own, or a share of the data."""

    dataset: str | None = None
    where: str | None = Field(None, description="A condition that the rows of `dataset` must meet.")
    fraction: Share | None = None
    by: str | None = Field(None, description="A column, such as a subject's ID, whose rows are kept together.")

    @model_validator(mode="after")
    def require_one_form(self) -> Self:
        is_share = self.fraction is not None or self.by is not None
        if is_share == (self.dataset is not None) or (is_share and self.where is not None):
            raise ValueError("Give either `dataset`, perhaps with `where`, or `fraction`, perhaps with `by`")
        return self


class FitRequest(DataRequest):
    model: Spec
    seed: Seed | None = None
    validation: Validation | None = None
    search: Search | None = Field(None, description="Fit many settings, and keep the model that validates best.")
    start_from: str | None = Field(None, description="The id of an nlme model whose estimates are the start values.")


@dataclass(frozen=True)
class FitData:
    training: Selection
    holdout: Holdout | None
    windows: dict[str, scans.Window]

    @classmethod
    def of(cls, engine: Engine, request: FitRequest, frame: pd.DataFrame) -> Self:
        training, windows, asked = select(frame, request.where), scans.windows_of(frame), request.validation
        if asked is None:
            holdout = Holdout(fraction=SEARCH_SHARE) if needs_share(request) else None
        elif asked.dataset is None:
            holdout = Holdout(fraction=asked.fraction, by=asked.by)
        else:
            holdout = Holdout(
                scans.in_windows(select(datasets.load(engine, asked.dataset), asked.where).frame, windows)
            )
        return cls(training, holdout, windows)


def needs_share(request: FitRequest) -> bool:
    """Trials must all be judged on the same rows. A network withholds its own, by the size of its ensemble."""
    if request.search is None:
        return False
    return not isinstance(request.model, NetworkSpec) or "ensemble" in (request.search.space or {})


def prepare(engine: Engine, request: FitRequest) -> Order:
    table = request.read(engine)
    if table is None:
        raise InputError("A fit needs data. Give `dataset` or `rows`.")
    spec = request.model if request.start_from is None else started_from(engine, request.start_from, request.model)
    seed = seed_or_draw(request.seed)
    if request.search:
        plan_of(request.search, spec, seed)
    data = FitData.of(engine, request, table.frame)
    models.model_class(spec.family).check(spec, data.training.frame, data.holdout)
    if request.dataset is not None:
        refuse_shared_rows(engine, request.dataset, request.validation, data)
        refuse_embedded_targets(datasets.origin_of(engine, request.dataset), spec)
    queued = request.model_dump(mode="json", exclude={"rows"}, exclude_unset=True)
    queued |= {"model": spec.model_dump(mode="json", exclude_unset=True), "seed": seed}
    # Inline rows become a dataset, because the model will use them whenever a request brings no data.
    inline = None
    if request.dataset is None:
        inline = datasets.pack(table.frame, "rows of a fit", table.notes) | {"is_plain": spec.family != "nlme"}
        queued["dataset"] = inline["id"]
    reads = [id for id in (queued["dataset"], request.validation and request.validation.dataset) if id]
    if request.search:
        return Order("search", queued, datasets=reads, new_dataset=inline)
    return Order("fit", queued, datasets=reads, new_dataset=inline, wants_gpu=wants_gpu(spec))


def started_from(engine: Engine, id: str, spec: Spec) -> Spec:
    other = models.load(engine, id).model
    if not hasattr(other, "starting") or other.spec.family != spec.family:
        raise InputError(
            f"A {spec.family} fit cannot start from a {other.spec.family} model. Remove `start_from`, "
            "which is for one nlme model and another."
        )
    return other.starting(spec)


def plan_of(search: Search, spec: Spec, seed: int) -> Plan:
    family = models.model_class(spec.family)
    return Plan.of(search, spec, family.search_space(spec) if hasattr(family, "search_space") else {}, seed)


def refuse_shared_rows(engine: Engine, dataset: str, validation: Validation | None, data: FitData) -> None:
    if validation is None or validation.dataset is None or data.holdout is None or data.holdout.table is None:
        return
    if shared := count_shared_rows(engine, (dataset, validation.dataset), (data.training.frame, data.holdout.table)):
        raise InputError(
            f"{shared:,} of the validation rows are also training rows. Part them with `where` and "
            "`validation.where`, or use `validation.fraction`."
        )


def refuse_embedded_targets(origin: datasets.Origin, spec: Spec) -> None:
    """An embedding of the label would validate well, and be useless wherever the label is not known."""
    if not isinstance(spec, SupervisedSpec):
        return
    by_default = [] if spec.molecules or spec.images else origin.embeds
    inputs = {name.casefold() for name in (by_default if spec.inputs is None else spec.inputs)}
    for column, sources in origin.embeds.items():
        leaked = [name for name in spec.targets if name.casefold() in map(str.casefold, sources)]
        if leaked and column.casefold() in inputs:
            raise DataError(
                f"This embedding was computed from the target {leaked[0]}, and would give it away. Encode with a "
                f"model whose `columns` leave {leaked[0]} out, or leave the embedding out of `inputs`.",
                column=column,
            )


def run(engine: Engine, claim: Claim, runtime: Runtime) -> Outcome:
    return Outcome(model=fitted(engine, claim.request, FitRequest.model_validate(claim.request).model, runtime))


def fitted(engine: Engine, queued: dict[str, Any], spec: Spec, runtime: Runtime) -> Record:
    request, dataset, seed = FitRequest.model_validate(queued), queued["dataset"], queued["seed"]
    data = FitData.of(engine, request, datasets.load(engine, dataset))
    family = models.model_class(spec.family)
    provenance = {"data_sha256": datasets.sha256_of(engine, dataset), "where": request.where, "seed": seed}
    with placed(runtime, spec) as own:
        model = family.fit(spec, data.training.frame, seed, own, data.holdout)
    extras = {name: queued.get(name) for name in ("validation", "start_from")} | {"scan_windows": data.windows}
    return models.pack(model, dataset, **provenance, **data.training.counts, **{k: v for k, v in extras.items() if v})
