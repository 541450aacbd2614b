"""The commands that back the data folder up and restore it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from latentia.errors import LatentiaError

cli = typer.Typer()

Data = Annotated[Path, typer.Option(envvar="LATENTIA_DATA", help="The folder for the database and the key.")]
DATA = Path("latentia-data")


@cli.command()
def backup(file: Annotated[Path, typer.Argument(help="The new file.")], data: Data = DATA) -> None:
    """Copy the local database to one file. The service may be running."""
    from app import roles
    from latentia.store import backups

    with explaining("The backup failed, and no file was written", "Check the path, and the room on the disk"):
        backups.back_up(roles.read_settings(data), file)


@cli.command()
def restore(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A backup.")], data: Data = DATA
) -> None:
    """Fill a new data folder from a backup."""
    from app import roles
    from latentia.store import backups

    with explaining("Nothing was restored", "Give a whole file from `latentia backup`, and a folder with room for it"):
        backups.restore(roles.read_settings(data), file)


@contextmanager
def explaining(outcome: str, remedy: str) -> Iterator[None]:
    import sqlite3

    try:
        yield
    except (OSError, sqlite3.Error) as error:
        raise LatentiaError(f"{outcome}: {error}. {remedy}.") from None
