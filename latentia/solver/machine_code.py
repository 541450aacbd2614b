"""Kernels to machine code."""

import math
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import count
from typing import Any

import casadi as ca
import llvmlite.binding as llvm
import numpy as np

from latentia.errors import LimitError
from latentia.solver import vector_math
from latentia.solver.assembly import DOUBLES, Body, Operand, text
from latentia.solver.kernels import Kernel
from latentia.solver.layer_code import Layers
from latentia.solver.networks import WEIGHTS, LayerCall

MAX_INSTRUCTIONS = 300_000
# LLVM's scheduler is quadratic in the length of a block.
BLOCK_LENGTH = 400

_lock = threading.RLock()
_library_numbers = count()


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
            imports = {name: shared[name] for name in vector_math.FUNCTIONS}
            self._library = _link("\n".join([vector_math.DECLARATIONS, *functions.values()]), names, imports)
        self.addresses = np.array([self._library[name] for name in names], np.int64)


def _translate(name: str, kernel: Kernel) -> dict[str, str]:
    """Its function, and those that it calls, by name."""
    function = ca.Function(name, [*kernel.inputs, WEIGHTS], [ca.densify(out) for out in kernel.outputs], {"cse": True})
    if (length := function.n_instructions()) > MAX_INSTRUCTIONS:
        raise LimitError(
            f"The model compiles to {length:,} operations, and the limit is {MAX_INSTRUCTIONS:,}. "
            "Use fewer states, latents or occasions."
        )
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
    return {name: body.define(f"void @{name}({arguments}, ptr %work)", "ret void")} | layers.routines


@cache
def _compiler() -> tuple[Any, Any]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # The linker may put code and its constants gigabytes apart, and aborts if the code model cannot reach that far.
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), opt=1, codemodel="jitdefault", jit=True
    )
    return machine, llvm.create_lljit_compiler()


@cache
def _vector_functions() -> Any:
    return _link(vector_math.definitions(), vector_math.FUNCTIONS, {})


def _link(source: str, exports: Iterable[str], imports: dict[str, int]) -> Any:
    machine, jit = _compiler()
    # A context of its own frees the module's constants with it.
    with llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        builder = llvm.JITLibraryBuilder().add_object_img(machine.emit_object(module)).add_current_process()
    for name in exports:
        builder.export_symbol(name)
    for name, address in imports.items():
        builder.import_symbol(name, address)
    return builder.link(jit, f"library{next(_library_numbers)}")
