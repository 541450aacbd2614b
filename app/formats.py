"""A result in the format that `Accept` asks for."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import accumulate
from tempfile import SpooledTemporaryFile
from typing import Annotated, Any
from urllib.parse import quote

import pandas as pd
from fastapi import Header, HTTPException, Response
from fastapi.responses import StreamingResponse

from latentia.checks.charts import render
from latentia.families.base import Result
from latentia.store.database import to_json
from latentia.tables.writing import MEDIA_TYPES, TableWriter

VEGA_LITE = "application/vnd.vegalite+json"
ALL_TYPES = {**MEDIA_TYPES, "vega-lite": VEGA_LITE, "svg": "image/svg+xml", "png": "image/png"}
ROWS = {"type": "object", "properties": {"rows": {"type": "array", "items": {"type": "object"}}}, "required": ["rows"]}
TEXT, BINARY = {"type": "string"}, {"type": "string", "format": "binary"}
SCHEMAS = {"json": ROWS, "vega-lite": {"type": "object"}, "csv": TEXT, "svg": TEXT}
MAX_TEXT_ROWS = 1_000_000
MAX_BINARY_ROWS = 20_000_000
MOST_BYTES_IN_MEMORY = 8 * 2**20
CHUNK_BYTES = 2**21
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


class Reply:
    """A long table waits on disk until it is whole. Memory stays flat, and a late error or warning is still told."""

    def __init__(self, format: str) -> None:
        self._format = format
        self._spool = SpooledTemporaryFile(MOST_BYTES_IN_MEMORY)  # noqa: SIM115  (it outlives the route)
        self._writer = TableWriter(format, self._spool)

    def add(self, part: pd.DataFrame) -> None:
        if self._format not in MEDIA_TYPES:
            raise not_acceptable(MEDIA_TYPES)
        with refusing_when_full():
            self._writer.add(part)

    def finish(self, result: Result) -> Response:
        kind, headers = ALL_TYPES[self._format], {"Vary": "Accept", **fact_headers(result.facts)}
        if result.chart is not None and self._format not in MEDIA_TYPES:
            return Response(drawn(result.chart, self._format), media_type=kind, headers=headers)
        self.add(result.table)
        with refusing_when_full():
            head = self._writer.finish(result.facts)
            size = self._spool.tell()
            self._spool.seek(0)
        if size <= MOST_BYTES_IN_MEMORY:
            with self._spool:
                return Response(head + self._spool.read(), media_type=kind, headers=headers)
        headers["Content-Length"] = str(len(head) + size)
        return StreamingResponse(self._chunks(head), media_type=kind, headers=headers)

    def _chunks(self, head: bytes) -> Iterator[bytes]:
        with self._spool:
            yield head
            while chunk := self._spool.read(CHUNK_BYTES):
                yield chunk


@contextmanager
def refusing_when_full() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HTTPException(
            507, "The server has no room for so long an answer. Ask for fewer rows, or make room in its TMPDIR."
        ) from error


def respond(result: Result, format: str) -> Response:
    return Reply(format).finish(result)


def drawn(chart: dict[str, Any], format: str) -> bytes:
    return to_json(chart).encode() if format == "vega-lite" else render(chart, "svg" if format == "svg" else "png")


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
