import subprocess
import sys
from contextlib import ExitStack

import pytest

from latentia import local_service
from latentia.client import Client, UnreachableError
from latentia.client.address import address_of

ANNOUNCE = """
import sys, pathlib, types
from latentia import local_service
local_service.announce(types.SimpleNamespace(data=pathlib.Path(sys.argv[1]), api_key=sys.argv[3]), sys.argv[2])
print(flush=True)
sys.stdin.read()
"""
FIRST, SECOND = "http://127.0.0.1:1", "http://127.0.0.1:2"


@pytest.fixture
def announced(tmp_path):
    """Starts a process that announces a service, but listens nowhere. Its key is named after its data folder."""

    def start(name, url, key_from_environment=""):
        (tmp_path / name).mkdir(exist_ok=True)
        (tmp_path / name / "api-key").write_text(f"key-of-{name}\n")
        arguments = [sys.executable, "-c", ANNOUNCE, tmp_path / name, url, key_from_environment]
        process = stack.enter_context(subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        process.stdout.readline()
        return process

    with ExitStack() as stack:
        yield start


def found(url=None, key=None):
    return address_of(url, key).resolve()


def test_with_no_service_the_error_says_how_to_start_one(tmp_path_factory):
    assert local_service.folder().is_relative_to(tmp_path_factory.getbasetemp())
    with pytest.raises(UnreachableError, match="latentia serve"):
        Client()


def test_a_found_key_goes_only_to_the_address_announced_with_it(announced, monkeypatch):
    announced("one", "http://0.0.0.0:1")
    assert found() == found(f"{FIRST}/") == (FIRST, "key-of-one")
    assert found(key="own") == (FIRST, "own")
    for other in (SECOND, "http://localhost:1"):
        monkeypatch.setenv("LATENTIA_URL", other)
        with pytest.raises(UnreachableError, match="LATENTIA_API_KEY"):
            found()
    monkeypatch.setenv("LATENTIA_API_KEY", "named")
    assert found() == ("http://localhost:1", "named")
    assert found(FIRST) == (FIRST, "key-of-one")


def test_a_killed_service_is_forgotten_and_only_its_own_restart_is_followed(announced):
    service, address = announced("one", FIRST), address_of(None, None)
    assert address.resolve() == (FIRST, "key-of-one")
    service.kill()
    service.wait()
    assert local_service.running() == []
    announced("two", FIRST)
    with pytest.raises(UnreachableError, match="data folder"):
        address.resolve()
    announced("one", SECOND)
    assert address.resolve() == (SECOND, "key-of-one")
    assert len(list(local_service.folder().iterdir())) == 2


def test_among_several_services_the_data_folder_decides(announced, tmp_path, monkeypatch):
    announced("latentia-data", FIRST)
    announced("two", SECOND)
    monkeypatch.chdir(tmp_path / "two")
    with pytest.raises(UnreachableError, match=f"Several.*{FIRST}.*{SECOND}"):
        found()
    monkeypatch.chdir(tmp_path)
    assert found() == (FIRST, "key-of-latentia-data")
    monkeypatch.setenv("LATENTIA_DATA", "two")
    assert found() == (SECOND, "key-of-two")
    monkeypatch.setenv("LATENTIA_DATA", "three")
    with pytest.raises(UnreachableError, match="three"):
        found()


def test_an_announcement_is_private_and_holds_no_key(announced):
    announced("one", FIRST, key_from_environment="secret")
    (file,) = local_service.folder().iterdir()
    assert file.stat().st_mode & 0o077 == 0
    assert "secret" not in file.read_text()
    with pytest.raises(UnreachableError, match="Set it here too"):
        found()


def test_a_service_on_another_machine_with_the_same_home_is_not_found(announced, monkeypatch):
    announced("one", FIRST)
    monkeypatch.setattr("socket.gethostname", lambda: "another-node")
    assert local_service.running() == []


def test_a_service_runs_without_a_usable_state_folder(announced, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file"))
    assert announced("one", FIRST).poll() is None


def test_the_client_loads_nothing_heavy():
    script = "import sys, latentia; assert 'httpx' not in sys.modules; latentia.Client; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "latentia.client" in loaded
    assert not loaded & {"torch", "casadi", "numba", "sqlalchemy", "pandas", "fastapi"}
