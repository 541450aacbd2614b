"""Whether the artifact of a supervised model is of one piece, and rows to try it on."""

from typing import Any, get_args

import numpy as np
import pandas as pd
from pydantic import BaseModel, PositiveInt

from latentia.families.base import Artifact
from latentia.families.soundness import (
    require,
    require_shapes,
    require_sound_columns,
    require_sound_inputs,
    require_stored,
    typed,
    within,
)
from latentia.families.specs.supervised import Response, SupervisedSpec
from latentia.families.supervised.likelihood import Likelihood
from latentia.families.supervised.model import SupervisedModel
from latentia.families.supervised.network import Architecture
from latentia.families.supervised.reader import LONGEST_SIDE
from latentia.families.supervised.sources import Sources, require_extra
from latentia.families.supervised.targets import MOST_CORRELATED, TargetCoding
from latentia.features.inputs import InputCoding
from latentia.tables.pictures import encode_pictures

LONGEST_PRETRAINED_SIDE = 1024


class Pretrained(BaseModel):
    name: str
    input_size: tuple[PositiveInt, PositiveInt, PositiveInt]


class State(BaseModel):
    summary: dict[str, Any]
    sources: Sources
    coding: InputCoding
    shapes: list[tuple[PositiveInt, PositiveInt, PositiveInt]]
    descriptors: list[str]
    encoder: Pretrained | None
    targets: list[TargetCoding]
    architecture: Architecture
    members: PositiveInt


def require_sound(spec: SupervisedSpec, artifact: Artifact) -> None:
    state, arrays = typed(State, artifact.state), artifact.arrays
    require_sound_inputs(state.coding)
    require_sound_columns([target.column for target in state.targets])
    require(len(state.targets) == len(spec.targets), "targets")
    require(all(target.distribution in get_args(Response) and target.scale > 0 for target in state.targets), "targets")
    require(sum(target.covariance == "full" for target in state.targets) <= MOST_CORRELATED, "targets")
    derived, outputs = len(arrays["centre"]), Likelihood(state.targets).width
    require(arrays["centre"].shape == arrays["scale"].shape == (derived,), "scale")
    for number in range(state.members):
        widths = [state.coding.width + derived, *state.architecture.hidden, outputs]
        require_stored(widths, within(arrays, f"member{number}."))
    if spec.pool_by:
        require_shapes(arrays, {"baseline": (outputs,), "overlap": (len(state.targets),)})
    _require_pictures(spec, state, set(arrays))


def _require_pictures(spec: SupervisedSpec, state: State, names: set[str]) -> None:
    require(len(state.shapes) == (0 if state.encoder else len(state.sources.images)), "shapes")
    for at, (channels, *sides) in enumerate(state.shapes):
        require(channels in (1, 3) and max(sides) <= (spec.picture_size or LONGEST_SIDE), "shapes")
        require(f"member0.detectors.{at}.0.weight" in names, "shapes")
    if state.encoder:
        require_extra("timm", "pretrained")
        from latentia.families.supervised.pretrained import check_encoder

        # Some names would have timm fetch a configuration from wherever they point.
        check_encoder(state.encoder.name)
        require(max(state.encoder.input_size) <= LONGEST_PRETRAINED_SIDE, "input_size")


def made_up_row(model: SupervisedModel) -> pd.DataFrame:
    sources = model.reader.sources
    cells: dict[str, Any] = dict.fromkeys(model.columns, pd.Series([1]))
    for column in [*model.reader.coding.columns, *(target.column for target in model.targets)]:
        cells[column.name] = column.restore(np.array([0 if column.has_levels else column.high]))
    cells |= dict.fromkeys(sources.molecules, pd.Series(["CCO"]))
    cells |= dict.fromkeys(sources.images, encode_pictures(np.zeros((1, 1, 8, 8))))
    return pd.DataFrame(cells)
