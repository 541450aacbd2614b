"""LLVM IR to an object file. As a script, it reads the one and writes the other, under LLVM's options."""

import sys
from functools import cache
from typing import Any

import llvmlite.binding as llvm


def object_code(source: str) -> bytes:
    machine = _machine()
    # A context of its own frees the module's constants with it.
    with llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        return machine.emit_object(module)


@cache
def _machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # The linker may put code and its constants gigabytes apart, and aborts if the code model cannot reach that far.
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), opt=1, codemodel="jitdefault", jit=True
    )


if __name__ == "__main__":
    for option in sys.argv[1:]:
        llvm.set_option("latentia", option)
    sys.stdout.buffer.write(object_code(sys.stdin.read()))
