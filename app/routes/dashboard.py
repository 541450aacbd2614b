"""The dashboard's files. They hold no data: the page asks the public API for that, with the visitor's key."""

import hashlib
import json
from functools import cache
from pathlib import Path

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Request, Response

from latentia.checks import charts
from latentia.errors import NotFoundError

router = APIRouter(include_in_schema=False)

STATIC = Path(__file__).parents[1] / "static"
# Not from `mimetypes`, which on some systems calls a script plain text, and the browser then refuses it.
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
FILES = {path.relative_to(STATIC).as_posix(): path for path in STATIC.rglob("*") if path.suffix in MEDIA_TYPES}
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
HEADERS = {"Content-Security-Policy": POLICY, "X-Content-Type-Options": "nosniff", "Cache-Control": "no-cache"}
VEGA_LITE = "5.21"
# By their names in `styles/theme.css`, which has a dark twin of each. The hues suit both themes.
THEMED = {"ink": charts.INK, "muted": charts.MUTED, "edge": charts.EDGE, "line": charts.GRID, "caution": charts.CAUTION}
PALETTE = {"THEME": charts.THEME, "THEMED": THEMED, "BLUE": charts.OUTER_BAND, "ORANGE": charts.MEDIAN_BAND}
# Visitors who arrive together wait for one bundle, and hold no thread meanwhile.
BUNDLING = CapacityLimiter(1)


@router.get("/")
def get_page(request: Request) -> Response:
    return get_file("index.html", request)


@router.get("/static/vega.js")
async def get_vega(request: Request) -> Response:
    return reply(await to_thread.run_sync(vega_bundle, limiter=BUNDLING), MEDIA_TYPES[".js"], request)


@router.get("/static/palette.js")
def get_palette(request: Request) -> Response:
    """So that the page draws its own charts in the colours of the service's."""
    script = "".join(f"export const {name} = {json.dumps(value)};\n" for name, value in PALETTE.items())
    return reply(script.encode(), MEDIA_TYPES[".js"], request)


@router.get("/static/{name:path}")
def get_file(name: str, request: Request) -> Response:
    if name not in FILES:
        raise NotFoundError("The dashboard has no such file. Reload the page.")
    return reply(FILES[name].read_bytes(), MEDIA_TYPES[FILES[name].suffix], request)


@cache
def vega_bundle() -> bytes:
    import vl_convert  # holds a JavaScript engine, which most requests never need

    return vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;", VEGA_LITE).encode()


def reply(content: bytes, media_type: str, request: Request) -> Response:
    headers = HEADERS | {"ETag": f'"{hashlib.sha256(content).hexdigest()}"'}
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    return Response(content, headers=headers, media_type=media_type)
