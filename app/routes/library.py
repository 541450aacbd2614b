from typing import Annotated

from fastapi import Path
from pydantic import BaseModel, Field

from app import examples
from app.access import guarded_router
from latentia.errors import NotFoundError
from latentia.families.nlme.library import Entry, entries

router = guarded_router("library")


class ReadyModel(BaseModel):
    name: str = Field(description="What a spec gives as `library`, in place of `code`.")
    title: str
    code: str


class Library(BaseModel):
    items: list[ReadyModel]
    total: int


@router.get("/library", response_model=Library)
def list_library() -> dict[str, object]:
    """Ready population models, which find their start values from the data."""
    return {"items": list(entries().values()), "total": len(entries())}


@router.get("/library/{name}", response_model=ReadyModel)
def get_library_model(name: Annotated[str, Path(openapi_examples=examples.example("oral-1cmt"))]) -> Entry:
    if name not in entries():
        raise NotFoundError(f"The library has no model {name[:80]!r}. It has {', '.join(entries())}.")
    return entries()[name]
