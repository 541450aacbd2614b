from typing import Annotated, Literal

import pandas as pd
from fastapi import Body, Response
from pydantic import BeforeValidator, Field
from sqlalchemy import Engine

from app import examples
from app.access import guarded_router
from app.routes.creating import create
from app.routes.datasets import Dataset
from app.service import CurrentService
from latentia.errors import InputError, NotFoundError
from latentia.families.specs import Strict
from latentia.store import datasets, schema
from latentia.store.records import Record
from latentia.tables.columns import find_column
from latentia.tables.joining import ROW, TIME_COLUMNS, Side, join, renaming
from latentia.tables.timed_joining import join_at
from worker.kinds.inputs import Name

router = guarded_router("datasets")

EXAMPLE = examples.example({"left": examples.ID, "right": examples.PEOPLE, "on": "ID"})
Columns = Annotated[list[str], Field(min_length=1, max_length=20)]
Keys = Annotated[
    Columns,
    BeforeValidator(lambda keys: [keys] if isinstance(keys, str) else keys, json_schema_input_type=Columns | str),
]


class Joining(Strict):
    left: str = Field(description="The id of the dataset whose rows are kept, with their numbers.")
    right: str = Field(description="The id of the dataset whose columns are added. Keys repeat only with `at`.")
    on: Keys = Field(description="The key columns. `row` is the row number, where no column has that name.")
    right_on: Keys | None = Field(None, description="The keys of the right dataset, if they have other names.")
    at: str | None = Field(
        None, description="The right column of times. Each right row then takes effect at its own, in event data."
    )
    rename: dict[str, Name] = Field(
        {}, max_length=100, description='New names for right columns. `{"z": "scan"}` makes z1, z2 into scan1, scan2.'
    )
    how: Literal["left", "inner"] = Field("left", description="`inner` drops the left rows that have no match.")
    suffix: Name | None = Field(None, description="Added to the name of a right column that the left has too.")
    name: Name | None = None


@router.post("/datasets/join", status_code=201, response_model=Dataset)
async def join_datasets(
    joining: Annotated[Joining, Body(openapi_examples=EXAMPLE)], service: CurrentService, response: Response
) -> Record:
    """Add the columns of one dataset to the rows of another. `notes` say what matched."""
    return await create(service, schema.datasets, lambda: pack_joined(service.engine, joining), response)


def pack_joined(engine: Engine, joining: Joining) -> Record:
    left_origin, right_origin = datasets.origin_of(engine, joining.left), datasets.origin_of(engine, joining.right)
    # A result's `row` counts the rows of its input, even where that input has a column `row` of its own.
    left = Side("left", datasets.load(engine, joining.left), joining.on, right_origin.rows_of == joining.left)
    right_keys = joining.right_on or joining.on
    frame, times = datasets.load(engine, joining.right), {}
    if right_origin.embeds and ROW in frame and ROW not in right_keys:
        times = times_of_embedding(engine, right_origin, frame[ROW], right_keys)
        # Beside the left rows, these numbers would pass for theirs.
        frame = frame if ROW in joining.rename else frame.drop(columns=ROW)
    names = renaming(frame, joining.rename)

    def renamed(name: str) -> str:
        return names.get(find_column(frame, name) or "", name)

    by_row_number = left_origin.rows_of == joining.right
    right = Side("right", frame.rename(columns=names), list(map(renamed, right_keys)), by_row_number, times)
    if joining.at is None:
        joined = join(left, right, keep_unmatched=joining.how == "left", suffix=joining.suffix)
    else:
        joined = join_at(left, right, renamed(joining.at), keep_unmatched=joining.how == "left", suffix=joining.suffix)
    notes = [f"Made by joining {joining.left} and {joining.right}.", *joined.table.notes]
    if ROW in right_keys and left.is_row_number(ROW) and right_origin.rows_of not in (None, joining.left):
        notes.append(f"`row` counts the rows of {right_origin.rows_of}. The left dataset must have the same rows.")
    embeds = {names[old]: sources for old, sources in right_origin.embeds.items() if old in names}
    added = {new: embeds[old] for old, new in joined.names.items() if old in embeds}
    origin = datasets.Origin(left_origin.rows_of, left_origin.embeds | added)
    return datasets.pack(joined.table.frame, joining.name, notes, origin)


def times_of_embedding(
    engine: Engine, origin: datasets.Origin, rows: pd.Series, keys: list[str]
) -> dict[str, pd.Series]:
    """When the embedded rows were measured, which `keep` may have left behind."""
    try:
        source = datasets.load(engine, origin.rows_of) if origin.rows_of else pd.DataFrame()
    except NotFoundError:
        raise InputError(
            f"The right dataset embeds the rows of {origin.rows_of}, which has been deleted, so it cannot be checked "
            "for values from the future. Upload those rows and encode them again."
        ) from None
    times = {name: source[column] for name in TIME_COLUMNS if (column := find_column(source, name))}
    # Only a model that pools a subject's rows reads the key, and its embedding holds the latest of them.
    read = {name for sources in origin.embeds.values() for name in sources}
    if pools := [source[column] for key in keys if (column := find_column(source, key)) in read]:
        times = {name: cells.groupby(pools).transform("max") for name, cells in times.items()}
    return {name: cells.reindex(rows) for name, cells in times.items()}
