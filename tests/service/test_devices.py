import pytest
import torch

from latentia.families.specs import GmmSpec, VaeSpec
from latentia.runtime import Runtime
from latentia.store.jobs import Claim
from worker import devices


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
    assert [devices.threads_for(claim, 8, jobs_here) for jobs_here in (1, 4)] == threads
