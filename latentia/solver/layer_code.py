"""LLVM IR for the layers of networks. Loops keep it short however wide a layer is.

All lanes share the weights, which lie before the workspace, counting downwards. Each lane has its own cotangents of
them, in the rows after a reverse kernel's last output.
"""

import math
from collections.abc import Sequence

from latentia.solver.assembly import DOUBLES, INDICES, Body, Operand, text
from latentia.solver.networks import LayerCall

ACCUMULATORS = 8  # enough to hide the latency of a multiply-add


class Layers:
    """The calls of one kernel. `cotangents` is the argument and the row at which those of the weights start."""

    def __init__(self, body: Body, cotangents: tuple[str, int]) -> None:
        self._body, self._cotangents = body, cotangents
        self._widest = 0
        self.routines: dict[str, str] = {}

    @property
    def buffers(self) -> list[str]:
        names = ("%given", "%found") if self._widest else ()
        return [f"{name} = alloca {DOUBLES}, i64 {self._widest}, align 64" for name in names]

    def run(self, call: LayerCall, operands: Sequence[Operand], wanted: Sequence[bool]) -> list[Operand]:
        """CasADi puts the direction of the latest derivative last, among the operands and among the results."""
        body, width = self._body, call.inputs + 1
        self._widest = max(self._widest, width, call.outputs)
        end = len(operands) - call.is_reverse * call.outputs
        signal = [*operands[end - width : end - 1], *([] if call.is_tangent else [1.0])]
        given = operands[end:] if call.is_reverse else signal
        if all(value == 0 for value in given):
            return [0.0] * len(wanted)
        self._store("%given", given)
        weights = body.emit(f"getelementptr double, ptr %work, i64 {-1 - call.start}")
        if not call.is_reverse:
            return self._product(weights, call.outputs, len(signal), width, 1)

        if any(value != 0 for value in signal):
            # A branch that was not taken has a zero cotangent, but its signal may be NaN.
            finite = (body.select(body.test("olt", body.intrinsic("fabs", x), math.inf), x, 0.0) for x in signal)
            self._store("%found", list(finite))
            total = body.row(self._cotangents[0], self._cotangents[1] + call.start)
            name = f"outer_{call.outputs}_{len(signal)}_{width}"
            self._call(name, _outer(name, call.outputs, len(signal), width), total)
        if not any(wanted[-width:-1]):
            return [0.0] * len(wanted)
        return [*[0.0] * (len(wanted) - width), *self._product(weights, call.inputs, call.outputs, 1, width), 0.0]

    def _store(self, buffer: str, values: Sequence[Operand]) -> None:
        for row, value in enumerate(values):
            self._body.store(value, self._body.row(buffer, row))

    def _call(self, name: str, routine: str, matrix: str) -> None:
        self.routines[name] = routine
        self._body.lines.append(f"call void @{name}(ptr {matrix}, ptr %given, ptr %found)")

    def _product(self, weights: str, rows: int, columns: int, row_step: int, column_step: int) -> list[Operand]:
        name = f"product_{rows}_{columns}_{row_step}_{column_step}"
        self._call(name, _product(name, rows, columns, row_step, column_step), weights)
        return [self._body.load(self._body.row("%found", row)) for row in range(rows)]


def _product(name: str, rows: int, columns: int, row_step: int, column_step: int) -> str:
    """found = matrix @ given"""
    body, before = Body(), "entry"
    body.lines.append("entry:")
    for first in range(0, rows, ACCUMULATORS):
        block, own = f"rows{first}", range(first, min(first + ACCUMULATORS, rows))
        column = _open_loop(body, block, before)
        sums = [body.emit(f"phi {DOUBLES} [{text(0.0)}, %{before}], [%sum{row}, %{block}]") for row in own]
        x = body.load(body.row("%given", column))
        top = body.emit(f"getelementptr double, ptr %matrix, i64 {body.emit(f'mul i64 {column}, {-column_step}')}")
        for row, total in zip(own, sums, strict=True):
            address = body.emit(f"getelementptr double, ptr {top}, i64 {-row * row_step}")
            single = body.emit(f"load <1 x double>, ptr {address}, align 8")
            weight = body.emit(f"shufflevector <1 x double> {single}, <1 x double> poison, {INDICES} zeroinitializer")
            body.lines.append(f"%sum{row} = fadd contract {DOUBLES} {total}, {body.multiply(weight, x)}")
        before = _close_loop(body, block, column, columns)
        for row in own:
            body.store(f"%sum{row}", body.row("%found", row))
    return _define(name, body)


def _outer(name: str, rows: int, columns: int, row_step: int) -> str:
    """matrix += outer(given, found)"""
    body = Body()
    body.lines.append("entry:")
    row = _open_loop(body, "rows", "entry")
    left, first = body.load(body.row("%given", row)), body.row("%matrix", body.emit(f"mul i64 {row}, {row_step}"))
    for column in range(columns):
        cell = body.row(first, column)
        body.store(body.intrinsic("fmuladd", left, body.load(body.row("%found", column)), body.load(cell)), cell)
    _close_loop(body, "rows", row, rows)
    return _define(name, body)


def _open_loop(body: Body, block: str, before: str) -> str:
    body.lines.append(f"br label %{block}\n{block}:")
    return body.emit(f"phi i64 [0, %{before}], [%{block}.next, %{block}]")


def _close_loop(body: Body, block: str, index: str, count: int) -> str:
    body.lines.append(f"%{block}.next = add i64 {index}, 1")
    goes_on = body.emit(f"icmp ult i64 %{block}.next, {count}")
    body.lines.append(f"br i1 {goes_on}, label %{block}, label %{block}.end\n{block}.end:")
    return f"{block}.end"


def _define(name: str, body: Body) -> str:
    return body.define(
        f"internal void @{name}(ptr noalias %matrix, ptr noalias %given, ptr noalias %found)", "ret void"
    )
