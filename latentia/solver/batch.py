"""Runs that are solved together, and where each one's numbers lie."""

from typing import Any

import numpy as np

from latentia.arrays import Floats, Ints
from latentia.caches import cached_property
from latentia.runtime import Runtime
from latentia.solver import schedule
from latentia.solver.compiled import compiled
from latentia.solver.design import Design
from latentia.solver.kernels import Kernel
from latentia.solver.mapping import Spans
from latentia.solver.system import System
from latentia.solver.timeline import Ragged, counting


def context_readout(system: System) -> Kernel:
    return system.context_kernel


def dose_readout(system: System) -> Kernel:
    return system.dose_kernel


class Batch:
    """Run r is the subject `subjects[r]`, which may recur. Its samples start at `samples.at[r]`."""

    def __init__(self, design: Design, subjects: Ints, runtime: Runtime, *, with_tangents: bool) -> None:
        self.design, self.subjects, self.runtime = design, subjects, runtime
        self.code = compiled(design.structure, with_tangents=with_tangents)
        self.everyone = np.arange(len(subjects))
        timeline, system = design.timeline, self.code.system
        self.samples, self.baselines, self.contexts, self.doses, steady = map(
            self._spans, (design.samples, design.baselines, timeline.contexts, timeline.doses, timeline.cycles)
        )
        self.sample_count = int(self.samples.length.sum())
        self.state_rows = system.states.packed.numel()

        # The pool holds the contexts, then the doses, then the steady states.
        widths = [self.code.out_width(context_readout), 3 * system.width, len(design.model.states) * system.width]
        parts = (self.contexts, self.doses, steady)
        self._shapes = [(int(part.length.sum()), width) for part, width in zip(parts, widths, strict=True)]
        self._bounds = np.cumsum([0, *(rows * width for rows, width in self._shapes)]).tolist()
        self.pool_size = self._bounds[-1]
        places = [self._bounds[k] + parts[k].at * widths[k] for k in range(3)]
        self.tracks = self._tracks(timeline.tracks, places, self.samples.at)
        self.cycles = self._tracks(timeline.cycles, places, 2 * steady.at)

        first, last = (np.concatenate([self.tracks[end], self.cycles[end]]) for end in ("first", "last"))
        contexts, trains = timeline.items_before[:, last] - timeline.items_before[:, first]
        events = 2 * (last - first + schedule.MAX_EARLIER_DOSES * trains) + system.dynamics.breaks.numel() * contexts
        self.event_capacity = int(events.max())

    def split(self, pool: Floats) -> list[Floats]:
        """Views of the contexts, the doses and the steady states in a pool, or in a stack of its cotangents."""
        parts = zip(self._bounds, self._bounds[1:], self._shapes, strict=False)
        return [pool[..., start:end].reshape(pool.shape[:-1] + shape) for start, end, shape in parts]

    @cached_property
    def responses(self) -> Ints:
        """Of each sample."""
        return self.design.observations.response[self.sample_places()[1]]

    def sample_places(self) -> tuple[Ints, Ints]:
        """The run of each sample, and its position in the design's observations."""
        run, place = counting(self.samples.length)
        return run, self.samples.first[run] + place

    def _spans(self, table: Ragged) -> Spans:
        first = table.first[self.subjects]
        length = table.first[self.subjects + 1] - first
        return Spans(first, length, np.cumsum(length) - length)

    def _tracks(self, table: Ragged, places: list[Ints], samples: Ints) -> Any:
        spans = self._spans(table)
        run, place = counting(spans.length)
        tracks = table.rows[spans.first[run] + place]
        tracks["run"], tracks["samples"] = run, samples[run]
        tracks["contexts"], tracks["doses"], tracks["steady"] = (at[run] for at in places)
        return tracks
