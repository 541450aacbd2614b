"""Replies that go to a file as they arrive, so that their size costs no memory."""

import json
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote

import httpx

from latentia.client.errors import UnreachableError
from latentia.errors import InputError

MEDIA_TYPES = {
    "csv": "text/csv",
    "json": "application/json",
    "parquet": "application/vnd.apache.parquet",
    "arrow": "application/vnd.apache.arrow.stream",
    "png": "image/png",
    "svg": "image/svg+xml",
}


def format_of(path: Path) -> str:
    if (format := path.suffix.lower()[1:]) not in MEDIA_TYPES:
        raise InputError(f"A result cannot be saved as {path}. End the name in .{' or .'.join(MEDIA_TYPES)}.")
    return format


def copy(reply: httpx.Response, sink: BinaryIO) -> None:
    try:
        sink.writelines(reply.iter_bytes())
    except httpx.TransportError as error:
        raise UnreachableError(f"The result broke off before its end: {error}. Ask for it again.") from error


@contextmanager
def whole_or_not_at_all(path: Path) -> Iterator[BinaryIO]:
    """A CSV file that was cut short would pass for a whole one, so a file takes its name only once it is complete."""
    path = path.resolve()
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent} to save {path.name} in. Make it, or name another.")
    draft = path.with_name(f"{path.name}.{secrets.token_hex(4)}.part")
    try:
        with draft.open("xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(path, draft)  # a private file stays private
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def facts_of(reply: httpx.Response) -> dict[str, Any]:
    """The header `Latentia-Rows-Used` becomes `rows_used`."""
    facts = {}
    for header, text in reply.headers.items():
        if header.startswith("latentia-"):
            name = header.removeprefix("latentia-").replace("-", "_")
            try:
                facts[name] = json.loads(text)
            except json.JSONDecodeError:
                facts[name] = unquote(text)
    return facts
