import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def shared_state_folder(tmp_path_factory):
    """Services announce themselves in the state folder. Those of wider fixtures do so here, where no test looks."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        for name in ("LATENTIA_URL", "LATENTIA_API_KEY", "LATENTIA_DATA"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(autouse=True)
def own_state_folder(shared_state_folder, tmp_path_factory, request):
    """A test finds only the services that it starts. The folder is made by the first of them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "states" / str(id(request.node))))
        yield
