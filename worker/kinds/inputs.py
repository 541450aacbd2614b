"""What requests have in common: the rows that they name, and a seed."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

import pandas as pd
from pydantic import Field, model_validator
from sqlalchemy import Engine

from latentia.families.specs import Strict
from latentia.language.filters import select_rows
from latentia.store import datasets
from latentia.tables.reading import Table, table_from_records

Name = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^\P{Cc}*$")]


class DataRequest(Strict):
    dataset: str | None = Field(None, description="The id of an uploaded dataset.")
    rows: list[dict[str, Any]] | None = Field(None, description="Records, in place of `dataset`.")
    where: str | None = Field(None, description='A condition that rows must meet, such as `SEX == "male"`.')

    @model_validator(mode="after")
    def refuse_two_sources(self) -> Self:
        if self.dataset is not None and self.rows is not None:
            raise ValueError("Give `dataset` or `rows`, not both")
        return self

    def read(self, engine: Engine) -> Table | None:
        if self.rows is not None:
            return table_from_records(self.rows)
        return None if self.dataset is None else Table(datasets.load(engine, self.dataset), [])


@dataclass(frozen=True)
class Selection:
    frame: pd.DataFrame
    counts: dict[str, int]


def select(frame: pd.DataFrame, *conditions: str | None) -> Selection:
    kept = frame
    for condition in conditions:
        if condition is not None:
            kept = select_rows(kept, condition)
    return Selection(kept, {"rows_used": len(kept), "rows_dropped": len(frame) - len(kept)})
