"""What replies become: tables, charts and reports. Each passes its warnings on as it is made."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import httpx

from latentia.client.connection import Connection
from latentia.client.display import Card, Shown, listed
from latentia.client.downloads import MEDIA_TYPES, facts_of
from latentia.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

ARROW = MEDIA_TYPES["arrow"]
VEGA_LITE = "application/vnd.vegalite+json"


def table_of(connection: Connection, reply: httpx.Response) -> pd.DataFrame:
    from latentia.client.frames import from_arrow

    frame = from_arrow(reply.content)
    connection.pass_on({str(name): value for name, value in frame.attrs.items()})
    return frame


def chart_of(connection: Connection, reply: httpx.Response) -> Chart:
    facts = facts_of(reply)
    connection.pass_on(facts)
    return Chart(reply.json(), facts.get("seed"))


@dataclass(frozen=True, repr=False)
class Chart:
    """A Vega-Lite `spec` with its data. It is drawn here, so that every format shows the same simulation."""

    spec: dict[str, Any]
    seed: int | None = None

    def render(self, format: Literal["svg", "png"]) -> bytes:
        from latentia.checks.charts import render

        return render(self.spec, format)

    def save(self, path: str | Path) -> None:
        match Path(path).suffix.lower():
            case ".png":
                content = self.render("png")
            case ".svg":
                content = self.render("svg")
            case ".json":
                content = json.dumps(self.spec).encode()
            case _:
                raise InputError(f"A chart cannot be saved as {path}. End the name in .png, .svg or .json.")
        Path(path).write_bytes(content)

    def __repr__(self) -> str:
        return f"Chart({self.spec.get('description', '')!r})"

    def _repr_svg_(self) -> str:
        return self.render("svg").decode()


class Report(Shown, dict[str, Any]):
    """What `bootstrap` or `assess` found: a dict that prints readably."""

    @property
    def parameters(self) -> pd.DataFrame:
        """A bootstrap's intervals."""
        return parameter_frame(self["parameters"])

    def card(self) -> Card:
        rows = [{"parameter": name} | entry for name, entry in self.get("parameters", {}).items()]
        rest = {name: value for name, value in self.items() if name != "parameters"}
        return Card("Report", list(outline(rest)), rows, self.get("warnings", []))


def outline(facts: Mapping[str, Any], place: str = "") -> Iterator[str]:
    """A line for each level. Lists, such as the points of a curve, are left out."""
    if line := listed(facts):
        yield f"{place}: {line}" if place else line
    for name, value in facts.items():
        if isinstance(value, dict):
            yield from outline(value, f"{place}.{name}" if place else name)


def parameter_frame(parameters: dict[str, Any]) -> pd.DataFrame:
    import pandas as pd

    frame = pd.DataFrame.from_dict(parameters, orient="index").rename_axis("parameter")
    return frame.astype({name: float for name in ("se", "rse") if name in frame})
