"""The README's first screen, run as written, but on a free port and in a folder of its own."""

import re
import subprocess
import sys
from pathlib import Path

from latentia import local_service
from tests.service.harness import environment, free_port, listening, process, until

ROOT = Path(__file__).parents[2]
ID = r"\b[0-9a-f]{16}\b"


def test_the_first_screen_ends_in_a_fitted_model_and_its_picture(tmp_path):
    readme = (ROOT / "README.md").read_text()
    start, first_fit = re.findall(r"```sh\n(.*?)```", readme, re.DOTALL)[:2]
    shown = re.search(r"```text\n(.*?)```", readme, re.DOTALL)[1]
    for name in ("Makefile", "pyproject.toml", "requirements.lock", "examples"):
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / ".venv").mkdir()
    for name in ("bin", "lib", "pyvenv.cfg"):
        (tmp_path / ".venv" / name).symlink_to(Path(sys.prefix) / name)
    (tmp_path / ".venv" / ".installed").touch()

    port = free_port()
    options = {"cwd": tmp_path, "env": environment() | {"ARGS": f"--port {port}", "MAKEFLAGS": ""}}
    with process(["sh", "-c", f"exec {start}"], **options):
        until(local_service.running)
        printed = subprocess.run(["sh", "-ec", first_fit], capture_output=True, text=True, **options)
    until(lambda: not listening(port) and not local_service.running())
    assert re.sub(ID, "", printed.stdout) == re.sub(ID, "", shown), printed.stderr
    assert (tmp_path / "vpc.png").read_bytes().startswith(b"\x89PNG")
