"""One command for each of the main verbs."""

from __future__ import annotations

import io
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO

import typer

from app import terminal
from app.terminal import PANEL, AsJson, Fields, ModelId, Quiet, Request, Seed, Where, connected, print_json, say
from latentia.errors import InputError, LimitError

if TYPE_CHECKING:
    import pandas as pd

    from latentia.client import Client, Dataset, Model

cli = typer.Typer()

VERBS = {
    "simulate": "Draw new data. MODEL may also be a file of model text, which is taken at its start values.",
    "encode": "Give the embedding of each subject or row.",
    "predict": "Give predictions, and a population model's residuals.",
    "score": "Give the log-likelihood of each subject or row.",
    "vpc": "Run a visual predictive check. Save its chart with -o vpc.png.",
    "gof": "Give a population model's goodness of fit: its predictions and residuals at the fitted samples.",
    "npde": "Give a population model's normalised prediction distribution errors.",
}
ROWS_ON_A_TERMINAL = 40

Output = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", dir_okay=False, help="A .csv, .json, .parquet or .arrow file; for a chart, .png or .svg."
    ),
]


def add_command(verb: str, description: str) -> None:
    @cli.command(verb, help=description, rich_help_panel=PANEL)
    def run_verb(
        model: ModelId,
        data: Annotated[str | None, typer.Argument(help=f"{terminal.DATA_HELP} By default, the training rows.")] = None,
        where: Where = None,
        seed: Seed = None,
        fields: Fields = None,
        request: Request = None,
        output: Output = None,
        save_as: Annotated[str | None, typer.Option(help="Keep the table in the service, under this name.")] = None,
        as_json: AsJson = False,
        quiet: Quiet = False,
    ) -> None:
        from latentia.client.display import listed

        format = format_of(output, as_json)
        with connected(as_json=as_json, quiet=quiet) as client, named_model(client, model, verb) as chosen:
            body = terminal.body_of(request, fields, {"where": where, "seed": seed, "save_as": save_as})
            rows = terminal.data_of(client, data)
            if output and output.exists() and any(output.samefile(p) for p in (rows, request) if isinstance(p, Path)):
                raise InputError(f"The result would replace its own input, {output}. Name another file.")
            if (name := body.pop("save_as", None)) is not None:
                if output:
                    raise InputError("The table goes either to --output or to --save-as. Remove one.")
                terminal.show_id(chosen.save_as(name, verb, rows, **body).record, as_json)
                return
            facts = deliver(chosen, verb, rows, body, format, output)
            if not quiet:
                say(listed(facts))


def format_of(output: Path | None, as_json: bool) -> str:
    from latentia.client.downloads import MEDIA_TYPES

    if output is None:
        return "json" if as_json else "csv"
    allowed = ["json"] if as_json else list(MEDIA_TYPES)
    if (format := output.suffix.lower()[1:]) not in allowed:
        raise typer.BadParameter(f"End the name in .{' or .'.join(allowed)}.", param_hint="--output")
    return format


@contextmanager
def named_model(client: Client, argument: str, verb: str) -> Iterator[Model]:
    if not Path(argument).is_file():
        yield client.model(argument)
        return
    # Start values would pass for estimates in any other verb's table.
    if verb != "simulate":
        raise InputError(f"`{verb}` takes a model's id, and {argument} is a file. `latentia fit` gives an id.")
    model = client.define(terminal.spec_of(argument))
    try:
        yield model
    finally:
        model.delete()


def deliver(
    model: Model, verb: str, rows: Dataset | Path | None, body: dict[str, Any], format: str, output: Path | None
) -> dict[str, Any]:
    """The service's own bytes go to the file or the pipe as they arrive. Gives the facts of the reply."""
    from latentia.client import ServiceError
    from latentia.client.downloads import whole_or_not_at_all

    if output is None and sys.stdout.isatty():
        content = io.BytesIO()
        facts = model.write_result(content, "json" if format == "json" else "arrow", verb, rows, **body)
        if format == "json":
            print_json(json.loads(content.getvalue()))
        else:
            show_first_rows(content.getvalue())
        return facts
    with whole_or_not_at_all(output) if output else nullcontext(sys.stdout.buffer) as sink:
        try:
            facts = model.write_result(sink, format, verb, rows, **body)
        except ServiceError as error:
            if error.problem["title"] != LimitError.title or format not in ("csv", "json"):
                raise
            facts = write_from_arrow(sink, format, model.run(verb, rows, **body))
        sink.flush()
    return facts


def write_from_arrow(sink: BinaryIO, format: str, table: pd.DataFrame) -> dict[str, Any]:
    """The service gives more rows as Arrow than as text."""
    from latentia.tables.writing import write_table

    facts = {str(name): value for name, value in table.attrs.items()}
    sink.write(write_table(table, format, facts))
    return facts


def show_first_rows(content: bytes) -> None:
    import pyarrow as pa

    from latentia.client.display import text_table

    table = pa.ipc.open_stream(content).read_all()
    shown = table.slice(0, ROWS_ON_A_TERMINAL).to_pylist()
    print(*text_table(shown, digits=6), sep="\n")
    if len(table) > len(shown):
        print(f"... and {len(table) - len(shown):,} more rows. Save them all with --output, or use a pipe.")


for verb, description in VERBS.items():
    add_command(verb, description)
