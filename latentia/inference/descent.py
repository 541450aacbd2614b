"""The outer problem when networks make it large: limited-memory BFGS, which needs no Hessian."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from latentia.arrays import Floats
from latentia.inference.objective import Iterate
from latentia.inference.optimiser import line_search

MEMORY = 50
MOST_SCORES = 256
MAX_STEP = 1.0  # in the space's units


def descend(current: Iterate) -> Iterator[Iterate]:
    """Each better iterate in turn, until no step gains anything."""
    pairs: deque[tuple[Floats, Floats]] = deque(maxlen=MEMORY)
    while True:
        step = _direction(current, pairs)
        step /= max(np.abs(step / current.space.units(current.coordinates)).max() / MAX_STEP, 1.0)
        if (trial := line_search(current, step)) is None:
            if not pairs:
                return
            pairs.clear()
            continue
        step, change = trial.coordinates - current.coordinates, trial.gradient - current.gradient
        if step @ change > 0:
            pairs.append((step, change))
        yield (current := trial)


def _direction(current: Iterate, pairs: deque[tuple[Floats, Floats]]) -> Floats:
    """The two-loop recursion. Its first guess of the Hessian is the identity plus the outer product of the scores."""
    stride, units = -(-len(current.scores) // MOST_SCORES), current.space.units(current.coordinates)
    scores = (current.scores[::stride] - 0.9 * current.scores.mean(axis=0)) * (units * np.sqrt(stride))
    _, sizes, axes = np.linalg.svd(scores, full_matrices=False)

    def solve(vector: Floats) -> Floats:
        along = axes @ (scaled := vector * units)
        return units * (scaled - along @ axes + (along / (1 + sizes**2)) @ axes)

    direction, shares = -current.gradient, []
    for step, change in reversed(pairs):
        shares.append(step @ direction / (step @ change))
        direction = direction - shares[-1] * change
    direction = solve(direction)
    if pairs:
        step, change = pairs[-1]
        direction *= (step @ change) / (change @ solve(change))
    for (step, change), share in zip(pairs, reversed(shares), strict=True):
        direction = direction + (share - change @ direction / (step @ change)) * step
    return direction
