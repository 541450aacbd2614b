"""The `latentia` command. Imports wait until a command runs, so that `--help` is instant."""

import logging
import os
import sys
import threading
import time
from typing import Annotated

import typer

from app import client_commands, logs, storage_commands
from app.storage_commands import DATA, Data
from latentia.errors import LatentiaError

cli = typer.Typer(
    help="Fit, simulate and encode probabilistic models over HTTP.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
cli.add_typer(client_commands.cli)
cli.add_typer(storage_commands.cli)
keys_cli = typer.Typer(help="Make, list and revoke the keys of workspaces.", no_args_is_help=True)
cli.add_typer(keys_cli, name="keys")

Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")]
LOOPBACK = "127.0.0.1"


@cli.command()
def serve(port: Port = 8000, host: Host = LOOPBACK, data: Data = DATA) -> None:
    """Migrate the database, then run the API and the workers."""
    from app import roles

    roles.serve(roles.read_settings(data), host, port)


@cli.command()
def api(port: Port = 8000, host: Host = LOOPBACK, data: Data = DATA) -> None:
    """Run the API alone."""
    from app import roles

    roles.api(roles.read_settings(data), host, port)


@cli.command()
def worker(data: Data = DATA) -> None:
    """Run workers alone."""
    from app import roles

    roles.worker(roles.read_settings(data))


@cli.command()
def migrate(data: Data = DATA) -> None:
    """Bring the database up to date."""
    from app import roles

    roles.migrate(roles.read_settings(data))


@cli.command()
def key(data: Data = DATA) -> None:
    """Print the service's own API key, a full key of the workspace `default`."""
    from latentia.store.settings import Settings

    print(Settings(data=data).key())


@keys_cli.command("create")
def create_key(
    workspace: Annotated[str, typer.Option(help="Whose data it opens. A new name starts an empty workspace.")],
    name: Annotated[str | None, typer.Option(help="A label, such as who holds it.")] = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="Only look, and run the direct verbs.")] = False,
    data: Data = DATA,
) -> None:
    """Print a new key. Only its hash is kept, so it cannot be shown again."""
    from app import roles
    from latentia.store import keys

    id, secret = keys.create(roles.open_migrated(roles.read_settings(data)), workspace, name, read_only=read_only)
    print(f"Made the key {id}, of the workspace {workspace}. It will not be shown again.", file=sys.stderr)
    print(secret)


@keys_cli.command("list")
def list_keys(data: Data = DATA) -> None:
    """Print the keys that were made by `create`, one to a line, with tabs between the fields."""
    from app import roles
    from latentia.store import keys

    def when(seconds: float | None) -> str:
        return "-" if seconds is None else time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))

    listed = keys.every(roles.open_migrated(roles.read_settings(data)))
    print("id", "workspace", "rights", "created", "revoked", "name", sep="\t")
    for key in listed:
        rights = "read-only" if key.read_only else "full"
        print(key.id, key.workspace, rights, when(key.created_at), when(key.revoked_at), key.name or "-", sep="\t")


@keys_cli.command("revoke")
def revoke_key(id: Annotated[str, typer.Argument(help="As `latentia keys list` shows it.")], data: Data = DATA) -> None:
    """Revoke a key. No API accepts it once this returns. The workspace keeps its data and its jobs."""
    from app import roles
    from latentia.store import keys

    keys.revoke(roles.open_migrated(roles.read_settings(data)), id)


@cli.command(hidden=True)
def supervised_api(listener_fd: int, data: Data = DATA) -> None:
    from app import roles

    roles.supervised_api(roles.read_settings(data), listener_fd)


@cli.command(hidden=True)
def supervised_worker(name: str, data: Data = DATA) -> None:
    from app import roles

    roles.supervised_worker(roles.read_settings(data), name)


def main() -> None:
    # Jobs get their threads from `Runtime`. These pools would each take every core in every process besides,
    # and they read their size when their library loads.
    for pool in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(pool, "1")
    # Jobs share cores, and an OpenMP thread that spins while it waits keeps the one it waits for from running.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # Compiled models may use 6 MiB of stack, and a thread can have as little as 2 by default.
    threading.stack_size(8 * 2**20)
    # httpx loads rich, click and pygments for a command line of its own, unless that module is marked as absent.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    logs.configure()
    try:
        cli()
    except LatentiaError as error:
        sys.exit(str(error))
    except Exception:
        # Typer puts a hook of its own in place of ours, and would print the message, which may quote data.
        logging.getLogger(__name__).exception("The process met an unexpected error")
        sys.exit(1)
