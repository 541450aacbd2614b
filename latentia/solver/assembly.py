"""LLVM IR for straight-line code on vectors, written as text: llvmlite's builder is ten times slower."""

import struct

from latentia.solver.lanes import LANES

DOUBLES = f"<{LANES} x double>"
INTEGERS = f"<{LANES} x i64>"
INDICES = f"<{LANES} x i32>"
FLAGS = f"<{LANES} x i1>"
SUFFIX = f"v{LANES}f64"

Operand = str | float


def text(operand: Operand) -> str:
    return operand if isinstance(operand, str) else f"splat (double 0x{struct.pack('>d', operand).hex()})"


class Body:
    """The instructions of one function. Each method appends one and returns the name of its result."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    def emit(self, instruction: str) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def row(self, first: str, row: int | str) -> str:
        return self.emit(f"getelementptr {DOUBLES}, ptr {first}, i64 {row}")

    def load(self, address: str) -> str:
        return self.emit(f"load {DOUBLES}, ptr {address}, align 8")

    def store(self, value: Operand, address: str) -> None:
        self.lines.append(f"store {DOUBLES} {text(value)}, ptr {address}, align 8")

    def arithmetic(self, operation: str, a: Operand, b: Operand) -> str:
        return self.emit(f"{operation} contract {DOUBLES} {text(a)}, {text(b)}")

    def add(self, a: Operand, b: Operand) -> str:
        return self.arithmetic("fadd", a, b)

    def subtract(self, a: Operand, b: Operand) -> str:
        return self.arithmetic("fsub", a, b)

    def multiply(self, a: Operand, b: Operand) -> str:
        return self.arithmetic("fmul", a, b)

    def divide(self, a: Operand, b: Operand) -> str:
        return self.arithmetic("fdiv", a, b)

    def test(self, predicate: str, a: Operand, b: Operand) -> str:
        return self.emit(f"fcmp {predicate} {DOUBLES} {text(a)}, {text(b)}")

    def select(self, flags: str, a: Operand, b: Operand) -> str:
        return self.emit(f"select {FLAGS} {flags}, {DOUBLES} {text(a)}, {DOUBLES} {text(b)}")

    def call(self, function: str, *arguments: Operand) -> str:
        return self.emit(f"call {DOUBLES} @{function}({', '.join(f'{DOUBLES} {text(a)}' for a in arguments)})")

    def intrinsic(self, name: str, *arguments: Operand) -> str:
        return self.call(f"llvm.{name}.{SUFFIX}", *arguments)

    def bits(self, x: str) -> str:
        return self.emit(f"bitcast {DOUBLES} {x} to {INTEGERS}")

    def from_bits(self, x: str) -> str:
        return self.emit(f"bitcast {INTEGERS} {x} to {DOUBLES}")

    def integer(self, operation: str, x: str, constant: int) -> str:
        return self.emit(f"{operation} {INTEGERS} {x}, splat (i64 {constant})")

    def define(self, header: str, ending: str) -> str:
        # Without the width, LLVM splits 512-bit vectors on processors that merely prefer narrower ones.
        attributes = f'nounwind "min-legal-vector-width"="{64 * LANES}"'
        return "\n".join([f"define {header} {attributes} {{", *self.lines, ending, "}"])
