"""One walk over some tracks, with the buffers that it needs, and its way back."""

from typing import Any, NamedTuple

import numpy as np

from latentia.arrays import Floats, Ints
from latentia.solver import steps
from latentia.solver.adjoint import walk_back
from latentia.solver.batch import Batch
from latentia.solver.lanes import LANES, workspace
from latentia.solver.program import Program, Status
from latentia.solver.schedule import EVENT
from latentia.solver.walker import LANE, Plan, Walk, walk

_NO_TAPE = np.empty((0, LANES)), np.empty((0, LANES), np.int64)
_GUESSED_STEPS_PER_ITEM = 16
JUMP_CAUTION = 50.0  # a step across a jump has about this many times the error that it estimates


class Leg(NamedTuple):
    """The tracks that one kind of step solved."""

    step: int
    order: Ints
    plan: Plan


class Journey:
    """Fills `samples`. Tracks that turn out to be stiff are walked again with the implicit step."""

    def __init__(self, batch: Batch, tracks: Any, pool: Floats, weights: Floats, samples: Floats) -> None:
        self.batch, self.tracks, self.pool, self.weights, self.samples = batch, tracks, pool, weights, samples
        self.status = np.zeros(len(tracks), np.int64)
        self.legs: list[Leg] = []

    def explore(self, order: Ints, *, records: bool) -> "Journey":
        for step in (self.batch.code.first_step, steps.IMPLICIT):
            if not len(order):
                break
            items = int((self.tracks["last"][order] - self.tracks["first"][order]).sum()) if records else 0
            plan = self._plan(_GUESSED_STEPS_PER_ITEM * items)
            self._walk(Leg(step, order, plan), replays=False)
            if plan.used[0] > len(plan.stride):
                plan = self._plan(plan.used[0])
                self._walk(Leg(step, order, plan), replays=False)
            self.legs.append(Leg(step, order[self.status[order] == Status.SOLVED], plan))
            order = order[self.status[order] == Status.STIFF]
        return self

    def replay(self, earlier: "Journey") -> "Journey":
        self.status[:] = earlier.status
        for leg in earlier.legs:
            self._walk(leg, replays=True)
            self.legs.append(leg._replace(order=leg.order[self.status[leg.order] == Status.SOLVED]))
        return self

    def pull_back(self, of_samples: Floats, of_pool: Floats, of_weights: Floats) -> None:
        """Adds to `of_pool`, and to `of_weights` for each run. All have a leading axis of cotangents."""
        for step, order, plan in self.legs:
            if not len(order):
                continue
            program, _held = self.batch.code.program(step, reverses=True)
            # Tracks of like length share a vector, so that few lanes idle.
            order = order[np.argsort(plan.steps[order], kind="stable")]
            rounds = int(plan.steps[order[-1]]) + self.batch.event_capacity
            tape = np.empty((rounds * (program.proposal + program.kept), LANES))
            cursors = np.empty((rounds, LANES), np.int64)
            job = self._job(program, plan, replays=True, cotangents=len(of_pool))
            walk_back(program, job, order, tape, cursors, of_samples, of_pool, of_weights)
            self.batch.runtime.raise_if_cancelled()

    def _plan(self, capacity: int) -> Plan:
        count = len(self.tracks) if capacity else 0
        return Plan(
            np.full(count, -1),
            np.zeros(count, np.int64),
            np.empty(capacity),
            np.empty(capacity, np.int64),
            np.zeros(1, np.int64),
        )

    def _walk(self, leg: Leg, *, replays: bool) -> None:
        program, _held = self.batch.code.program(leg.step)
        walk(program, self._job(program, leg.plan, replays=replays), leg.order, *_NO_TAPE)
        self.batch.runtime.raise_if_cancelled()

    def _job(self, program: Program, plan: Plan, *, replays: bool, cotangents: int = 0) -> Walk:
        caution = JUMP_CAUTION if self.batch.code.system.dynamics.has_unplanned_jumps else 1.0
        return Walk(
            items=self.batch.design.timeline.items,
            tracks=self.tracks,
            pool=self.pool,
            samples=self.samples,
            status=self.status,
            plan=plan,
            replays=replays,
            tolerance=self.batch.design.tolerance / caution,
            lanes=np.zeros(LANES, LANE),
            events=np.empty((LANES, self.batch.event_capacity), EVENT),
            work=workspace(program.cotangents + cotangents * (program.position + program.weights), self.weights),
            cancel_flag=self.batch.runtime.cancel_flag,
        )
