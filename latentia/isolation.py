"""Runs a script in a process of its own, for native code whose time and memory cannot be known beforehand."""

import resource
import runpy
import subprocess
import sys


def run_capped(
    script: str, content: bytes, *arguments: str, seconds: int, memory: int
) -> subprocess.CompletedProcess[bytes] | None:
    """The script reads the content. None if it crashes, or runs out of memory or of processor time."""
    command = [sys.executable, "-P", __file__, str(seconds), str(memory), script, *arguments]
    ran = subprocess.run(command, input=content, capture_output=True, check=False)
    if ran.returncode > 0:
        raise RuntimeError(f"{script} failed: {ran.stderr.decode(errors='replace')[-2000:]}")
    return None if ran.returncode else ran


def _lower(kind: int, limit: int) -> None:
    inherited = resource.getrlimit(kind)[0]
    resource.setrlimit(kind, (limit if inherited == resource.RLIM_INFINITY else min(limit, inherited),) * 2)


if __name__ == "__main__":
    _lower(resource.RLIMIT_CPU, int(sys.argv[1]))
    _lower(resource.RLIMIT_DATA, int(sys.argv[2]))
    _lower(resource.RLIMIT_CORE, 0)  # a core file would hold patients' data
    del sys.argv[:3]
    runpy.run_path(sys.argv[0], run_name="__main__")
