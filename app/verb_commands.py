"""One command for each of the main verbs."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from app import terminal
from app.terminal import PANEL, AsJson, Fields, Quiet, Request, Seed, Where, connected, print_json, say
from latentia.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from latentia.client import Client, Model

cli = typer.Typer()

VERBS = {
    "simulate": "Draw new data. MODEL may also be a file of model text, which is taken at its start values.",
    "encode": "Give the embedding of each subject or row.",
    "predict": "Give predictions, and a population model's residuals.",
    "score": "Give the log-likelihood of each subject or row.",
    "vpc": "Run a visual predictive check. Save its chart with -o vpc.png.",
}
TABLE_FORMATS = ("csv", "json", "parquet", "arrow")
CHART_FORMATS = ("png", "svg")
ROWS_ON_A_TERMINAL = 40

Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", help="A .csv, .json, .parquet or .arrow file; for a chart, .png or .svg."),
]


def add_command(verb: str, description: str) -> None:
    @cli.command(verb, help=description, rich_help_panel=PANEL)
    def run_verb(
        model: Annotated[str, typer.Argument(help="A model's id, as `latentia fit` and `latentia models` show it.")],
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
        format = format_of(output, as_json)
        with connected(as_json=as_json, quiet=quiet) as client, named_model(client, model, verb) as chosen:
            body = terminal.body_of(request, fields, {"where": where, "seed": seed, "save_as": save_as})
            rows = None if data is None else terminal.data_of(client, data)
            if output and output.exists() and any(output.samefile(p) for p in (rows, request) if isinstance(p, Path)):
                raise InputError(f"The result would replace its own input, {output}. Name another file.")
            if (name := body.pop("save_as", None)) is not None:
                if output:
                    raise InputError("The table goes either to --output or to --save-as. Remove one.")
                dataset = chosen.save_as(name, verb, rows, **body)
                print(json.dumps(dataset.record, indent=2) if as_json else dataset.id)
                return
            if output and format in CHART_FORMATS:
                chart = chosen.chart(verb, rows, **body)
                chart.save(output)
                facts: dict[str, Any] = {"seed": chart.seed}
            else:
                table = chosen.run(verb, rows, **body)
                facts = {str(name): value for name, value in table.attrs.items()}
                write(table, facts, format, output)
            if not quiet:
                from latentia.client.display import listed

                say(listed(facts))


def format_of(output: Path | None, as_json: bool) -> str:
    if output is None:
        return "json" if as_json else "csv"
    allowed = ("json",) if as_json else TABLE_FORMATS + CHART_FORMATS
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


def write(table: pd.DataFrame, facts: dict[str, Any], format: str, output: Path | None) -> None:
    from latentia.client.display import text_table
    from latentia.tables.writing import write_table

    if output:
        output.write_bytes(write_table(table, format, facts))
    elif not sys.stdout.isatty():
        sys.stdout.buffer.write(write_table(table, format, facts))
        sys.stdout.buffer.flush()
    elif format == "json":
        print_json(json.loads(write_table(table, format, facts)))
    else:
        shown = table.head(ROWS_ON_A_TERMINAL)
        print(*text_table(shown.to_dict("records"), digits=6), sep="\n")  # type: ignore[arg-type]
        if len(table) > len(shown):
            print(f"... and {len(table) - len(shown):,} more rows. Save them all with --output, or use a pipe.")


for verb, description in VERBS.items():
    add_command(verb, description)
