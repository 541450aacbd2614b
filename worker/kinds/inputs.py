"""What requests have in common: the rows that they name, and a seed."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import pandas as pd
from pydantic import Field, model_validator
from sqlalchemy import Engine

from latentia.errors import CancelledError, InputError
from latentia.families.specs import Strict
from latentia.language.filters import select_rows
from latentia.runtime import Runtime
from latentia.store import datasets
from latentia.store.models import StoredModel
from latentia.tables import scans
from latentia.tables.reading import table_from_records
from latentia.tables.table import Table

Name = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f-\x9f]*$")]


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


def selected_rows(engine: Engine, stored: StoredModel, table: Table | None, where: str | None) -> Selection | None:
    """Of the request's table, with any scans on the model's scale, or else of the model's own data."""
    if table:
        selection = select(table.frame, where)
        return replace(selection, frame=scans.in_windows(selection.frame, stored.windows))
    if stored.dataset is not None:
        return select(datasets.load(engine, stored.dataset), stored.where, where)
    if where is not None:
        raise InputError("`where` has nothing to filter, as this model was not fitted here. Give `dataset` or `rows`.")
    return None


def training_rows(engine: Engine, stored: StoredModel) -> pd.DataFrame:
    if stored.dataset is None:
        raise InputError("This model was not fitted here, so it has no data of its own. Fit it with POST /v1/fit.")
    return select(datasets.load(engine, stored.dataset), stored.where).frame


def count_shared_rows(engine: Engine, ids: tuple[str, str], frames: tuple[pd.DataFrame, pd.DataFrame]) -> int:
    """How many rows two selections have in common, by being from one dataset or from two uploads of one file."""
    is_one_file = datasets.sha256_of(engine, ids[0]) == datasets.sha256_of(engine, ids[1])
    return len(frames[0].index.intersection(frames[1].index)) if is_one_file else 0


def rehearse(work: Callable[[Runtime], object]) -> None:
    """A verb checks its input before it computes, so a run that is cancelled from the start is that check alone."""
    rehearsal = Runtime()
    rehearsal.cancel()
    with suppress(CancelledError):
        work(rehearsal)
