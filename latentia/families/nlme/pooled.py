"""Rescues start values that are far from the data, by a rough fit of the typical curve."""

import numpy as np
from scipy.optimize import least_squares, minimize_scalar

from latentia.arrays import Floats
from latentia.distributions.base import Censorable
from latentia.inference.parameters import Population, Position, Space, Values
from latentia.inference.weights import Weights
from latentia.runtime import Runtime
from latentia.solver import readouts
from latentia.solver.batch import Batch
from latentia.solver.design import Design

MOST_SUBJECTS = 100
MOST_STEPS = 30
ANCHORING = 0.1  # keeps what the typical curve does not show near its start
NOISE_RANGE = 30.0  # of its log, either way
FAR_GAIN = 1.0  # for each sample


def some_subjects(design: Design, runtime: Runtime) -> Batch:
    subjects = np.unique(np.linspace(0, design.subject_count - 1, MOST_SUBJECTS).astype(np.int64))
    return Batch(design, subjects, runtime, with_tangents=False)


def pooled_start(design: Design, start: Values, runtime: Runtime) -> Values:
    return pooled_position(design, Space(design.structure, design.model, start), runtime).values


def pooled_position(design: Design, space: Space, runtime: Runtime) -> Position:
    """The misfit is about logarithmic, but stays finite for a prediction of 0, where a likelihood would not."""
    seen, batch = design.observations, some_subjects(design, runtime)
    variances = np.arange(sum(not parameter.fixed for parameter in design.model.parameters), len(space.names))
    moving = np.delete(np.arange(len(space.start)), variances)
    places = batch.sample_places()[1]
    is_continuous = np.array([isinstance(line.draw.distribution, Censorable) for line in design.model.responses])
    used = seen.is_fitted[places] & is_continuous[seen.response[places]]
    if not (len(moving) and used.any()):
        return space.at(space.start)
    values, response = seen.value[places][used], seen.response[places][used]
    scale = np.empty(len(values))
    for one in np.unique(response):
        scale[response == one] = np.mean(np.abs(values[response == one])) / 20 or 1.0
    units = space.units(space.start)[moving]

    def position_at(x: Floats) -> Position:
        """x is 1 at the start, since SciPy's differences and first step are relative to it."""
        coordinates = space.start.copy()
        coordinates[moving] += (x - 1) * units
        return space.at(coordinates)

    def misfit(x: Floats) -> Floats:
        predicted = position_at(x).population.solve_typical(batch).read(readouts.moments)[used, 0]
        gaps = np.nan_to_num(np.arcsinh(predicted / scale) - np.arcsinh(values / scale), nan=30, posinf=30, neginf=30)
        return np.concatenate([gaps, ANCHORING * (x - 1)])

    with np.errstate(all="ignore"):
        first, steps = np.ones(len(moving)), np.full(len(moving), 1e-4)
        found = least_squares(misfit, first, diff_step=steps, loss="soft_l1", ftol=1e-4, max_nfev=MOST_STEPS)
    return position_at(found.x)


def noise_to_scale(design: Design, values: Values, weights: Weights, runtime: Runtime) -> Values:
    """Noise that is far too small would send the latents to extremes before it could grow."""
    model, batch = design.model, some_subjects(design, runtime)
    lines = [line.draw.expressions for line in model.responses]
    of_means = model.reads([*(line[0] for line in lines), *(rate.expression for rate in model.derivatives)])
    of_noise = model.reads(part for line in lines for part in line[1:]) - of_means

    def loss(log_factor: float, name: str) -> float:
        population = Population.at(design.structure, values | {name: values[name] * np.exp(log_factor)}, weights)
        total = population.solve_typical(batch).total(readouts.likelihood).sum() / batch.sample_count
        return float(np.nan_to_num(total, nan=1e300, posinf=1e300))

    for parameter in model.parameters:
        if parameter.name in of_noise and not parameter.fixed and (parameter.lower, parameter.upper) == (0, np.inf):
            found = minimize_scalar(loss, bounds=(-NOISE_RANGE, NOISE_RANGE), args=(parameter.name,))
            if loss(0, parameter.name) - found.fun > FAR_GAIN:
                values = values | {parameter.name: values[parameter.name] * float(np.exp(found.x))}
    return values
