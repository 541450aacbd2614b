import ctypes
import gc

import casadi as ca
import numpy as np
import pytest

from latentia.errors import LimitError
from latentia.solver import machine_code
from latentia.solver.machine_code import MachineCode
from latentia.solver.mapping import NO_ROWS, Spans, map_rows
from latentia.solver.system import NOTHING, row_kernel

X = ca.SX.sym("x")


def value(expression, at):
    out, zero = np.empty((1, 1)), np.zeros(1, np.int64)
    code = MachineCode([row_kernel(NOTHING, X, out=expression)])
    map_rows(code, zero, Spans(zero, zero + 1, zero), NO_ROWS, np.full((1, 1), at), NO_ROWS, out, NO_ROWS)
    return out[0, 0]


def product(x, exp):
    """Each factor is needed again at the end, so all are held at once."""
    factors = [x]
    for _ in range(300):
        factors.append(exp(-factors[-1]))
    return sum(factor / factors[-1] for factor in factors)


@pytest.mark.parametrize("lines_with_care", [0, 10**6])
def test_code_from_another_process_gives_the_right_value(monkeypatch, lines_with_care):
    monkeypatch.setattr(machine_code, "LINES_IN_PROCESS", 0)
    monkeypatch.setattr(machine_code, "LINES_WITH_CARE", lines_with_care)
    assert value(product(X, ca.exp), 0.3) == pytest.approx(product(0.3, np.exp), rel=1e-13)


@pytest.mark.parametrize(("limit", "words"), [("MAX_STACK_BYTES", "stack"), ("MAX_INSTRUCTIONS", "operations")])
def test_code_past_a_limit_is_refused(monkeypatch, limit, words):
    monkeypatch.setattr(machine_code, "LINES_IN_PROCESS", 0)
    monkeypatch.setattr(machine_code, limit, 1000)
    with pytest.raises(LimitError, match=words):
        value(product(X, ca.exp), 0.3)


@pytest.mark.skipif(not hasattr(ctypes.CDLL(None), "mallinfo2"), reason="needs glibc")
def test_unloaded_code_leaves_nothing_behind():
    class Heap(ctypes.Structure):
        _fields_ = (("before", ctypes.c_size_t * 7), ("used", ctypes.c_size_t), ("after", ctypes.c_size_t * 2))

    heap = ctypes.CDLL(None).mallinfo2
    heap.restype = Heap

    def used_after(count):
        assert [value(X + k, 1) for k in range(count)] == list(range(1, count + 1))
        gc.collect()
        return heap().used

    before = used_after(10)
    assert used_after(100) - before < 100 * 2000
