"""Logs that hold no key and no cell of a table.

The text of an exception, of a warning or of a library's message may quote whatever it was given. So only what is known
to be harmless is written: the type, and the place in the code.
"""

import linecache
import logging
import os
import sys
import threading
import traceback
import warnings
from typing import Any

from pythonjsonlogger.json import JsonFormatter

OWN_PACKAGES = ("app", "latentia", "worker")
WITHHELD = "A library logged a message, which is withheld since it may quote data."
log = logging.getLogger(__name__)


def configure() -> None:
    # Not through `Settings`, which is slow to import.
    format = os.environ.get("LATENTIA_LOG_FORMAT") or ("text" if sys.stderr.isatty() else "json")
    handler = DiscreetHandler()
    handler.setFormatter(json_lines() if format == "json" else Text("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler])
    for package in OWN_PACKAGES:
        logging.getLogger(package).setLevel(logging.INFO)
    # A record that cannot be formatted would be printed with its arguments.
    logging.raiseExceptions = False
    warnings.showwarning = log_warning
    threading.excepthook = sys.unraisablehook = log_stray_error


def json_lines() -> logging.Formatter:
    names = {"levelname": "level", "name": "logger"}
    return JsonFormatter(["levelname", "name", "process", "message"], rename_fields=names, timestamp=True)


class Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return "\n".join(
            [super().format(record), *(vars(record)[key] for key in ("at", "traceback") if key in vars(record))]
        )


class DiscreetHandler(logging.StreamHandler):
    def format(self, record: logging.LogRecord) -> str:
        fields = own_fields(record) if record.name.partition(".")[0] in OWN_PACKAGES else library_fields(record)
        if record.exc_info and (error := record.exc_info[1]):
            fields |= {"error": described(error), "traceback": trace_of(error)}
        return super().format(logging.makeLogRecord(fields | {"exc_info": None, "exc_text": None}))


def own_fields(record: logging.LogRecord) -> dict[str, Any]:
    def harmless(value: Any) -> Any:
        return described(value) if isinstance(value, BaseException) else value

    arguments = tuple(map(harmless, record.args)) if isinstance(record.args, tuple) else record.args
    return {name: harmless(value) for name, value in vars(record).items()} | {"args": arguments}


def library_fields(record: logging.LogRecord) -> dict[str, Any]:
    """Its message is kept only as it stands in the library's source, with no argument filled in."""
    template = str(record.msg).strip().partition("\n")[0]
    is_in_source = any(template in line for line in linecache.getlines(record.pathname))
    kept = {name: getattr(record, name) for name in ("name", "levelname", "levelno", "created", "msecs", "process")}
    return kept | {"msg": template if is_in_source else WITHHELD, "at": f"{record.pathname}:{record.lineno}"}


def described(error: BaseException) -> str:
    kind = type(error).__name__
    if isinstance(error, OSError) and error.errno:
        return f"{kind}: {os.strerror(error.errno)}"
    # What drivers call a fault of the database or the broker, such as a full disk. Later lines may quote a row.
    if any(base.__name__ == "OperationalError" for base in type(error).__mro__):
        return f"{kind}: {error}".partition("\n")[0]
    return kind


def trace_of(error: BaseException) -> str:
    """With the errors that led to it."""
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    return "\n".join("".join([*traceback.format_tb(each.__traceback__), described(each)]) for each in reversed(chain))


def log_warning(message: Any, category: type[Warning], filename: str, lineno: int, *_: Any, **__: Any) -> None:
    log.warning("A library gave a %s", category.__name__, extra={"at": f"{filename}:{lineno}"})


def log_stray_error(fault: Any) -> None:
    if fault.exc_type is not SystemExit:
        log.error("A thread or a finaliser met an unexpected error", exc_info=fault.exc_value)
