"""A stable URL for each chart and table, the report, and what an editor and a dose explorer need."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Annotated, Any, TypeVar

from fastapi import Body, Path, Query, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field
from sqlalchemy import Engine

from app import examples, formats
from app.access import OPEN_TO_READERS, guarded_router
from app.computing import compute
from app.report import report_page
from app.routes.datasets import DatasetId
from app.routes.models import FittedId
from app.service import CurrentService
from latentia.errors import InputError, NotFoundError
from latentia.families.base import Model, Result
from latentia.families.data_views import DATA_VIEWS, suiting
from latentia.families.options import Seed
from latentia.families.specs import Spec, Strict
from latentia.families.views import Scene, View, tables_of
from latentia.runtime import Runtime
from latentia.store import datasets, models, records, schema
from worker.kinds.inputs import DataRequest, select, selected_rows, training_rows

router = guarded_router("views")

T = TypeVar("T")
CHART_FORMATS = {"json": "vega-lite", "svg": "svg", "png": "png"}
TOO_LARGE_REMEDY = "Keep fewer rows with `where`, or POST to the model's verb with `save_as`."
# Whatever a name or a cell holds, a reply that is opened as a page runs no script and loads nothing.
INERT = {
    "Content-Security-Policy": "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'",
    "X-Content-Type-Options": "nosniff",
}


class Filter(Strict):
    where: str | None = Field(None, description='A condition that rows must meet, such as `SEX == "male"`.')
    seed: Seed = 1


class Showing(Filter):
    dataset: str | None = Field(None, description="By default, the rows that the model was fitted to.")


class Named(BaseModel):
    name: str
    title: str


class Views(BaseModel):
    items: list[Named] = Field(description="Best first.")


class Draft(Strict):
    model: Spec


class Outline(BaseModel):
    parameters: list[str] = Field(default=[], description="The names that `start` and `values` take.")
    covariates: list[str] = []
    states: list[str] = []
    variables: list[str] = []
    responses: list[str] = []


class NumericCovariate(BaseModel):
    """Of subjects' first values. Null for a model that was not fitted here."""

    name: str
    min: float | None
    max: float | None
    median: float | None


class GroupingCovariate(BaseModel):
    name: str
    levels: list[str | float] = Field(description="The commonest first.")


class Explorer(BaseModel):
    variables: list[str] = Field(description="For `outputs`, the best first.")
    states: list[str] = Field(description="The most often dosed first.")
    dose: float = Field(description="The median amount, or 100 where the data have no doses.")
    interval: float = Field(description="The median one; after single doses, the follow-up; with no doses, 24.")
    duration: float | None = Field(description="The median one, if most doses are infusions at a given rate.")
    covariates: list[GroupingCovariate | NumericCovariate]


ShowingQuery = Annotated[Showing, Query()]
FilterQuery = Annotated[Filter, Query()]


def scene_of(engine: Engine, id: str, asked: Showing, runtime: Runtime) -> tuple[Scene, dict[str, Any]]:
    """With the facts that every result of it has."""
    stored = models.load(engine, id)
    table = DataRequest.model_validate({"dataset": asked.dataset}).read(engine)
    selection = selected_rows(engine, stored, table, asked.where)
    data = selection.frame if selection else None
    is_training = asked.dataset is None and asked.where is None
    training = data if is_training else None if stored.dataset is None else training_rows(engine, stored)
    facts = {"seed": asked.seed, **(selection.counts if selection else {})}
    return Scene(stored.model, data, training, asked.seed, runtime), facts


def chosen(views: Mapping[str, T], name: str, what: str) -> T:
    if name not in views:
        raise NotFoundError(f"There is no {what} {name[:80]!r} here. Choose among {', '.join(views)}.")
    return views[name]


def inert(result: Result, facts: dict[str, Any], format: str) -> Response:
    response = formats.respond(replace(result, facts=facts | result.facts), format)
    response.headers.update(INERT)
    return response


def documented(name: str, format: str) -> dict[str, Any]:
    responses = {200: formats.documented([format]) | {"description": "Warnings are in the header `Latentia-Warnings`"}}
    return {"name": name, "response_class": Response, "responses": responses}


