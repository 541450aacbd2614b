"""Other people's programs, which `.ci/extras` installs."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.service.harness import environment

ROOT = Path(__file__).parents[2]


def extra(name):
    folders = [*map(str, ROOT.glob("build/extras/*/bin")), os.environ["PATH"]]
    return Path(shutil.which(name, path=os.pathsep.join(folders)) or pytest.skip(f"Run .ci/extras to install {name}."))


def output_of(arguments, client, folder):
    """What a program prints when it is given the client's address and key."""
    settings = environment(url=str(client.base_url).rstrip("/"), api_key=client.secret)
    ran = subprocess.run(arguments, cwd=folder, env=settings, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout + ran.stderr
