"""Whether the artifact of a vae or gan model is of one piece."""

from typing import Any

import numpy as np
from pydantic import BaseModel, NonNegativeInt, PositiveInt

from latentia.families.base import Artifact
from latentia.families.soundness import (
    Arrays,
    require,
    require_shapes,
    require_sound_columns,
    require_sound_inputs,
    require_stored,
    typed,
    within,
)
from latentia.families.specs.generative import MAX_LATENTS
from latentia.families.synthesis.intervals import Interval
from latentia.families.synthesis.model import POPULATION, POPULATION_SPEC
from latentia.families.synthesis.network import Architecture
from latentia.families.synthesis.pictures import USUAL_SIDE
from latentia.families.synthesis.preparation import varying
from latentia.families.synthesis.table import table_width
from latentia.features.column import Column
from latentia.features.inputs import InputCoding


class Summary(BaseModel):
    training_rows: PositiveInt
    validation_rows: NonNegativeInt


class State(BaseModel):
    summary: Summary
    modelled: list[Column]
    given: list[Column]
    conditions: InputCoding
    architecture: Architecture
    training_digest: str
    intervals: list[Interval] = []
    population: dict[str, Any] | None = None


def require_sound(spec: Any, artifact: Artifact) -> None:
    state, arrays = typed(State, artifact.state), artifact.arrays
    sizes = state.architecture
    require_sound_columns(state.modelled + state.given)
    require_sound_columns([interval.days for interval in state.intervals])
    require_sound_inputs(state.conditions)
    require(sizes.conditions == state.conditions.width and 0 < sizes.latent_dim <= MAX_LATENTS, "architecture")
    require_stored([sizes.conditions + sizes.latent_dim, *sizes.hidden], within(arrays, "network."))
    if state.modelled[0].kind == "picture":
        require_shapes(arrays, {"shape": (3,)}, np.int64)
        require_shapes(arrays, {"scaling": (2,)})
        channels, *sides = arrays["shape"].tolist()
        require(channels in (1, 3) and 0 < min(sides) <= max(sides) <= (spec.picture_size or USUAL_SIDE), "shape")
    else:
        _require_table(varying(state.modelled), sizes.conditions, arrays)
    require((state.population is None) == (not state.conditions.columns), "population")
    if state.population is not None:
        require_sound(POPULATION_SPEC, Artifact(state.population, within(arrays, POPULATION)))


def _require_table(columns: list[Column], conditions: int, arrays: Arrays) -> None:
    numbers, width = sum(not column.has_levels for column in columns), table_width(columns)
    whole = conditions + width
    require_shapes(arrays, {"steps": (numbers,)})
    shapes = {"copula.mean": (whole,), "copula.covariance": (whole, whole), "exclusions": (whole, width - numbers)}
    for name, shape in shapes.items():
        require(arrays[name].shape == shape and arrays[name].dtype.kind == "f", name)
    for at in range(numbers):
        knots, piles = f"knots.{at}", f"piles.{at}"
        require_shapes(arrays, {knots: (2, max(arrays[knots].shape[-1], 2)), piles: (len(arrays[piles]),)})
