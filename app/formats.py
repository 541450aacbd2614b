"""A result in the format that `Accept` asks for."""

import json
import re
from collections.abc import Collection
from itertools import accumulate
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Header, HTTPException, Response

from latentia.checks.charts import render
from latentia.families.base import Result
from latentia.store.database import to_json
from latentia.tables.writing import MEDIA_TYPES, write_table

VEGA_LITE = "application/vnd.vegalite+json"
ALL_TYPES = {**MEDIA_TYPES, "vega-lite": VEGA_LITE, "svg": "image/svg+xml", "png": "image/png"}
ROWS = {"type": "object", "properties": {"rows": {"type": "array", "items": {"type": "object"}}}, "required": ["rows"]}
TEXT, BINARY = {"type": "string"}, {"type": "string", "format": "binary"}
SCHEMAS = {"json": ROWS, "vega-lite": {"type": "object"}, "csv": TEXT, "svg": TEXT}
MAX_TEXT_ROWS = 1_000_000
MAX_BINARY_ROWS = 20_000_000
# Bytes for each list. Proxies commonly refuse a reply whose headers pass 4 kB in all.
HEADER_ROOM = {"warnings": 2600, "notes": 600}

# OpenAPI describes this header through a route's response types.
Accept = Annotated[str, Header(include_in_schema=False)]


def documented(formats: Collection[str]) -> dict[str, Any]:
    content = {ALL_TYPES[name]: {"schema": SCHEMAS.get(name, BINARY)} for name in formats}
    return {"description": "In the format that `Accept` names", "content": content}


def negotiate(accept: str, formats: Collection[str]) -> str:
    """The format with the highest quality. The most specific range decides it, and the first format wins a tie."""
    qualities = {}
    # Clients name Vega-Lite's type with a version, such as application/vnd.vegalite.v5+json.
    for entry in re.sub(r"vegalite\.v\d+", "vegalite", accept.lower() or "*/*").split(","):
        quality = re.search(r";\s*q=([01](\.\d*)?)", entry)
        qualities[entry.partition(";")[0].strip()] = float(quality[1]) if quality else 1.0

    def rank(name: str) -> tuple[float, int]:
        ranges = (ALL_TYPES[name], ALL_TYPES[name].partition("/")[0] + "/*", "*/*")
        return next(((qualities[range], -at) for at, range in enumerate(ranges) if range in qualities), (0, 0))

    best = max(formats, key=rank)
    if rank(best)[0] == 0:
        raise not_acceptable(formats)
    return best


def not_acceptable(formats: Collection[str]) -> HTTPException:
    offered = ", ".join(ALL_TYPES[name] for name in formats)
    return HTTPException(406, f"This result does not come in the format asked for. Set `Accept` to one of {offered}.")


def max_rows(format: str) -> int:
    return MAX_TEXT_ROWS if format in ("json", "csv") else MAX_BINARY_ROWS


def respond(result: Result, format: str) -> Response:
    if format in MEDIA_TYPES:
        content = write_table(result.table, format, result.facts)
    elif result.chart is None:
        raise not_acceptable(MEDIA_TYPES)
    elif format == "vega-lite":
        content = to_json(result.chart).encode()
    else:
        content = render(result.chart, "svg" if format == "svg" else "png")
    return Response(content, media_type=ALL_TYPES[format], headers={"Vary": "Accept", **fact_headers(result.facts)})


def fact_headers(facts: dict[str, Any]) -> dict[str, str]:
    """`rows_used` becomes `Latentia-Rows-Used`, for the formats that have no place for it."""
    values = {name: quote(str(v), safe="+") for name, v in facts.items() if isinstance(v, str | int | float)}
    values |= {name: json.dumps(json.loads(to_json(v))) for name, v in facts.items() if isinstance(v, dict)}
    values |= {name: messages_header(facts[name], room) for name, room in HEADER_ROOM.items() if facts.get(name)}
    return {f"Latentia-{name.replace('_', '-').title()}": value for name, value in values.items()}


def messages_header(messages: list[str], room: int) -> str:
    """A JSON list in ASCII. If some do not fit, its last entry says how many, and where to read them."""
    fitting = sum(size <= room for size in accumulate(len(json.dumps(message)) + 2 for message in messages))
    rest = f"{len(messages) - fitting:,} more do not fit in a header. Ask for JSON, Arrow or Parquet to read them."
    return json.dumps(messages if fitting == len(messages) else [*messages[:fitting], rest])
