"""Numba, taught to work on vectors of doubles and to call the models' machine code.

A workspace is an array [rows, LANES]: each lane holds one subject, and a row is loaded or stored as one vector.
"""

import hashlib
import operator
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from platformdirs import user_cache_path

from latentia.arrays import Floats

LANES = 8
VECTOR = ir.VectorType(ir.DoubleType(), LANES)
NO_WEIGHTS = np.empty(0)
Function = TypeVar("Function", bound=Callable[..., Any])

# Numba's cache watches only the file that defines a function, so the folder is named after all that it may call.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
_CACHE = Path(numba.config.CACHE_DIR or user_cache_path("latentia")) / hashlib.sha256(_SOURCES).hexdigest()[:16]


def entry(function: Function) -> Function:
    """Compile a function that Python calls. It may not allocate, and so counts no references."""
    outer, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(_CACHE)
    try:
        return numba.njit(cache=True, nogil=True, error_model="numpy", _nrt=False)(function)
    finally:
        numba.config.CACHE_DIR = outer


def inner(function: Function) -> Function:
    """Compile a function that only compiled code calls."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return numba.njit(error_model="numpy", _nrt=False, **options)(function)


def workspace(rows: int, weights: Floats) -> Floats:
    """Zeroed rows, aligned so that none straddles a cache line. Kernels find the weights below the first."""
    raw = np.zeros(len(weights) + (rows + 1) * LANES)
    skip = len(weights) + -(raw.__array_interface__["data"][0] // 8 + len(weights)) % LANES
    raw[skip - len(weights) : skip] = weights[::-1]
    return raw[skip : skip + rows * LANES].reshape(rows, LANES)


class VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("lanes")


vector = VectorType()


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, VECTOR)


def _row_pointer(context: Any, builder: Any, kind: Any, work: Any, row: Any) -> Any:
    data = context.make_array(kind)(context, builder, work).data
    return builder.gep(builder.bitcast(data, VECTOR.as_pointer()), [row])


def _vectors(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """The arguments, with each plain number repeated in every lane."""

    def spread(kind: Any, value: Any) -> Any:
        first = builder.insert_element(
            VECTOR(None), context.cast(builder, value, kind, types.float64), ir.IntType(32)(0)
        )
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return [
        value if kind == vector else spread(kind, value) for kind, value in zip(signature.args, values, strict=True)
    ]


@intrinsic
def load(_: Any, work: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_row_pointer(context, builder, work, *values), align=8)

    return vector(work, types.int64), generate


@intrinsic
def store(_: Any, work: Any, row: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        stored = _vectors(context, builder, types.void(value), values[2:])[0]
        builder.store(stored, _row_pointer(context, builder, work, *values[:2]), align=8)

    return types.void(work, types.int64, value), generate


@intrinsic
def call(_: Any, address: Any, work: Any, rows: Any) -> Any:
    """Run a kernel, each of whose arguments starts at one of these rows."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        starts = [*cgutils.unpack_tuple(builder, values[2]), ir.IntType(64)(0)]
        pointers = [_row_pointer(context, builder, work, values[1], start) for start in starts]
        kernel = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in pointers])
        builder.call(builder.inttoptr(values[0], kernel.as_pointer()), pointers)

    return types.void(types.int64, work, types.UniTuple(types.int64, len(rows))), generate


@intrinsic
def where_at_most(_: Any, a: Any, limit: Any, if_so: Any, otherwise: Any) -> Any:
    """Choose by lane. NaN is not at most anything."""

    def generate(*call_site: Any) -> Any:
        builder, (left, right, *choices) = call_site[1], _vectors(*call_site)
        return builder.select(builder.fcmp_ordered("<=", left, right), *choices)

    return vector(a, limit, if_so, otherwise), generate


def _unary(name: str) -> Any:
    def typed(_: Any, x: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            kind = ir.FunctionType(VECTOR, [VECTOR])
            return builder.call(
                cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f64"), values
            )

        return vector(x), generate

    return intrinsic(typed)


magnitude = _unary("fabs")
root = _unary("sqrt")


def _teach(function: Any, instruction: str) -> None:
    @intrinsic
    def operate(_: Any, a: Any, b: Any) -> Any:
        def generate(*call_site: Any) -> Any:
            return getattr(call_site[1], instruction)(*_vectors(*call_site), flags=["contract"])

        return vector(a, b), generate

    @overload(function, jit_options={"forceinline": True})
    def implementation(a, b):  # type: ignore[no-untyped-def]  # Numba compares this signature with the lambda's
        return (lambda a, b: operate(a, b)) if vector in (a, b) else None


for _operation in ((operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul"), (operator.truediv, "fdiv")):
    _teach(*_operation)


@inner
def copy_rows(target: Floats, to: int, source: Floats, start: int, count: int) -> None:
    for row in range(count):
        store(target, to + row, load(source, start + row))


@inner
def clear_rows(work: Floats, start: int, count: int) -> None:
    for row in range(count):
        store(work, start + row, 0.0)
