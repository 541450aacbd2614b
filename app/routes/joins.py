from typing import Annotated, Literal

from anyio import to_thread
from fastapi import Body, Response
from pydantic import BeforeValidator, Field
from sqlalchemy import Engine

from app import examples
from app.access import guarded_router
from app.routes.datasets import Dataset
from app.service import CurrentService
from latentia.families.specs import Strict
from latentia.store import datasets, records, schema
from latentia.store.records import Record
from latentia.tables.joining import ROW, Side, join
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
    right: str = Field(description="The id of the dataset whose columns are added. No key may repeat in it.")
    on: Keys = Field(description="The key columns. `row` is the row number, where no column has that name.")
    right_on: Keys | None = Field(None, description="The keys of the right dataset, if they have other names.")
    how: Literal["left", "inner"] = Field("left", description="`inner` drops the left rows that have no match.")
    suffix: Name | None = Field(None, description="Added to the name of a right column that the left has too.")
    name: Name | None = None


@router.post("/datasets/join", status_code=201, response_model=Dataset)
async def join_datasets(
    joining: Annotated[Joining, Body(openapi_examples=EXAMPLE)], service: CurrentService, response: Response
) -> Record:
    """Add the columns of one dataset to the rows of another. `notes` say what matched."""
    record = await to_thread.run_sync(pack_joined, service.engine, joining, limiter=service.computations)
    await to_thread.run_sync(records.insert, service.engine, schema.datasets, record)
    response.headers["Location"] = f"/v1/datasets/{record['id']}"
    return record


def pack_joined(engine: Engine, joining: Joining) -> Record:
    left_origin, right_origin = datasets.origin_of(engine, joining.left), datasets.origin_of(engine, joining.right)
    # A result's `row` counts the rows of its input, even where that input has a column `row` of its own.
    left = Side("left", datasets.load(engine, joining.left), joining.on, right_origin.rows_of == joining.left)
    right_keys = joining.right_on or joining.on
    right = Side("right", datasets.load(engine, joining.right), right_keys, left_origin.rows_of == joining.right)
    joined = join(left, right, keep_unmatched=joining.how == "left", suffix=joining.suffix)
    notes = [f"Made by joining {joining.left} and {joining.right}.", *joined.table.notes]
    if ROW in right_keys and left.is_row_number(ROW) and right_origin.rows_of not in (None, joining.left):
        notes.append(f"`row` counts the rows of {right_origin.rows_of}. The left dataset must have the same rows.")
    added = {new: right_origin.embeds[old] for old, new in joined.names.items() if old in right_origin.embeds}
    origin = datasets.Origin(left_origin.rows_of, left_origin.embeds | added)
    return datasets.pack(joined.table.frame, joining.name, notes, origin)
