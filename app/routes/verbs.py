"""One route for each verb that the families know."""

from dataclasses import replace
from typing import Annotated, Any

from fastapi import Body, Path, Request, Response

from app import examples, formats
from app.access import OPEN_TO_READERS, guarded_router, refusal_to_store
from app.computing import compute
from app.routes.jobs import Job, Prefer, start_job
from app.routes.models import ModelId
from app.service import CurrentService
from latentia.runtime import Runtime
from worker.kinds.verb import REQUESTS, VerbRequest, answer, prepare

router = guarded_router("verbs")

EXAMPLE = examples.example({"dataset": examples.ID, "seed": 1})
SUMMARIES = {"vpc": "Visual Predictive Check", "gof": "Goodness Of Fit", "npde": "Prediction Distribution Errors"}
TOO_LARGE_REMEDY = (
    "Add `save_as` to run it as a job and keep the table as a dataset. "
    f"A direct answer holds {formats.MAX_TEXT_ROWS:,} rows as JSON or CSV, "
    f"and {formats.MAX_BINARY_ROWS:,} as Arrow or Parquet."
)


def add_route(verb: str, request_type: type[VerbRequest]) -> None:
    needs_body = any(field.is_required() for field in request_type.model_fields.values())

    async def run_verb(
        id: ModelId,
        http: Request,
        service: CurrentService,
        body: Any = ... if needs_body else None,
        accept: formats.Accept = "",
        prefer: Prefer = None,
    ) -> Response:
        request = body or request_type.model_validate({})
        if request.save_as is not None:
            if service.read_only:
                raise refusal_to_store("Remove `save_as`")
            return await start_job(service, lambda: prepare(service.engine, id, verb, request), prefer)
        format = formats.negotiate(accept, formats.ALL_TYPES)

        def work(runtime: Runtime) -> Response:
            reply = formats.Reply(format)
            return reply.finish(answer(service.engine, id, verb, request, replace(runtime, on_rows=reply.add)))

        return await compute(service, http, format, TOO_LARGE_REMEDY, work)

    run_verb.__annotations__["body"] = Annotated[request_type, Body(openapi_examples=EXAMPLE)]
    if verb == "network_curves":
        run_verb.__annotations__["id"] = Annotated[str, Path(openapi_examples=examples.example(examples.NETWORK))]
    router.post(
        f"/models/{{id}}/{verb}",
        name=verb,
        summary=SUMMARIES.get(verb),
        openapi_extra=OPEN_TO_READERS,
        description="With neither `dataset` nor `rows`, a fitted model uses the rows that it was fitted to.",
        responses={200: formats.documented(formats.ALL_TYPES), 202: {"model": Job, "description": "With `save_as`"}},
    )(run_verb)


for verb, request_type in REQUESTS.items():
    add_route(verb, request_type)
