"""Pay for imports and compilation before the first request does."""

import gc
import time
from contextlib import suppress
from importlib.resources import files
from pkgutil import resolve_name

from sqlalchemy import Engine
from sqlalchemy.exc import OperationalError

from latentia.families import FAMILIES
from latentia.store import datasets, models
from latentia.tables.writing import from_stored
from worker.kinds import KINDS

EXAMPLES = files("latentia") / "examples"
LOOK_SECONDS = 0.5


def warm_up() -> None:
    """What a population model needs. The service is ready after this."""
    for handler in KINDS.values():
        resolve_name(handler)
    from_stored(datasets.pack_file((EXAMPLES / "theophylline.csv").read_bytes(), None)["content"])
    models.software_versions()
    models.model_class("nlme").warm_up()
    # A full collection would otherwise walk all that was just imported, which takes as long as a small fit.
    gc.collect()
    gc.freeze()


def warm_up_the_rest(engine: Engine) -> None:
    """Load the other families once a table that is not event data shows that they are wanted.

    Loading torch holds the GIL for seconds and takes memory, which those who only fit population models are spared.
    """
    while not is_wanted(engine):
        time.sleep(LOOK_SECONDS)
    for name in FAMILIES:
        models.model_class(name)
    gc.freeze()


def is_wanted(engine: Engine) -> bool:
    with suppress(OperationalError):
        return datasets.any_plain(engine)
    return False
