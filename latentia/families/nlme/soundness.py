"""Whether the artifact of an nlme model is of one piece. Compiled code checks no index, so every shape is checked."""

from itertools import pairwise
from typing import Literal

import numpy as np
from pydantic import BaseModel, FiniteFloat, PositiveInt

from latentia.families.base import Artifact
from latentia.families.nlme.encoder.features import DECAYS, DOSE_FEATURES
from latentia.families.nlme.encoder.layout import NOTES, READINGS, SAMPLE_LAYERS, SUBJECT_LAYERS
from latentia.families.nlme.encoder.stored import Trust
from latentia.families.nlme.model import ENCODER
from latentia.families.nlme.neural.ranges import input_names
from latentia.families.nlme.neural.settings import with_settings
from latentia.families.soundness import Arrays, require, require_shapes, typed, within
from latentia.families.specs import NlmeSpec
from latentia.inference.parameters import covariance_cells, start_values, with_changes
from latentia.language.model import Definition, parse_model
from latentia.solver.equations import Structure

# Those of a sample's features that every model has.
COMMON_FEATURES = 9 + DECAYS + DOSE_FEATURES
LARGEST_COVARIANCE = 1e100
LAYER_STRIDE = 3  # each linear layer is followed by its activation and its dropout


class Estimate(BaseModel):
    estimate: FiniteFloat
    se: float | None
    fixed: bool


class InputRange(BaseModel):
    name: str
    min: float
    max: float


class NetworkSummary(BaseModel):
    inputs: list[InputRange]


class Summary(BaseModel):
    method: Literal["focei", "laplace", "importance", "variational"]
    parameters: dict[str, Estimate]
    subjects: PositiveInt = 1
    networks: dict[str, NetworkSummary] = {}


class Objective(BaseModel):
    """What a comparison reads of a fitted model."""

    samples_sha256: str
    converged: bool
    estimated_parameters: int
    log_likelihood: float
    ofv: float
    aic: float | None
    bic: float | None


class Covariance(BaseModel):
    matrix: list[list[float]]
    unidentifiable: bool


class EncoderState(BaseModel):
    latents: list[tuple[str, int]]
    trust: Trust


class State(BaseModel):
    values: dict[str, FiniteFloat]
    summary: Summary
    covariance: Covariance | None
    levels: dict[str, list[str]]
    encoder: EncoderState | None = None


def require_sound(spec: NlmeSpec, artifact: Artifact) -> None:
    state, summary = typed(State, artifact.state), artifact.state["summary"]
    require(spec.code is not None and "weights" not in artifact.state, "spec")
    model = with_settings(parse_model(spec.code or ""), spec, state.summary.subjects)
    require(state.values.keys() == state.summary.parameters.keys() == start_values(model).keys(), "values")
    require(all(state.summary.parameters[name].estimate == value for name, value in state.values.items()), "values")
    with_changes(model, state.values, {})
    if "samples_sha256" in summary:
        typed(Objective, summary)
        require(summary["method"] != "importance" or isinstance(summary["monte_carlo_error"], float), "summary")
    if state.covariance and not state.covariance.unidentifiable:
        cells = [cell for block in model.blocks if not block.fixed for cell in covariance_cells(block)]
        count = len(cells) + sum(not parameter.fixed for parameter in model.parameters)
        require([len(row) for row in state.covariance.matrix] == [count] * count, "covariance")
        require((np.abs(state.covariance.matrix) < LARGEST_COVARIANCE).all(), "covariance")
    _require_networks(model, state.summary, artifact.arrays)
    if state.encoder:
        _require_encoder(model, state.encoder, within(artifact.arrays, ENCODER))


def _require_networks(model: Definition, summary: Summary, arrays: Arrays) -> None:
    ranges = {name: [each.name for each in network.inputs] for name, network in summary.networks.items()}
    require(ranges == {name: input_names(model, name) for name in model.layers}, "networks")
    require(("weights" in arrays) == bool(model.networks), "weights")
    for network in model.networks:
        ends = {f"in/{network.name}": (2, network.widths[0]), f"out/{network.name}": (2, network.widths[-1])}
        require_shapes(arrays, {"weights": (model.weight_count,)} | ends)


def _require_encoder(model: Definition, state: EncoderState, arrays: Arrays) -> None:
    require_shapes(arrays, {"occasions": (len(model.occasion_columns),)}, np.int64)
    occasions, size, responses = tuple(arrays["occasions"].tolist()), len(state.latents), len(model.responses)
    require(all(0 < most <= size for most in occasions), "occasions")
    require(state.latents == Structure(model, occasions, (), censored=False).latents, "latents")
    require(0 < state.trust.tolerance < 1 and state.trust.longest_step >= 0, "trust")

    covariates, axes = len(model.numeric_covariates + model.text_tests), arrays["axes"].shape[-1]
    scales = {"time": (2,), "dose": (2,), "values": (2, responses)}
    require_shapes(arrays, scales | {"centre": (covariates,), "axes": (covariates, axes), "factor": (size, size)})
    require(all((arrays[name] > 0).all() for name in scales), "scales")

    features = COMMON_FEATURES + responses + axes + sum(occasions)
    networks = {
        "sample": (features, *SAMPLE_LAYERS, size + READINGS + NOTES),
        "subject": (size * (READINGS + 1) + NOTES + 1, *SUBJECT_LAYERS, model.cluster_count * size + 1),
    }
    shapes: dict[str, tuple[int, ...]] = {"bounds": (2, features)}
    for name, widths in networks.items():
        for at, (inputs, outputs) in enumerate(pairwise(widths)):
            layer = f"{name}.{LAYER_STRIDE * at}"
            shapes |= {f"{layer}.weight": (outputs, inputs), f"{layer}.bias": (outputs,)}
    require_shapes(arrays, shapes, np.float32)
    require(arrays.keys() == {*shapes, *scales, "occasions", "centre", "axes", "factor"}, "encoder")
