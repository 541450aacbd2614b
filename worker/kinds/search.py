"""Fit many settings of a model, each as a part of the job, and keep the one that validates best."""

import math
from contextlib import suppress
from typing import Any

from sqlalchemy import Engine
from sqlalchemy.exc import OperationalError

from latentia.errors import FitError
from latentia.inference.search import Plan, Search, Trial, with_settings
from latentia.runtime import Runtime
from latentia.store import models, parts
from latentia.store.jobs import Claim, Outcome
from latentia.store.parts import Part, Split
from latentia.store.records import Record
from worker.devices import wants_gpu
from worker.kinds.fit import fitted, plan_of


def run(engine: Engine, claim: Claim, runtime: Runtime) -> Outcome | Split:
    queued = claim.request
    spec = models.SPEC.validate_python(queued["model"])
    plan = plan_of(Search.model_validate(queued["search"]), spec, queued["seed"])
    done = parts.of(engine, claim.id)
    best = min((part for part in done if part.report), key=loss_of, default=None)
    runtime.report(stage="search", parts=plan.length, best_validation_loss=best and loss_of(best))
    if not all(part.has_ended for part in done):
        return Split("trial", [])
    if untried := plan.next_round([Trial(part.request["settings"], part.report and loss_of(part)) for part in done]):
        return Split("trial", [{"fit": queued, "settings": settings} for settings in untried], wants_gpu(spec))
    if best is None:
        raise FitError(f"All {len(done)} trials failed. The first: {done[0].error['detail']}")
    model = models.from_bytes(parts.attachment(engine, best))
    return Outcome(model=model | {"summary": with_trials(model["summary"], plan, done, best)})


def run_trial(engine: Engine, claim: Claim, runtime: Runtime) -> Outcome:
    queued = claim.request["fit"]
    spec = with_settings(models.SPEC.validate_python(queued["model"]), claim.request["settings"])
    model = fitted(engine, queued, spec, runtime)
    loss = model["summary"]["validation_loss"]
    if loss is None or not math.isfinite(loss):
        raise FitError("The loss on the validation rows is not finite.")
    # Only the best model is kept in the end, so one that is known to be beaten is not stored at all.
    is_beaten = False
    with suppress(OperationalError):
        is_beaten = any(part.report and loss_of(part) < loss for part in parts.of(engine, str(claim.parent)))
    return Outcome(report={"validation_loss": loss}, attachment=None if is_beaten else models.to_bytes(model))


def loss_of(part: Part) -> float:
    return part.report["validation_loss"]


def with_trials(summary: Record, plan: Plan, done: list[Part], best: Part) -> Record:
    trials: list[dict[str, Any]] = [
        {
            "trial": number,
            "settings": part.request["settings"],
            "validation_loss": part.report and loss_of(part),
            "error": part.error and part.error["detail"],
        }
        for number, part in enumerate(done, 1)
    ]
    warnings = list(summary["warnings"])
    if failed := sum(part.error is not None for part in done):
        warnings.append(f"{failed} of {len(done)} trials failed. `search.trials` says why.")
    search = {"method": plan.method, "best": done.index(best) + 1, "trials": trials}
    return summary | {"warnings": warnings, "search": search}
