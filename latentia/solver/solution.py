"""The solver's two primitives: solve a batch, and pull cotangents back through the solution."""

import numpy as np

from latentia.arrays import Floats, Ints
from latentia.solver.batch import Batch, context_readout, dose_readout
from latentia.solver.compiled import Readout
from latentia.solver.journey import Journey
from latentia.solver.lanes import NO_WEIGHTS
from latentia.solver.mapping import NO_ROWS, map_rows
from latentia.solver.program import Status
from latentia.solver.steady import SteadyStates


class Solution:
    """The states at each sample, for `inputs` [runs, parameters + latents + 1], and `weights` that all share.

    Only `runs` are solved, all by default. A run that fails has a `status` that says why, and NaN in all that is read.
    To pull back, or to be replayed, a solution must record its steps.
    """

    def __init__(
        self,
        batch: Batch,
        inputs: Floats,
        runs: Ints | None = None,
        *,
        weights: Floats = NO_WEIGHTS,
        records: bool = False,
        replay: "Solution | None" = None,
    ) -> None:
        _require_weights(batch, weights)
        self.batch, self.inputs, self.weights = batch, inputs, weights
        self.runs: Ints = replay.runs if replay else batch.everyone if runs is None else runs
        self.status = np.zeros(len(inputs), np.int64)
        self.states = np.empty((batch.sample_count, batch.state_rows))
        self._steady: SteadyStates | None = None
        if batch.code.has_states:
            self._integrate(records, replay)

    def read(self, readout: Readout) -> Floats:
        """[samples, outputs]"""
        out = np.full((self.batch.sample_count, self.batch.code.out_width(readout)), np.nan)
        self._map_samples(readout, out, NO_ROWS)
        return out

    def total(self, readout: Readout) -> Floats:
        """[runs, outputs], summed over each run's samples."""
        sums = np.full((len(self.inputs), self.batch.code.sums_width(readout)), np.nan)
        sums[self.runs] = 0
        self._map_samples(readout, NO_ROWS, sums)
        return sums

    def pull_back(self, readout: Readout, cotangents: Floats) -> Floats:
        """From cotangents of `total` [any, runs, outputs] to those [any, runs, inputs + weights]."""
        batch, timeline = self.batch, self.batch.design.timeline
        of_inputs = np.full((len(cotangents), len(self.inputs), self.inputs.shape[1] + len(self.weights)), np.nan)
        of_inputs[:, self.runs] = 0
        of_states = np.zeros((len(cotangents), *self.states.shape))
        code = batch.code.rows_reversed(readout)
        for k, cotangent in enumerate(cotangents):
            given = np.hstack([self.inputs, cotangent])
            map_rows(
                code,
                self.runs,
                batch.samples,
                given,
                batch.design.samples.rows,
                self.states,
                of_states[k],
                of_inputs[k],
                self.weights,
            )
        if not batch.code.has_states:
            return of_inputs

        of_pool = np.zeros((len(cotangents), batch.pool_size))
        of_weights = np.zeros((len(cotangents), len(self.inputs), len(self.weights)))
        self._journey.pull_back(of_states, of_pool, of_weights)
        if self._steady:
            self._steady.pull_back(of_pool, of_weights)
        of_inputs[..., self.inputs.shape[1] :] += of_weights
        sources = [(context_readout, batch.contexts, timeline.contexts), (dose_readout, batch.doses, timeline.doses)]
        for (source, spans, data), of_source in zip(
            sources[: 1 + batch.code.system.doses_vary], batch.split(of_pool), strict=False
        ):
            code = batch.code.rows_reversed(source)
            for k in range(len(cotangents)):
                map_rows(
                    code, self.runs, spans, self.inputs, data.rows, of_source[k], NO_ROWS, of_inputs[k], self.weights
                )
        return of_inputs

    def _integrate(self, records: bool, replay: "Solution | None") -> None:
        batch, timeline = self.batch, self.batch.design.timeline
        pool = np.empty(batch.pool_size)
        contexts, doses, _ = batch.split(pool)
        for source, spans, data, out in (
            (context_readout, batch.contexts, timeline.contexts, contexts),
            (dose_readout, batch.doses, timeline.doses, doses),
        ):
            map_rows(
                batch.code.rows(source), self.runs, spans, self.inputs, data.rows, NO_ROWS, out, NO_ROWS, self.weights
            )
        if len(batch.cycles):
            self._steady = SteadyStates(
                batch, pool, self.weights, self._live(batch.cycles["run"]), replay._steady if replay else None
            )
            self._note_failures(batch.cycles["run"], self._steady.status)
        self._journey = Journey(batch, batch.tracks, pool, self.weights, self.states)
        if replay:
            self._journey.replay(replay._journey)
        else:
            self._journey.explore(self._live(batch.tracks["run"]), records=records)
        self._note_failures(batch.tracks["run"], self._journey.status)

    def _live(self, run_of_track: Ints) -> Ints:
        is_live = np.zeros(len(self.inputs), bool)
        is_live[self.runs] = True
        return np.flatnonzero(is_live[run_of_track])

    def _note_failures(self, run_of_track: Ints, status: Ints) -> None:
        if status.any():
            np.maximum.at(self.status, run_of_track, status)
            self.runs = self.runs[self.status[self.runs] == Status.SOLVED]

    def _map_samples(self, readout: Readout, out: Floats, sums: Floats) -> None:
        batch = self.batch
        map_rows(
            batch.code.rows(readout),
            self.runs,
            batch.samples,
            self.inputs,
            batch.design.samples.rows,
            self.states,
            out,
            sums,
            self.weights,
        )


def _require_weights(batch: Batch, weights: Floats) -> None:
    if len(weights) != batch.design.model.weight_count:
        raise ValueError("Compiled code would read past the weights that were given.")


def read_baselines(
    batch: Batch, readout: Readout, inputs: Floats, weights: Floats, cotangents: Floats | None = None
) -> Floats:
    """A readout of each run's first row, which needs no solving; or, given `cotangents` of it, their pullback."""
    _require_weights(batch, weights)
    if cotangents is None:
        code, given, width = batch.code.rows(readout), inputs, batch.code.sums_width(readout)
    else:
        code, given = batch.code.rows_reversed(readout), np.hstack([inputs, cotangents])
        width = inputs.shape[1] + len(weights)
    sums = np.zeros((len(inputs), width))
    map_rows(code, batch.everyone, batch.baselines, given, batch.design.baselines.rows, NO_ROWS, NO_ROWS, sums, weights)
    return sums
