"""Where a neural fit starts: the best model in which the networks are constant, with small random weights added."""

from dataclasses import replace

import numpy as np

from latentia.arrays import Floats
from latentia.errors import LimitError
from latentia.families.nlme.estimation import Estimation
from latentia.families.nlme.neural.scaling import Gauge, input_scales
from latentia.families.nlme.pooled import noise_to_scale, pooled_position, some_subjects
from latentia.families.nlme.screening import require_typical_fit
from latentia.inference.optimiser import approach
from latentia.inference.parameters import Population, Space, Values
from latentia.inference.weights import Scale, Weights, matrix
from latentia.runtime import Runtime
from latentia.solver import readouts
from latentia.solver.design import Design

FIRST_OUTPUT_SIZE = 0.3
MAX_DERIVATIVES = 100_000_000
# A spread whose scores are smaller has collapsed, and has no gradient left to bring it back.
COLLAPSED = 0.1


def require_trainable(estimation: Estimation, start: Values) -> None:
    design, method, runtime = estimation.design, estimation.method, estimation.runtime
    runs = design.subject_count * design.model.cluster_count
    count = runs * (len(design.structure.latents) + 1) * design.model.weight_count
    if method != "variational" and count > MAX_DERIVATIVES:
        raise LimitError(
            f"`{method}` would hold {count:,} derivatives of subjects by weights, and the limit is "
            f"{MAX_DERIVATIVES:,}. Use `variational`, or a smaller network."
        )
    thin = _without_hidden_layers(design)
    require_typical_fit(thin, Population.at(thin.structure, *_pooled(thin, start, runtime)), runtime)


def first_guess(estimation: Estimation, few: Estimation, start: Values) -> tuple[Values, Weights, Gauge]:
    """The noise and the variances come to the data's scale here, wherever they started, on the subjects of `few`."""
    design, runtime, thin = estimation.design, estimation.runtime, _without_hidden_layers(few.design)
    values, constant = _pooled(thin, start, runtime)
    gauge = Gauge(design, Population.at(design.structure, values, _constant_like(design, constant)), runtime)

    space = Space(thin.structure, thin.model, values, constant, constant.output_biases)
    first = Estimation(thin, few.method, few.spec, few.seed, runtime).iterate_at(space, space.start)
    best = approach(first, lambda _: runtime.report(stage="starting"))
    is_stuck = (space.is_bounded & (np.linalg.norm(best.scores, axis=0) < COLLAPSED))[: len(space.names)]
    values = best.position.values | {name: values[name] for name in np.array(space.names)[is_stuck]}

    weights = _constant_like(design, best.position.weights)
    inputs = input_scales(design, Population.at(design.structure, values, weights), runtime)
    return values, replace(weights, standard=_random_weights(weights, estimation.seed), inputs=inputs), gauge


def _without_hidden_layers(design: Design) -> Design:
    """Such networks can be as constant as any, and cost next to nothing."""
    networks = tuple(replace(net, widths=(net.widths[0], net.widths[-1])) for net in design.model.networks)
    model = replace(design.model, networks=networks)
    return replace(design, model=model, structure=replace(design.structure, model=model))


def _pooled(design: Design, values: Values, runtime: Runtime) -> tuple[Values, Weights]:
    """The parameters and the constant networks that bring the typical curve nearest to the data."""
    structure, weights = design.structure, Weights.silent(design.model)
    typical = Population.at(structure, values).solve_typical(some_subjects(design, runtime))
    # An output such as a volume or a variance gives no likelihood at 0.
    if not np.isfinite(typical.total(readouts.likelihood)).all():
        weights = replace(weights, outputs={name: Scale(s.spread, s.spread) for name, s in weights.outputs.items()})

    def gauged(values: Values, weights: Weights) -> Weights:
        population = Population.at(structure, values, weights)
        outputs = Gauge(design, population, runtime).output_scales(population, weights)
        return _constant_like(design, weights.rescaled(weights.inputs, outputs))

    space = Space(structure, design.model, values, gauged(values, weights), weights.output_biases)
    found = pooled_position(design, space, runtime)
    return noise_to_scale(design, found.values, found.weights, runtime), gauged(found.values, found.weights)


def _constant_like(design: Design, constant: Weights) -> Weights:
    """Weights of 0 for the design's networks, with the constants in their scales."""
    outputs = {
        name: scale._replace(centre=matrix(constant.in_units, constant.model.layers[name][-1])[:, -1])
        for name, scale in constant.outputs.items()
    }
    return replace(Weights.silent(design.model), outputs=outputs)


def _random_weights(weights: Weights, seed: int) -> Floats:
    """LeCun's start, and a last layer small enough to leave the constant model nearly as it is."""
    drawn = np.random.default_rng(seed).standard_normal(len(weights.standard))
    for layers in weights.model.layers.values():
        for layer in layers:
            # The scales of the inputs already allow for their number.
            size = 1.0 if layer == layers[0] else 1 / np.sqrt(layer.inputs)
            matrix(drawn, layer)[:, :-1] *= size * (FIRST_OUTPUT_SIZE if layer == layers[-1] else 1)
            matrix(drawn, layer)[:, -1] *= FIRST_OUTPUT_SIZE * (layer != layers[-1])
    return drawn
