"""Kernels to machine code."""

import math
import threading
import weakref
from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import Any

import casadi as ca
import llvmlite.binding as llvm
import numpy as np

from latentia.errors import LimitError
from latentia.isolation import run_capped
from latentia.solver import object_code, vector_math
from latentia.solver.assembly import DOUBLES, Body, Operand, text
from latentia.solver.budget import REMEDY, spend
from latentia.solver.kernels import Kernel
from latentia.solver.layer_code import Layers
from latentia.solver.networks import WEIGHTS, LayerCall

MAX_INSTRUCTIONS = 300_000
MAX_STACK_BYTES = 6 * 2**20  # of a thread's 8
MAX_COMPILE_SECONDS, MAX_COMPILE_BYTES = 60, 4 * 2**30
# llvmlite has one lock to a process, so longer code is compiled in another, where it holds up no other model.
LINES_IN_PROCESS = 10_000
SCALAR_CALL_LINES = 16  # a sine becomes a call for each lane
# Beyond this, LLVM's usual choice of registers takes minutes. Its pass `cgp` would also merge the blocks below.
LINES_WITH_CARE = 40_000
HASTY_OPTIONS = ("-optimize-regalloc=false", "-disable-cgp")
# LLVM's scheduler is quadratic in the length of a block.
BLOCK_LENGTH = 400

_lock = threading.RLock()


def _comparison(predicate: str) -> Callable[[Body, Operand, Operand], str]:
    # Unlike CasADi's own, these give NaN for NaN, so that no `if` can hide a failure.
    return lambda body, a, b: body.select(
        body.test(predicate, a, b), 1.0, body.select(body.test("uno", a, b), math.nan, 0.0)
    )


def _if_else_zero(body: Body, condition: Operand, value: Operand) -> str:
    return body.select(body.test("one", condition, 0.0), value, condition)


_OPERATIONS: dict[int, Callable[..., Operand]] = {
    ca.OP_ASSIGN: lambda body, a: a,
    ca.OP_ADD: Body.add,
    ca.OP_SUB: Body.subtract,
    ca.OP_MUL: Body.multiply,
    ca.OP_DIV: Body.divide,
    ca.OP_NEG: lambda body, a: body.emit(f"fneg {DOUBLES} {text(a)}"),
    ca.OP_SQ: lambda body, a: body.multiply(a, a),
    ca.OP_TWICE: lambda body, a: body.add(a, a),
    ca.OP_INV: lambda body, a: body.divide(1.0, a),
    ca.OP_SQRT: lambda body, a: body.intrinsic("sqrt", a),
    ca.OP_FABS: lambda body, a: body.intrinsic("fabs", a),
    ca.OP_SIGN: lambda body, a: body.select(body.test("one", a, 0.0), body.intrinsic("copysign", 1.0, a), a),
    ca.OP_FLOOR: lambda body, a: body.intrinsic("floor", a),
    ca.OP_SIN: lambda body, a: body.intrinsic("sin", a),
    ca.OP_COS: lambda body, a: body.intrinsic("cos", a),
    ca.OP_EXP: lambda body, a: body.call("vector_exp", a),
    ca.OP_LOG: lambda body, a: body.call("vector_log", a),
    ca.OP_LOG1P: lambda body, a: body.call("vector_log1p", a),
    ca.OP_TANH: lambda body, a: body.call("vector_tanh", a),
    ca.OP_LT: _comparison("olt"),
    ca.OP_LE: _comparison("ole"),
    ca.OP_EQ: _comparison("oeq"),
    ca.OP_NE: _comparison("one"),
    ca.OP_NOT: lambda body, a: _comparison("oeq")(body, a, 0.0),
    ca.OP_IF_ELSE_ZERO: _if_else_zero,
}


class MachineCode:
    """The addresses of some kernels. The code is unloaded with this object, so a running call must hold it."""

    def __init__(self, kernels: Sequence[Kernel]) -> None:
        names = [f"kernel{index}" for index in range(len(kernels))]
        functions: dict[str, str] = {}
        for name, kernel in zip(names, kernels, strict=True):
            functions |= _translate(name, kernel)
        with _lock:
            shared = _vector_functions()
        code = _compile("\n".join([vector_math.DECLARATIONS, *functions.values()]))
        self._library = _Library(code, names, shared.addresses)
        self.addresses = np.array([self._library.addresses[name] for name in names], np.int64)


def _require_few(operations: int) -> None:
    if operations > MAX_INSTRUCTIONS:
        raise LimitError(
            f"The model compiles to {operations:,} operations or more, and the limit is {MAX_INSTRUCTIONS:,}. {REMEDY}"
        )


