import numpy as np
import pandas as pd
import pytest
import torch

from latentia.families.supervised.network import Ensemble
from latentia.families.supervised.reader import Inputs
from tests.families.supervised.fits import fit


@pytest.mark.parametrize("hidden", [[], [7, 5]])
def test_stacked_members_give_the_mean_of_their_own_outputs(hidden):
    table = pd.DataFrame(np.random.default_rng(0).standard_normal((60, 4)), columns=[*"abcy"])
    model = fit(table, targets={"y": "normal"}, hidden=hidden, dropout=0.2, ensemble=3, epochs=2)
    inputs = Inputs(torch.tensor(table[[*"abc"]].to_numpy(), dtype=torch.float32), [])
    one_by_one = torch.stack([member(inputs) for member in model.members]).mean(0)
    np.testing.assert_allclose(Ensemble(model.members, model.architecture)(inputs), one_by_one, atol=1e-6)
