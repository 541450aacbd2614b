"""Refit a model to resamples of its subjects, a chunk of them in each part of the job."""

import json
import math
from typing import Any

from pydantic import Field
from sqlalchemy import Engine

from latentia.errors import FitError
from latentia.families.options import Names, Seed, seed_or_draw
from latentia.families.specs import Strict
from latentia.runtime import Runtime
from latentia.store import models, parts
from latentia.store.jobs import Claim, Order, Outcome
from latentia.store.parts import Split
from worker.devices import on_cpu
from worker.kinds.inputs import training_rows

# Enough parts to keep many workers busy, and enough refits in each to outweigh its start.
USUAL_PARTS = 16
SMALLEST_CHUNK, LARGEST_CHUNK = 5, 50


class BootstrapRequest(Strict):
    samples: int = Field(ge=2, le=10_000, description="How many times the subjects are resampled.")
    stratify: Names = Field([], max_length=5, description="Columns whose groups keep their sizes.")
    seed: Seed | None = None


def prepare(engine: Engine, model_id: str, request: BootstrapRequest) -> Order:
    stored = models.load(engine, model_id)
    stored.model.require_verb("bootstrap")
    model: Any = stored.model
    model.check_bootstrap(training_rows(engine, stored), request.stratify)
    queued = request.model_dump() | {"model": model_id, "seed": seed_or_draw(request.seed)}
    return Order("bootstrap", queued, models=[model_id])


def run(engine: Engine, claim: Claim, runtime: Runtime) -> Outcome | Split:
    queued, samples = claim.request, claim.request["samples"]
    size = min(max(math.ceil(samples / USUAL_PARTS), SMALLEST_CHUNK), LARGEST_CHUNK)
    chunks = [queued | {"first": first, "stop": min(first + size, samples)} for first in range(0, samples, size)]
    runtime.report(stage="bootstrap", parts=len(chunks))
    if not (done := parts.of(engine, claim.id)):
        return Split("refits", chunks)
    if not all(part.has_ended for part in done):
        return Split("refits", [])
    # A refit that does not converge is among the results. A part that fails would leave a gap in them.
    if error := next((part.error for part in done if part.error), None):
        raise FitError(f"Some of the refits could not be run. {error['detail']}")
    refits = [refit for part in done for refit in json.loads(parts.attachment(engine, part))]
    model: Any = models.load(engine, queued["model"]).model
    return Outcome(report={"seed": queued["seed"]} | model.bootstrap_report(refits))


def run_refits(engine: Engine, claim: Claim, runtime: Runtime) -> Outcome:
    asked = claim.request
    stored = models.load(engine, asked["model"])
    model: Any = stored.model
    numbers = range(asked["first"], asked["stop"])
    refits = model.refit_resamples(
        training_rows(engine, stored), numbers, asked["stratify"], asked["seed"], on_cpu(runtime)
    )
    return Outcome(report={"refits": len(refits)}, attachment=models.exact_json(refits).encode())
