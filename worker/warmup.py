"""Pay for imports and compilation before the first request does."""

import gc
from importlib.resources import files
from pkgutil import resolve_name

from latentia.families import family
from latentia.store import datasets, models
from latentia.tables.writing import from_stored
from worker.kinds import KINDS

EXAMPLES = files("latentia") / "examples"


def warm_up() -> None:
    for handler in KINDS.values():
        resolve_name(handler)
    from_stored(datasets.pack_file((EXAMPLES / "theophylline.csv").read_bytes(), None)["content"])
    models.software_versions()
    family("nlme").warm_up()
    # A full collection would otherwise walk all that was just imported, which takes as long as a small fit.
    gc.collect()
    gc.freeze()
