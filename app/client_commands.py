"""The commands that upload data, run jobs, and look at a service's jobs and models."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from app import terminal, verb_commands
from app.terminal import PANEL, AsJson, ExitCode, Fields, ModelId, Quiet, Request, Seed, Where, connected, say, show

if TYPE_CHECKING:
    from latentia.client import Job, Model

cli = typer.Typer()
cli.add_typer(verb_commands.cli)

Limit = Annotated[int, typer.Option(min=1, help="How many to list, the newest first.")]


@cli.command(rich_help_panel=PANEL)
def upload(
    file: Annotated[Path, typer.Argument(help="A table, or pictures.")],
    name: Annotated[str | None, typer.Option(help="A label. By default, the file's name.")] = None,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Store a data file and print its id, which other commands take as dataset:ID."""
    with connected(as_json=as_json, quiet=quiet) as client:
        terminal.show_id(client.upload(file, name=name).record, as_json)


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
        if detach:
            terminal.show_id(client.start_fit(rows, **body).record, as_json)
        else:
            finish_fit(client.fit(rows, **body), as_json)


@cli.command(rich_help_panel=PANEL)
def assess(
    model: ModelId,
    data: Annotated[str, typer.Argument(help=f"{terminal.DATA_HELP} Rows that the fit never saw.")],
    where: Where = None,
    seed: Seed = None,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Score a model's predictions on held-out data, or the realism and privacy of its synthetic rows."""
    with connected(as_json=as_json, quiet=quiet) as client:
        report = client.model(model).assess(terminal.data_of(client, data), where=where, seed=seed)
        show(report, report, as_json)


@cli.command(rich_help_panel=PANEL)
def bootstrap(
    model: ModelId,
    samples: Annotated[int, typer.Option(help="How many times the subjects are resampled.")] = 200,
    stratify: Annotated[list[str] | None, typer.Option(help="A column whose groups keep their sizes.")] = None,
    seed: Seed = None,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Refit a population model to resampled subjects, and print an interval for each parameter."""
    with connected(as_json=as_json, quiet=quiet) as client:
        report = client.model(model).bootstrap(samples=samples, stratify=stratify or [], seed=seed)
        show(report, report, as_json)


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


def show_list(records: list[dict[str, Any]], fields: tuple[str, ...], as_json: bool) -> None:
    from latentia.client.display import text_table

    rows = [
        {"id": record["id"], "created (UTC)": record["created_at"][:19].replace("T", " ")}
        | {field: record[field] for field in fields}
        for record in records
    ]
    if as_json:
        terminal.print_json(records)
    elif rows:
        print(*text_table(rows), sep="\n")
    else:
        say("There are none yet.")
