import subprocess
import sys

# Leaves only single free pages, gigabytes apart, as the address space of a long-lived process may be.
SCRIPT = """
import mmap
import casadi as ca
import numpy as np
from latentia.solver.machine_code import MachineCode
from latentia.solver.mapping import NO_ROWS, Spans, map_rows
from latentia.solver.system import NOTHING, row_kernel

held = []

def value():
    x, out, zero = ca.SX.sym("x"), np.empty((1, 1)), np.zeros(1, np.int64)
    code = MachineCode([row_kernel(NOTHING, x, out=1.5 * ca.exp(x) + 0.25)])
    held.append(code)
    map_rows(code, zero, Spans(zero, zero + 1, zero), NO_ROWS, np.zeros((1, 1)), NO_ROWS, out, NO_ROWS)
    return out[0, 0]

def reserve(size):
    return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE, prot=0)

value()
walls, holes = [], []
for _ in range(4):
    holes.append(reserve(mmap.PAGESIZE))
    walls += [reserve(mmap.PAGESIZE) for _ in range(15_000)] + [reserve(3 * 2**30)]
    holes.append(reserve(mmap.PAGESIZE))
for page in holes:
    page.close()
print({float(value()) for _ in range(5)})
"""


def test_code_links_when_its_constants_lie_far_from_it():
    ran = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert ran.stdout == "{1.75}\n", ran.stderr
