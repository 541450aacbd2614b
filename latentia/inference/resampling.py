"""The optimum of a resample of the subjects, reached from that of them all in a few steps."""

import numpy as np

from latentia.arrays import Floats, Ints
from latentia.inference.marginal import Evaluation
from latentia.inference.objective import Iterate
from latentia.inference.optimiser import descend, made_definite, newton_step
from latentia.inference.parameters import Position

LEAST_GAIN = 2e-4  # of the objective: about a hundredth of a standard error
# In the space's units. Further off, a variance may be collapsing, which only a whole fit can judge.
TRUSTED_DISTANCE = 1.0


class Resampled:
    """An evaluation of distinct subjects, each of whom counts as often as `picks` names them."""

    def __init__(self, distinct: Evaluation, picks: Ints) -> None:
        self.distinct, self._picks = distinct, picks
        self.losses = distinct.losses[picks]

    def scores(self, position: Position) -> Floats:
        return self.distinct.scores(position)[self._picks]

    def moved(self, position: Position, shift: Floats) -> "Resampled":
        return Resampled(self.distinct.moved(position, shift), self._picks)


def refit_nearby(anchor: Iterate, subjects: Ints) -> Position | None:
    """`anchor` is an optimum inside the bounds. Gives nothing unless it and the resample's are plainly smooth."""
    if not anchor.evaluation.is_smooth:
        return None
    curvature = made_definite(anchor.hessian)
    # The subjects' own scores give the first step for nothing.
    gradient = anchor.gradient - anchor.scores.sum(axis=0) + anchor.scores[subjects].sum(axis=0)
    shift = newton_step(gradient, curvature, anchor.units)
    position = anchor.space.at(anchor.coordinates + shift)
    distinct, picks = np.unique(subjects, return_inverse=True)
    evaluation = Resampled(anchor.evaluation.moved_part(distinct, position, shift), picks)
    first = Iterate(anchor.space, anchor.prior, position, evaluation)
    if not (np.isfinite(first.loss) and np.isfinite(first.gradient).all()):
        return None
    best, has_ended = descend(first, curvature, lambda _: None, LEAST_GAIN)
    modes = best.evaluation.distinct
    is_near = (np.abs(best.coordinates - anchor.coordinates) < TRUSTED_DISTANCE * anchor.units).all()
    return best.position if has_ended and is_near and modes.is_smooth and modes.searched() is modes else None
