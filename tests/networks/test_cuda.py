"""Run where there is a GPU: each network trains on it, repeatably, and then serves on the CPU."""

import numpy as np
import pandas as pd
import pytest
import torch
from pydantic import TypeAdapter

from latentia.errors import CancelledError
from latentia.families import family
from latentia.families.nlme.encoder.layout import Examples
from latentia.families.nlme.encoder.network import SetNetwork, train_network
from latentia.families.options import EncodeOptions, SimulateOptions
from latentia.families.specs import Spec
from latentia.inference.checkpoints import Checkpoints
from latentia.networks.devices import seeded
from latentia.networks.weights import load_weights
from latentia.runtime import Runtime
from latentia.tables.pictures import encode_pictures

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

FULL = {"distribution": "normal", "covariance": "full"}
MIXED = {"x": "normal", "size": "lognormal", "arm": "categorical", "event": "bernoulli"}
TABLE = ["x", "y", "size", "arm", "event"]
SPECS = {
    "mixed targets": {"family": "supervised", "targets": MIXED, "inputs": ["y"], "dropout": 0.2, "l1": 1e-4},
    "full covariance": {"family": "supervised", "targets": {"x": FULL, "y": FULL}, "inputs": ["arm", "size"]},
    "sgd": {"family": "supervised", "targets": {"x": "normal"}, "inputs": ["y"], "optimizer": "sgd", "augment": True},
    "pictures": {"family": "supervised", "targets": {"event": "bernoulli"}, "images": ["scan"], "augment": True},
    **{f"{name} of a table": {"family": name, "columns": TABLE} for name in ("vae", "gan")},
    **{
        f"conditional {name}": {"family": name, "columns": TABLE[:3], "condition_on": ["arm"]}
        for name in ("vae", "gan")
    },
    **{
        f"{name} of pictures": {"family": name, "columns": ["scan"], "condition_on": ["event"]}
        for name in ("vae", "gan")
    },
}


def people(count=300):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(count)
    columns = {
        "x": x,
        "y": np.where(rng.random(count) < 0.1, np.nan, x + rng.standard_normal(count)),
        "size": np.exp(x / 2 + rng.standard_normal(count) / 4),
        "arm": rng.choice(["a", "b", "c"], count),
        "event": (x > 0).astype(int),
        "scan": encode_pictures(rng.random((count, 1, 16, 16)) * np.where(x > 0, 1, 0.5)[:, None, None, None]),
    }
    return pd.DataFrame(columns).set_axis(pd.RangeIndex(1, count + 1))


@pytest.mark.parametrize("name", SPECS)
def test_a_model_trained_on_the_gpu_serves_on_the_cpu(name):
    spec, data = TypeAdapter(Spec).validate_python(SPECS[name] | {"epochs": 5}), people()
    kind = family(spec.family)
    torch.cuda.reset_peak_memory_stats()
    idle = torch.cuda.max_memory_allocated()
    fitted, again = (kind.fit(spec, data, 1, Runtime(device="cuda")) for _ in range(2))
    assert torch.cuda.max_memory_allocated() > idle
    for key, array in fitted.to_artifact().arrays.items():
        np.testing.assert_array_equal(array, again.to_artifact().arrays[key], key)

    torch.cuda.reset_peak_memory_stats()
    idle = torch.cuda.max_memory_allocated()
    stored = kind.from_artifact(spec, fitted.to_artifact())
    encoded = stored.run("encode", data.head(20), EncodeOptions(seed=1), Runtime())
    assert np.isfinite(encoded.table[encoded.facts["embedding"]]).all(axis=None)
    assert len(stored.run("simulate", data.head(20), SimulateOptions(seed=1), Runtime()).table) == 20
    assert torch.cuda.max_memory_allocated() == idle


@pytest.mark.parametrize("name", ["mixed targets", "vae of a table", "gan of pictures"])
@pytest.mark.parametrize("second_device", ["cuda", "cpu"])
def test_a_fit_broken_off_on_the_gpu_goes_on_wherever_it_is_run_again(name, second_device):
    spec, data, stored = TypeAdapter(Spec).validate_python(SPECS[name] | {"epochs": 5}), people(), {}

    def arrays(device, last_epoch=None):
        def note(progress):
            if last_epoch and progress.get("epoch") == last_epoch:
                raise CancelledError("Broken off.")

        checkpoints = Checkpoints(stored.get, lambda snapshots: not stored.update(snapshots), seconds=0)
        runtime = Runtime(device=device, on_progress=note, checkpoints=checkpoints)
        return family(spec.family).fit(spec, data, 1, runtime).to_artifact().arrays

    unbroken = arrays(second_device)
    stored.clear()
    with pytest.raises(CancelledError):
        arrays("cuda", last_epoch=3)
    assert stored
    np.testing.assert_equal(arrays(second_device), unbroken)


def test_an_encoder_trained_on_the_gpu_finds_the_modes_on_the_cpu():
    """A linear-Gaussian model, whose modes are a ridge regression."""
    rng = np.random.default_rng(0)
    is_real = np.arange(6) < rng.integers(0, 7, (8000, 1))
    slopes = rng.standard_normal((8000, 6, 2)) * is_real[..., None]
    values = slopes @ rng.standard_normal((8000, 2, 1)) + rng.standard_normal((8000, 6, 1))
    precision = slopes.mT @ slopes + np.eye(2)
    modes, metrics = np.linalg.solve(precision, slopes.mT @ values), np.linalg.cholesky(precision).mT
    features = np.dstack([slopes, values])[is_real].astype(np.float32)
    examples = Examples(features, is_real.sum(axis=1), modes.mT, metrics[:, None])

    torch.cuda.reset_peak_memory_stats()
    idle = torch.cuda.max_memory_allocated()
    weights, again = (train_network(examples, 4, 1, Runtime(device="cuda")) for _ in range(2))
    assert torch.cuda.max_memory_allocated() > idle
    for key, array in weights.items():
        np.testing.assert_array_equal(array, again[key], key)

    network = SetNetwork(3, 1, 2, seeded(0))
    load_weights(network, weights)
    guesses = network(torch.tensor(features), torch.tensor(is_real))[0].numpy()
    assert np.median(np.linalg.norm(metrics @ (guesses.mT - modes), axis=1)) < 0.15