def add_model_routes(
    what: str, views_of: Callable[[Model], dict[str, View]], endings: dict[str, str], shown: str
) -> None:
    @router.get(f"/models/{{id}}/{what}s", name=f"list_{what}s", description="Those that suit the model and the data.")
    def list_views(id: FittedId, asked: ShowingQuery, service: CurrentService) -> Views:
        scene, _ = scene_of(service.engine, id, asked, Runtime())
        views = views_of(scene.model).items()
        return Views(items=[Named(name=name, title=view.title) for name, view in views if view.suits(scene)])

    def add_format(ending: str, format: str) -> None:
        @router.get(f"/models/{{id}}/{what}s/{{name}}.{ending}", **documented(f"get_{what}_as_{ending}", format))
        async def get_view(
            id: FittedId,
            name: Annotated[str, Path(openapi_examples=examples.example(shown))],
            asked: ShowingQuery,
            http: Request,
            service: CurrentService,
        ) -> Response:
            """The same URL gives the same reply."""

            def make(runtime: Runtime) -> Response:
                scene, facts = scene_of(service.engine, id, asked, runtime)
                result = chosen(views_of(scene.model), name, what).make(scene)
                runtime.require_room_for(len(result.table))
                return inert(result, facts, format)

            return await compute(service, http, format, TOO_LARGE_REMEDY, make)

    for ending, format in endings.items():
        add_format(ending, format)


def add_dataset_chart(ending: str, format: str) -> None:
    @router.get(f"/datasets/{{id}}/charts/{{name}}.{ending}", **documented(f"get_dataset_chart_as_{ending}", format))
    async def get_dataset_chart(
        id: DatasetId,
        name: Annotated[str, Path(openapi_examples=examples.example("profiles"))],
        asked: FilterQuery,
        http: Request,
        service: CurrentService,
    ) -> Response:
        """The same URL gives the same reply."""

        def make(_: Runtime) -> Response:
            selection = select(datasets.load(service.engine, id), asked.where)
            return inert(chosen(DATA_VIEWS, name, "chart").make(selection.frame), selection.counts, format)

        return await compute(service, http, format, TOO_LARGE_REMEDY, make)


@router.get("/datasets/{id}/charts")
def list_dataset_charts(id: DatasetId, service: CurrentService) -> Views:
    """Profiles for event data, and distributions for any other table."""
    names = suiting(datasets.load(service.engine, id))
    return Views(items=[Named(name=name, title=DATA_VIEWS[name].title) for name in names])


for ending, format in CHART_FORMATS.items():
    add_dataset_chart(ending, format)
add_model_routes("chart", lambda model: model.charts, CHART_FORMATS, "vpc")
add_model_routes("table", tables_of, {"json": "json", "csv": "csv"}, "parameters")


@router.get("/models/{id}/report.html", response_class=HTMLResponse)
async def get_report(id: FittedId, asked: ShowingQuery, http: Request, service: CurrentService) -> Response:
    """Estimates, warnings, the model's text and its charts, in one file that needs no network."""

    def make(runtime: Runtime) -> Response:
        scene, facts = scene_of(service.engine, id, asked, runtime)
        record = records.fetch(service.engine, schema.models, id)
        return HTMLResponse(report_page(record, scene, asked.model_dump() | facts), headers=INERT)

    return await compute(service, http, "json", TOO_LARGE_REMEDY, make)


@router.post("/models/check", openapi_extra=OPEN_TO_READERS)
def check_model(draft: Annotated[Draft, Body(openapi_examples=examples.example({"model": examples.SPEC}))]) -> Outline:
    """Check a model without data, and store nothing. The lists are empty for families other than nlme."""
    if draft.model.family != "nlme":
        return Outline()
    return Outline(**models.model_class("nlme").outline(draft.model))  # type: ignore[attr-defined]


@router.get("/models/{id}/explorer", response_model=Explorer)
def start_explorer(id: FittedId, service: CurrentService) -> dict[str, Any]:
    """Where the sliders of a dose explorer start. Its band comes from `simulate`."""
    from latentia.families.nlme.explorer import starting_point

    scene, _ = scene_of(service.engine, id, Showing.model_validate({}), Runtime())
    if (family := scene.model.spec.family) != "nlme":
        raise InputError(f"A {family} model takes no doses. Explore an nlme model.")
    return starting_point(scene.model.definition, scene.training)
