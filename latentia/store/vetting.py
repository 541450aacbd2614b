"""From an artifact that nobody vouches for to a model that is known to run."""

from contextlib import suppress
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd

from latentia.errors import InputError
from latentia.families.base import Artifact, Model
from latentia.families.options import VERB_OPTIONS, SimulateOptions
from latentia.families.soundness import require
from latentia.families.specs import Spec
from latentia.runtime import Runtime
from latentia.store.models import model_class

SHARED_PACKAGES = {"ppca": "gaussian", "gmm": "gaussian", "vae": "synthesis", "gan": "synthesis"}
TRIED_ROWS = 3


def vetted(spec: Spec, artifact: Artifact) -> Model:
    family = model_class(spec.family)
    checks = resolve_name(f"latentia.families.{SHARED_PACKAGES.get(spec.family, spec.family)}.soundness")
    for name, array in artifact.arrays.items():
        require(not np.isnan(array).any(), name)
    checks.require_sound(spec, artifact)
    model = family.from_artifact(spec, artifact)
    # A population model would have to be compiled first. Its checks leave no shape open.
    if spec.family != "nlme":
        try_verbs(model, made_up_rows(model, checks))
    return model


def made_up_rows(model: Model, checks: Any) -> pd.DataFrame:
    if hasattr(checks, "made_up_row"):
        return checks.made_up_row(model)
    return model.run("simulate", None, SimulateOptions(n=TRIED_ROWS, seed=0), Runtime()).table


def try_verbs(model: Model, rows: pd.DataFrame) -> None:
    rows = rows.set_axis(pd.RangeIndex(1, len(rows) + 1))
    for verb in VERB_OPTIONS.keys() & model.verbs:
        # A refusal is a sound answer.
        with suppress(InputError):
            model.run(verb, rows, VERB_OPTIONS[verb](seed=0), Runtime())