def _translate(name: str, kernel: Kernel) -> dict[str, str]:
    """Its function, and those that it calls, by name."""
    function = ca.Function(name, [*kernel.inputs, WEIGHTS], [ca.densify(out) for out in kernel.outputs], {"cse": True})
    length = operations = function.n_instructions()
    _require_few(operations)
    spend(operations)
    input_count = len(kernel.inputs)
    seeds = (
        {symbol.element_hash() for symbol in kernel.cotangents.nonzeros()} if kernel.cotangents is not None else set()
    )
    body = Body()
    registers: dict[int, Operand] = {}
    carries_cotangent: set[Operand] = set()
    argument_count = input_count + len(kernel.outputs)
    layers = Layers(body, (f"%a{argument_count - 1}", kernel.outputs[-1].numel()))
    nodes = cache(function.instructions_sx)

    for k in range(length):
        operation, sources, targets = (
            function.instruction_id(k),
            function.instruction_input(k),
            function.instruction_output(k),
        )
        if k % BLOCK_LENGTH == BLOCK_LENGTH - 1:
            body.lines.append(f"br label %block{k}\nblock{k}:")
        if operation == ca.OP_CONST:
            registers[targets[0]] = function.instruction_constant(k)
        elif operation == ca.OP_CALL:
            call = LayerCall.of(nodes()[k].which_function())
            operations += call.inputs + call.outputs
            _require_few(operations)
            results = layers.run(call, [registers[source] for source in sources], [target >= 0 for target in targets])
            registers.update(zip(targets, results, strict=True))
            carries_cotangent.update(result for result in results if call.is_reverse and isinstance(result, str))
        elif operation == ca.OP_INPUT and sources[0] == input_count:
            registers[targets[0]] = 0.0
        elif operation == ca.OP_INPUT:
            registers[targets[0]] = result = body.load(body.row(f"%a{sources[0]}", sources[1]))
            if seeds and kernel.inputs[sources[0]].nz[sources[1]].element_hash() in seeds:
                carries_cotangent.add(result)
        elif operation == ca.OP_OUTPUT:
            value, address = registers[sources[0]], body.row(f"%a{input_count + targets[0]}", targets[1])
            if kernel.adds_last and targets[0] == len(kernel.outputs) - 1:
                if value == 0:
                    continue
                value = body.add(body.load(address), value)
            body.store(value, address)
        else:
            operands = [registers[source] for source in sources]
            outcome = _OPERATIONS[operation](body, *operands)
            if carrying := [operand for operand in operands if operand in carries_cotangent]:
                # A branch that was not taken has a zero cotangent but may hold NaN, as `log(0)` under `if` does.
                if operation in (ca.OP_MUL, ca.OP_DIV) and all(isinstance(operand, str) for operand in operands):
                    outcome = body.select(body.test("une", carrying[0], 0.0), outcome, 0.0)
                carries_cotangent.add(outcome)
            registers[targets[0]] = outcome
    arguments = ", ".join(f"ptr noalias %a{index}" for index in range(argument_count))
    body.lines[:0] = layers.buffers
    header = f'void @{name}({arguments}, ptr %work) "warn-stack-size"="{MAX_STACK_BYTES}"'
    return {name: body.define(header, "ret void")} | layers.routines


@cache
def _vector_functions() -> "_Library":
    return _Library(_compile(vector_math.definitions()), vector_math.FUNCTIONS, {})


def _compile(source: str) -> bytes:
    lines = source.count("\n") + SCALAR_CALL_LINES * (source.count("@llvm.sin.") + source.count("@llvm.cos."))
    if lines <= LINES_IN_PROCESS:
        with _lock:
            return object_code.object_code(source)
    options = HASTY_OPTIONS if lines > LINES_WITH_CARE else ()
    ran = run_capped(
        object_code.__file__, source.encode(), *options, seconds=MAX_COMPILE_SECONDS, memory=MAX_COMPILE_BYTES
    )
    if ran is None:
        raise LimitError(
            f"The model does not compile within the limit of {MAX_COMPILE_SECONDS} s and "
            f"{MAX_COMPILE_BYTES:,} bytes. {REMEDY}"
        )
    if b"stack frame size" in ran.stderr:
        raise LimitError(f"The compiled model needs more stack than the limit of {MAX_STACK_BYTES:,} bytes. {REMEDY}")
    return ran.stdout


class _Library:
    """Each has a linker of its own, since a linker keeps 10 KB for every library that it has ever unloaded."""

    def __init__(self, code: bytes, exports: Collection[str], imports: dict[str, int]) -> None:
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        for name in exports:
            builder.export_symbol(name)
        for name, address in imports.items():
            builder.import_symbol(name, address)
        linker = llvm.create_lljit_compiler()
        linked = builder.link(linker, "library")
        self.addresses: dict[str, int] = {name: linked[name] for name in exports}
        weakref.finalize(self, _unload, linked, linker).atexit = False


def _unload(linked: Any, linker: Any) -> None:
    linked.close()
    linker.close()
