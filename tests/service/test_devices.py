import pytest
import torch

from latentia.families.specs import GmmSpec, NlmeSpec, VaeSpec
from latentia.runtime import Runtime
from latentia.store.jobs import Claim
from latentia.store.settings import Settings
from worker import devices
from worker.watchdog import Watchdog


@pytest.mark.parametrize(
    ("asked", "gpus", "spec", "used"),
    [
        (devices.BEST, 1, VaeSpec(family="vae"), "cuda"),
        (devices.BEST, 0, VaeSpec(family="vae"), "cpu"),
        ("cpu", 1, VaeSpec(family="vae"), "cpu"),
        ("cuda:1", 2, VaeSpec(family="vae"), "cuda:1"),
        ("cuda:1", 2, GmmSpec(family="gmm"), "cpu"),
    ],
)
def test_networks_get_a_gpu_if_there_is_one_and_give_their_threads_back(monkeypatch, asked, gpus, spec, used):
    monkeypatch.setattr(devices, "count_gpus", lambda: gpus)
    with devices.placed(Runtime(device=asked), spec) as runtime:
        torch.set_num_threads(2)
    assert (runtime.device, torch.get_num_threads()) == (used, 1)


@pytest.mark.parametrize(
    ("family", "parent", "threads"), [("nlme", None, [8, 2]), ("vae", None, [8, 8]), ("vae", "a", [1, 1])]
)
def test_only_a_population_fit_yields_threads_to_other_jobs(family, parent, threads):
    claim = Claim("b", 1, "fit", {"model": {"family": family}}, parent)
    assert [devices.threads_for(claim, 8, count) for count in (lambda: 1, lambda: 4)] == threads


def test_only_networks_that_torch_trains_want_a_gpu():
    population = {"family": "nlme", "code": "network f(1 -> 2 -> 1)"}
    specs = VaeSpec(family="vae"), NlmeSpec(**population, encoder=True), NlmeSpec(**population), GmmSpec(family="gmm")
    assert [devices.wants_gpu(spec) for spec in specs] == [True, True, False, False]


def test_an_allocation_that_torch_cannot_make_is_a_memory_error():
    with pytest.raises(MemoryError), devices.for_torch(Runtime()):
        torch.empty(2**50)


def test_by_default_a_job_may_use_what_others_leave_and_only_the_largest_is_stopped():
    watchdog = Watchdog(Settings(max_job_memory_bytes=None))
    tenth = watchdog.most_together // 10
    assert not watchdog.too_large({1: 8 * tenth, 2: tenth})
    assert list(watchdog.too_large({1: 3 * tenth, 2: 8 * tenth})) == [2]
