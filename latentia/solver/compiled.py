"""The machine code of one model. Each part is compiled when it is first needed."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from latentia.caches import SizedCache
from latentia.solver import steps
from latentia.solver.budget import budgeted
from latentia.solver.dynamics import Dynamics
from latentia.solver.equations import Equations, Structure
from latentia.solver.kernels import Kernel
from latentia.solver.machine_code import MachineCode
from latentia.solver.program import Program
from latentia.solver.steps import linear
from latentia.solver.steps.base import Step
from latentia.solver.system import System, reverse_rows

CACHED_MODELS = 32
CACHED_PARTS = 64  # for each model, since every list of `outputs` is a part
CACHED_BYTES = 512 * 2**20
WORK_BYTES = 200  # the graph that one step of building leaves, at most

T = TypeVar("T")
Readout = Callable[[System], Kernel]  # hashable, as it is its own key in the cache


class Compiled:
    def __init__(self, structure: Structure, with_tangents: bool) -> None:
        with budgeted() as budget:
            equations = Equations(structure)
            self.system = System(equations, Dynamics(equations), with_tangents)
        self._system_size = WORK_BYTES * (budget.spent + structure.model.terms)
        self.has_states = bool(structure.model.states)
        self.first_step = steps.LINEAR if self.has_states and linear.applies(self.system) else steps.EXPLICIT
        self._parts = SizedCache[tuple[Any, int]](CACHED_PARTS, CACHED_BYTES, lambda part: part[1])
        self._lock = threading.RLock()

    @property
    def size(self) -> int:
        """An estimate, in bytes."""
        return self._system_size + self._parts.size

    def rows(self, readout: Readout) -> MachineCode:
        return self._part((readout, "forward"), lambda: MachineCode([self._kernel(readout)]))

    def rows_reversed(self, readout: Readout) -> MachineCode:
        return self._part((readout, "reverse"), lambda: MachineCode([reverse_rows(self._kernel(readout))]))

    def out_width(self, readout: Readout) -> int:
        return self._kernel(readout).outputs[0].numel()

    def sums_width(self, readout: Readout) -> int:
        return self._kernel(readout).outputs[1].numel()

    def program(self, kind: int, *, reverses: bool = False) -> tuple[Program, list[MachineCode]]:
        """The program, and the code that must stay loaded while it runs."""

        def build() -> tuple[Program, list[MachineCode]]:
            step = self._part((kind, "step"), lambda: steps.BUILDERS[kind](self.system))
            if not reverses:
                code = MachineCode(step.forward)
                return self._lay_out(kind, step, code), [code]
            (program, held), code = self.program(kind), MachineCode(step.reverse())
            return program._replace(reverse=code.addresses), [*held, code]

        return self._part((kind, reverses), build)

    def _kernel(self, readout: Readout) -> Kernel:
        return self._part(readout, lambda: readout(self.system))

    def _part(self, key: Hashable, build: Callable[[], T]) -> T:
        def measured() -> tuple[T, int]:
            _models.trim()
            with budgeted() as budget:
                part = build()
            return part, WORK_BYTES * budget.spent

        with self._lock:
            return self._parts.get(key, measured)[0]

    def _lay_out(self, kind: int, step: Step, code: MachineCode) -> Program:
        system = self.system
        rows, size = system.states.rows, system.states.packed.numel()
        position = size + system.constants.numel()
        proposal, error, peaks, verdict, scratch, cotangents = np.cumsum(
            [position + 2, size, size, size, 2, step.scratch_rows]
        ).tolist()
        return Program(
            step=kind,
            is_exact=step.is_exact,
            forward=code.addresses,
            reverse=np.empty(0, np.int64),
            sizes=np.array(step.sizes, np.int64),
            size=size,
            state_count=system.equations.states.numel(),
            width=system.width,
            rows=rows,
            owners=np.ascontiguousarray(np.nonzero(rows.T >= 0)[1]),
            floors=np.empty(0) if step.is_exact else system.floors,
            events_move=system.events_move,
            may_pulse=system.dynamics.may_pulse,
            clock_tangents=system.clock_tangents,
            coefficient_rows=system.coefficient_rows,
            context_width=system.context_kernel.outputs[0].numel(),
            constants=size,
            position=position,
            proposal=proposal,
            error=error,
            peaks=peaks,
            verdict=verdict,
            scratch=scratch,
            cotangents=cotangents,
            kept=step.kept_rows,
            weights=system.equations.model.weight_count,
        )


_models = SizedCache[Compiled](CACHED_MODELS, CACHED_BYTES, lambda model: model.size)


def compiled(structure: Structure, *, with_tangents: bool) -> Compiled:
    """Values are inputs, so models that differ only in them share their code."""
    return _models.get((structure, with_tangents), lambda: Compiled(structure, with_tangents))
