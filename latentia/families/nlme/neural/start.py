"""Where a neural fit starts: the best model in which the networks are constant, with small random weights added."""

from dataclasses import replace

import numpy as np

from latentia.errors import LimitError
from latentia.families.nlme.estimation import Estimation
from latentia.families.nlme.neural.scaling import Gauge
from latentia.families.nlme.pooled import pooled_position, some_subjects
from latentia.families.nlme.screening import require_typical_fit
from latentia.inference.optimiser import approach
from latentia.inference.parameters import Population, Space, Values
from latentia.inference.weights import Scale, Weights, matrix
from latentia.runtime import Runtime
from latentia.solver import readouts
from latentia.solver.design import Design
from latentia.solver.lanes import Floats

FIRST_OUTPUT_SIZE = 0.3
MAX_DERIVATIVES = 100_000_000
# A spread whose scores are smaller has collapsed, and has no gradient left to bring it back.
COLLAPSED = 0.1


def constant_networks(design: Design, values: Values, runtime: Runtime) -> tuple[Values, Weights]:
    """With the constants, and the parameters, that bring the typical curve nearest to the data."""
    structure, weights = design.structure, Weights.silent(design.model)
    typical = Population.at(structure, values).solve_typical(some_subjects(design, runtime))
    # An output such as a volume or a variance gives no likelihood at 0.
    if not np.isfinite(typical.total(readouts.likelihood)).all():
        weights = replace(weights, outputs={name: Scale(s.spread, s.spread) for name, s in weights.outputs.items()})
    weights = _gauged(design, values, weights, runtime)
    found = pooled_position(design, Space(structure, design.model, values, weights, weights.output_biases), runtime)
    return found.values, _gauged(design, found.values, found.weights, runtime)


def require_trainable(estimation: Estimation, start: Values) -> None:
    design, method, runtime = estimation.design, estimation.method, estimation.runtime
    runs = design.subject_count * design.model.cluster_count
    count = runs * (len(design.structure.latents) + 1) * design.model.weight_count
    if method != "variational" and count > MAX_DERIVATIVES:
        raise LimitError(
            f"`{method}` would hold {count:,} derivatives of subjects by weights, and the limit is "
            f"{MAX_DERIVATIVES:,}. Use `variational`, or a smaller network."
        )
    require_typical_fit(design, Population.at(design.structure, *constant_networks(design, start, runtime)), runtime)


def first_guess(estimation: Estimation, values: Values, weights: Weights) -> tuple[Values, Weights]:
    """From constant networks. The noise and the variances come to the data's scale here, wherever they started."""
    design = estimation.design
    space = Space(design.structure, design.model, values, weights, weights.output_biases)
    best = approach(estimation.iterate_at(space, space.start), lambda _: estimation.runtime.report(stage="starting"))
    is_stuck = (space.is_bounded & (np.linalg.norm(best.scores, axis=0) < COLLAPSED))[: len(space.names)]
    values = best.position.values | {name: values[name] for name in np.array(space.names)[is_stuck]}
    return values, _centred(best.position.weights)


def random_weights(weights: Weights, seed: int) -> Floats:
    """LeCun's start, and a last layer small enough to leave the constant model nearly as it is."""
    drawn = np.random.default_rng(seed).standard_normal(len(weights.standard))
    for layers in weights.model.layers.values():
        for layer in layers:
            # The scales of the inputs already allow for their number.
            size = 1.0 if layer == layers[0] else 1 / np.sqrt(layer.inputs)
            matrix(drawn, layer)[:, :-1] *= size * (FIRST_OUTPUT_SIZE if layer == layers[-1] else 1)
            matrix(drawn, layer)[:, -1] *= FIRST_OUTPUT_SIZE * (layer != layers[-1])
    return drawn


def _gauged(design: Design, values: Values, weights: Weights, runtime: Runtime) -> Weights:
    population = Population.at(design.structure, values, weights)
    outputs = Gauge(design, population, runtime).output_scales(population, weights)
    return _centred(weights.rescaled(weights.inputs, outputs))


def _centred(weights: Weights) -> Weights:
    """Constant networks, with the constants moved into the scales."""
    outputs = {
        name: scale._replace(centre=matrix(weights.in_units, weights.model.layers[name][-1])[:, -1])
        for name, scale in weights.outputs.items()
    }
    return weights.rescaled(weights.inputs, outputs)
