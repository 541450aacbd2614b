import io

import numpy as np
import pandas as pd
import pytest
from pydantic import TypeAdapter

from latentia.errors import CancelledError
from latentia.families import family
from latentia.families.nlme.encoder.layout import Examples
from latentia.families.nlme.encoder.network import train_network
from latentia.families.specs import Spec
from latentia.inference.checkpoints import Checkpoints
from latentia.runtime import Runtime
from tests.service.harness import patients

TABLE = pd.read_csv(io.StringIO(patients(90, seed=1))).set_axis(range(1, 91))
SMALL = {"epochs": 6, "hidden": [8], "dropout": 0.1, "batch_size": 27}
SUPERVISED = SMALL | {"family": "supervised", "targets": {"a": "normal"}, "ensemble": 3}


def fitter(spec, seed=1):
    def fit(runtime):
        model = family(spec["family"]).fit(TypeAdapter(Spec).validate_python(spec), TABLE, seed, runtime)
        return model.summary, model.to_artifact().arrays

    return fit


def encoder(runtime):
    rng = np.random.default_rng(0)
    arrays = {"features": rng.normal(size=(120, 3)), "counts": np.full(40, 3), "modes": rng.normal(size=(40, 1, 2))}
    return train_network(Examples(**arrays, metrics=np.tile(np.eye(2), (40, 1, 1, 1))), 6, 1, runtime)


def attempt(fit, stored, epochs=None):
    """The result, or None if it is broken off after so many epochs; and how many it ran."""
    seen = []

    def note(progress):
        seen.extend(["epoch"] if "epoch" in progress else [])
        if len(seen) == epochs:
            raise CancelledError("Broken off.")

    def write(snapshots):
        stored.update(snapshots)
        return True

    try:
        return fit(Runtime(on_progress=note, checkpoints=Checkpoints(stored.get, write, seconds=0))), len(seen)
    except CancelledError:
        return None, len(seen)


@pytest.mark.parametrize(
    "fit",
    [
        fitter(SUPERVISED),
        fitter(SUPERVISED | {"optimizer": "sgd", "patience": 1, "learning_rate": 0.1, "epochs": 30}),
        fitter(SMALL | {"family": "vae"}),
        fitter(SMALL | {"family": "gan"}),
        encoder,
    ],
    ids=["ensemble", "stopped early", "vae", "gan", "encoder"],
)
def test_a_fit_broken_off_after_every_epoch_repeats_none_and_gives_the_same_digits(fit):
    stored, result, epochs = {}, None, 0
    while result is None:
        result, ran = attempt(fit, stored, epochs=1)
        epochs += ran
    np.testing.assert_equal(result, fit(Runtime()))
    assert epochs == attempt(fit, {})[1]


def test_a_training_that_starts_otherwise_ignores_the_checkpoint():
    stored, other = {}, fitter(SUPERVISED, seed=2)
    attempt(fitter(SUPERVISED), stored)
    np.testing.assert_equal(attempt(other, stored)[0], other(Runtime()))


def test_a_short_fit_writes_nothing_and_a_refused_write_is_made_up_for():
    writes = []
    Checkpoints({}.get, writes.append, seconds=1e6).keep("first", b"1")
    assert writes == []
    checkpoints = Checkpoints({}.get, lambda snapshots: writes.append(list(snapshots)) or len(writes) > 1, seconds=0)
    for name in "abc":
        checkpoints.keep(name, b"")
    assert writes == [["a"], ["a", "b"], ["c"]]
