"""The commands that fit a model through a running service, and look at its jobs and models."""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from app import terminal, verb_commands
from app.terminal import PANEL, AsJson, ExitCode, Fields, Quiet, Request, Seed, Where, connected, print_json, say

if TYPE_CHECKING:
    from latentia.client import Job, Model
    from latentia.client.display import Shown

cli = typer.Typer()
cli.add_typer(verb_commands.cli)

Limit = Annotated[int, typer.Option(min=1, help="How many to list, the newest first.")]


@cli.command(rich_help_panel=PANEL)
def fit(
    model: Annotated[str, typer.Argument(help="A file of model text, a .json spec of any family, or library:NAME.")],
    data: Annotated[str, typer.Argument(help=terminal.DATA_HELP)],
    where: Where = None,
    seed: Seed = None,
    method: Annotated[str | None, typer.Option(help="focei, laplace, importance or variational.")] = None,
    fields: Fields = None,
    request: Request = None,
    detach: Annotated[bool, typer.Option("--detach", help="Print the job's id, and do not wait.")] = False,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Fit a model and print its estimates. Exits with 3 if it did not converge."""
    with connected(as_json=as_json, quiet=quiet) as client:
        spec = terminal.spec_of(model) | ({"method": method} if method else {})
        body = terminal.body_of(request, fields, {"model": spec, "where": where, "seed": seed})
        rows = terminal.data_of(client, data)
        if not detach:
            finish_fit(client.fit(rows, **body), as_json)
        elif as_json:
            print_json(client.start_fit(rows, **body).record)
        else:
            print(client.start_fit(rows, **body).id)


@cli.command(rich_help_panel=PANEL)
def jobs(
    id: Annotated[str | None, typer.Argument(help="One job, in place of the list.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for it, and show what it made.")] = False,
    cancel: Annotated[bool, typer.Option("--cancel", help="Cancel it.")] = False,
    limit: Limit = 20,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """List jobs, or show, wait for or cancel one."""
    if wait + cancel > (id is not None):
        raise typer.BadParameter("Give a job's id, and one of --wait and --cancel.")
    with connected(as_json=as_json, quiet=quiet) as client:
        if id is None:
            show_list([job.record for job in client.jobs(limit=limit)], ("kind", "status", "model", "dataset"), as_json)
        elif wait:
            finish_job(client.job(id).wait(cancel_on_interrupt=False), as_json)
        else:
            job = client.job(id).cancel() if cancel else client.job(id)
            show(job, job.record, as_json)
            if cancel and job.status != "cancelled":
                say(f"Error: It had already {job.status}, and was not cancelled.")
                raise typer.Exit(ExitCode.FAILED)


@cli.command(rich_help_panel=PANEL)
def models(
    id: Annotated[str | None, typer.Argument(help="One model, in place of the list.")] = None,
    limit: Limit = 20,
    as_json: AsJson = False,
) -> None:
    """List models, or show one."""
    with connected(as_json=as_json) as client:
        if id is None:
            records = [model.record | {"converged": model.converged} for model in client.models(limit=limit)]
            show_list(records, ("family", "converged", "dataset"), as_json)
        else:
            model = client.model(id)
            show(model, model.record, as_json)


def finish_job(job: Job, as_json: bool) -> None:
    if job.record["model"]:
        finish_fit(job.model(), as_json)
    elif job.record["dataset"]:
        dataset = job.dataset()
        show(dataset, dataset.record, as_json)
    else:
        report = job.report()
        show(report, report, as_json)


def finish_fit(model: Model, as_json: bool) -> None:
    show(model, model.record, as_json)
    if model.converged is False:
        raise typer.Exit(ExitCode.NOT_CONVERGED)


def show(thing: Shown, record: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(record)
    elif sys.stdout.isatty() and sys.stderr.isatty():
        print(replace(thing.card(), warnings=()).text())  # they are on the screen already
    else:
        print(thing)


def show_list(records: list[dict[str, Any]], fields: tuple[str, ...], as_json: bool) -> None:
    from latentia.client.display import text_table

    rows = [
        {"id": record["id"], "created (UTC)": record["created_at"][:19].replace("T", " ")}
        | {field: record[field] for field in fields}
        for record in records
    ]
    if as_json:
        print_json(records)
    elif rows:
        print(*text_table(rows), sep="\n")
    else:
        say("There are none yet.")
