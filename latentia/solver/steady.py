"""Steady states, by Newton's method on the map of one dosing cycle.

The pool holds each as its excess over the initial state. Once one is found, a few more cycles, with Newton's matrix
held constant, give it derivatives: each cycle makes one more order of them exact.
"""

import numpy as np

from latentia.arrays import Floats, Ints
from latentia.solver.batch import Batch
from latentia.solver.journey import Journey
from latentia.solver.program import Status
from latentia.solver.steps import LINEAR

DIFFERENTIATED_CYCLES = 3  # tangents, their pullback, and differences of that
MAX_ITERATIONS = 60
CLOSE_ENOUGH = 1e-3
NUDGE = 1e-6
# A cycle that forgets less than this share of its start has no steady state worth the name.
LEAST_DECAY = 1e-8


class SteadyStates:
    def __init__(
        self, batch: Batch, pool: Floats, weights: Floats, order: Ints, earlier: "SteadyStates | None"
    ) -> None:
        self.batch, self._pool, self._weights = batch, pool, weights
        system = batch.code.system
        self._free = np.flatnonzero(system.feeds_back)
        self._rows = system.states.rows[self._free]
        self._excess = self._view(pool)
        self.status = np.zeros(len(batch.cycles), np.int64)
        self._excess[:] = 0
        self._newton = np.zeros((len(batch.cycles), len(self._free), len(self._free)))
        if earlier:
            self._excess[:], self._newton, self.status[:] = earlier._cycles[0][0], earlier._newton, earlier.status
        elif len(self._free):
            self._search(order)

        self._cycles: list[tuple[Floats, Journey]] = []
        for k in range(DIFFERENTIATED_CYCLES):
            journey = self._journey()
            order = order[self.status[order] == Status.SOLVED]
            journey.replay(earlier._cycles[k][1]) if earlier else journey.explore(order, records=True)
            self._cycles.append((self._excess.copy(), journey))
            self.status[order] = journey.status[order]
            self._excess[:, self._free] += self._newton @ self._change(journey)

    def pull_back(self, of_pool: Floats, of_weights: Floats) -> None:
        found, is_kept = self._excess.copy(), self._rows >= 0
        for start, journey in reversed(self._cycles):
            self._excess[:] = start
            of_change = (self._newton.mT @ self._view(of_pool)[:, :, self._free])[..., is_kept]
            of_samples = np.zeros((len(of_pool), *journey.samples.shape))
            of_samples[:, 0::2, self._rows[is_kept]], of_samples[:, 1::2, self._rows[is_kept]] = -of_change, of_change
            journey.pull_back(of_samples, of_pool, of_weights)
        self._excess[:] = found

    def _view(self, pool: Floats) -> Floats:
        flat = self.batch.split(pool)[2]
        return flat.reshape(*flat.shape[:-1], -1, self.batch.code.system.width)

    def _journey(self) -> Journey:
        samples = np.zeros((2 * len(self.batch.cycles), self.batch.state_rows))
        return Journey(self.batch, self.batch.cycles, self._pool, self._weights, samples)

    def _change(self, journey: Journey) -> Floats:
        return (journey.samples[1::2] - journey.samples[0::2])[:, self._rows] * (self._rows >= 0)

    def _search(self, order: Ints) -> None:
        is_linear = self.batch.code.first_step == LINEAR
        for _ in range(MAX_ITERATIONS):
            journey = self._journey().explore(order, records=True)
            self.status[order] = journey.status[order]
            order = order[journey.status[order] == Status.SOLVED]
            start, end = (journey.samples[2 * order + k][:, self._free] for k in (0, 1))
            size = np.abs(start) + np.abs(end)
            size += 1e-9 * size.max(axis=1, keepdims=True) + 1e-100
            # Differences of a linear map are exact however wide they are.
            slope = self._slope(
                journey, order, size.max(axis=1, keepdims=True) + 0 * size if is_linear else NUDGE * size
            )
            is_stable = np.abs(np.linalg.eigvals(np.eye(len(self._free)) + slope)).max(axis=1) < 1 - LEAST_DECAY
            # Where the map does not contract, Newton would head for a state that dosing never reaches.
            self._newton[order] = np.eye(len(self._free))
            self._newton[order[is_stable]] = np.linalg.inv(-slope[is_stable])
            move = (self._newton[order] @ (end - start)[..., None])[..., 0]
            move = np.where((start + move < 0) & (start >= 0) & (end >= 0) & (not is_linear), end / 10 - start, move)
            self._excess[order[:, None], self._free, 0] += move
            is_close = is_linear | (np.abs(move) <= CLOSE_ENOUGH * size).all(axis=1)
            order = order[~(is_stable & is_close)]
            if is_linear or not len(order):
                break
        self.status[order] = Status.NO_STEADY_STATE

    def _slope(self, journey: Journey, order: Ints, nudges: Floats) -> Floats:
        """How a cycle's change depends on its start."""
        change, slope = self._change(journey)[order, :, 0], np.empty((len(order), len(self._free), len(self._free)))
        for k, state in enumerate(self._free):
            before = self._excess[order, state, 0]
            self._excess[order, state, 0] += nudges[:, k]
            slope[:, :, k] = (self._change(self._journey().replay(journey))[order, :, 0] - change) / nudges[:, k, None]
            self._excess[order, state, 0] = before
        return np.nan_to_num(slope, posinf=0, neginf=0)
