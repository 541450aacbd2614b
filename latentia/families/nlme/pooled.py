"""Rescues start values that are far from the data, by a rough fit of the typical curve."""

import numpy as np
from scipy.optimize import least_squares

from latentia.distributions.base import Censorable
from latentia.inference.parameters import Position, Space, Values
from latentia.runtime import Runtime
from latentia.solver import readouts
from latentia.solver.batch import Batch
from latentia.solver.design import Design
from latentia.solver.lanes import Floats

MOST_SUBJECTS = 100
MOST_STEPS = 30
ANCHORING = 0.1  # keeps what the typical curve does not show near its start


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
