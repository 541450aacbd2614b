"""How datasets, models and jobs are listed."""

from typing import Annotated, Generic, TypeVar

from fastapi import Query
from pydantic import BaseModel, Field

from latentia.families.specs import Strict

Item = TypeVar("Item")
Offset = Annotated[int, Field(ge=0, lt=2**63, description="How many to skip.")]


class Paging(Strict):
    offset: Offset = 0
    limit: int = Field(100, ge=1, le=1000)


class Page(BaseModel, Generic[Item]):
    items: list[Item] = Field(description="The newest first.")
    total: int


PagingQuery = Annotated[Paging, Query()]
