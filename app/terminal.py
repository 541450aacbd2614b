"""What the commands that talk to a service share: their arguments, their output and their exit codes."""

from __future__ import annotations

import json
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from latentia.errors import InputError, LatentiaError

if TYPE_CHECKING:
    from latentia.client import Client, Dataset
    from latentia.client.display import Shown

PANEL = "Work with a running service"
DATA_HELP = "A data file, or dataset:ID."

ModelId = Annotated[str, typer.Argument(help="A model's id, as `latentia fit` and `latentia models` show it.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress or notes. Warnings still show.")]
Where = Annotated[str | None, typer.Option(help="A condition that rows must meet, such as 'WT > 60'.")]
Seed = Annotated[int | None, typer.Option(help="By default, a random one.")]
Fields = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="FIELD=VALUE", help="Any field of the request. VALUE is JSON or plain text."),
]
Request = Annotated[Path | None, typer.Option(help="A JSON file with fields of the request.")]


class ExitCode(IntEnum):
    FAILED = 1
    NOT_CONVERGED = 3
    UNREACHABLE = 4


@contextmanager
def connected(*, as_json: bool, quiet: bool = False) -> Iterator[Client]:
    from latentia.client import Client, LatentiaWarning, ServiceError, UnreachableError

    show_others = warnings.showwarning

    def show_warning(message: Any, category: type[Warning], *rest: Any, **named: Any) -> None:
        if category is LatentiaWarning:
            say(f"Warning: {message}")
        else:
            show_others(message, category, *rest, **named)

    try:
        with warnings.catch_warnings(action="always", category=LatentiaWarning), Client(quiet=quiet) as client:
            warnings.showwarning = show_warning
            yield client
    except BrokenPipeError:
        raise
    except (LatentiaError, OSError) as error:
        detail = f"{error.filename}: {error.strerror}." if isinstance(error, OSError) and error.filename else str(error)
        say(f"Error: {detail}")
        if as_json:
            print_json({"error": error.problem if isinstance(error, ServiceError) else {"detail": detail}})
        raise typer.Exit(ExitCode.UNREACHABLE if isinstance(error, UnreachableError) else ExitCode.FAILED) from None


def say(message: str) -> None:
    from latentia.client.display import plain

    print(plain(message), file=sys.stderr)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def show(thing: Shown, record: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(record)
    elif sys.stdout.isatty() and sys.stderr.isatty():
        print(replace(thing.card(), warnings=()).text())  # they are on the screen already
    else:
        print(thing)


def show_id(record: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(record)
    else:
        print(record["id"])


def data_of(client: Client, argument: str | None) -> Dataset | Path | None:
    if argument is None:
        return None
    kind, _, id = argument.partition(":")
    return client.dataset(id) if kind == "dataset" and id else Path(argument)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not text in UTF-8. Check the order of the arguments, or save it so.") from None


def read_object(path: Path) -> dict[str, Any]:
    try:
        found = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from None
    if not isinstance(found, dict):
        raise InputError(f"{path} must hold one JSON object, in curly brackets.")
    return found


def spec_of(argument: str) -> dict[str, Any]:
    kind, _, name = argument.partition(":")
    if kind == "library" and name:
        return {"family": "nlme", "library": name}
    path = Path(argument)
    return read_object(path) if path.suffix.lower() == ".json" else {"family": "nlme", "code": read_text(path)}


def body_of(request: Path | None, assignments: list[str] | None, start: dict[str, Any]) -> dict[str, Any]:
    """The file's fields, then those of the command's own arguments, then each `--set`."""
    body = (read_object(request) if request else {}) | {name: v for name, v in start.items() if v is not None}
    for assignment in assignments or []:
        field, equals, text = assignment.partition("=")
        if not (field and equals):
            raise InputError(f"--set takes FIELD=VALUE, such as replicates=100, not {assignment}.")
        *outer, name = field.split(".")
        target = body
        for step in outer:
            if not isinstance(target := target.setdefault(step, {}), dict):
                raise InputError(f"--set cannot reach {field}, since {step} has no fields. Set {step} as a whole.")
        try:
            target[name] = json.loads(text)
        except json.JSONDecodeError:
            target[name] = text
    if reserved := {"data", "verb", "name", "self"} & body.keys():
        raise InputError(f"`{reserved.pop()}` is not a field of this request. Remove it.")
    return body
