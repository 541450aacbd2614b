import numpy as np
import pytest
import torch
from scipy import stats

from latentia.distributions import DISTRIBUTIONS
from latentia.errors import LimitError
from latentia.networks.arithmetic import TENSORS
from latentia.networks.augmentation import USUAL, augment_pictures, resample, resample_by_products
from latentia.networks.devices import seeded
from latentia.networks.layers import Dropout, dense, picture_decoder, picture_detector, picture_encoder
from latentia.networks.weights import load_weights, weights_of


@pytest.mark.parametrize(
    ("name", "given", "log_density"),
    [
        ("Normal", {"mean": 0.3, "sd": 2}, stats.norm(0.3, 2).logpdf),
        ("LogNormal", {"log_median": 0.3, "sd": 2}, stats.lognorm(2, scale=np.exp(0.3)).logpdf),
        ("Bernoulli", {"logit": 0.0}, stats.bernoulli(0.5).logpmf),
        ("NegativeBinomial", {"mean": 3, "size": 2}, stats.nbinom(2, 0.4).logpmf),
    ],
)
def test_distributions_give_densities_and_gradients_on_tensors(name, given, log_density):
    def density(*values):
        parameters = DISTRIBUTIONS[name].parameters(TENSORS, **dict(zip(given, values, strict=True)))
        return DISTRIBUTIONS[name].log_density(TENSORS, torch.tensor(1.0).double(), parameters)

    values = [torch.tensor(value, dtype=torch.float64, requires_grad=True) for value in given.values()]
    assert density(*values).item() == pytest.approx(log_density(1))
    assert torch.autograd.gradcheck(density, values)


def test_dropout_keeps_the_mean_and_rests_in_eval_mode():
    dropout, ones = Dropout(0.3, seeded(0)), torch.ones(100_000)
    dropped = dropout(ones)
    assert ((dropped == 0).float().mean().item(), dropped.mean().item()) == pytest.approx((0.3, 1), abs=0.01)
    assert torch.equal(dropout.eval()(ones), ones)


@pytest.mark.parametrize("shape", [(1, 28, 28), (3, 17, 40), (1, 2, 9)])
def test_picture_networks_take_any_shape(shape):
    settings = {"activation": "relu", "generator": seeded(0)}
    pixels = torch.ones(2, *shape)
    assert picture_decoder(5, shape, **settings)(picture_encoder(shape, 5, **settings)(pixels)).shape == pixels.shape
    detector, filters = picture_detector(shape, **settings)
    assert detector(pixels).shape == (2, filters)


def test_weights_survive_as_arrays():
    first, second = (picture_detector((3, 9, 9), activation="selu", generator=seeded(seed))[0] for seed in (0, 1))
    pixels = torch.rand(4, 3, 9, 9, generator=seeded(2))
    first(pixels)
    arrays = weights_of(first, "first.")
    load_weights(second, arrays, "first.")
    assert all(array.flags.c_contiguous for array in arrays.values())
    assert torch.equal(first.eval()(pixels), second(pixels))


def test_a_huge_network_is_refused():
    with pytest.raises(LimitError, match="hidden"):
        dense(100, [4096] * 8, 1, activation="relu", generator=seeded(0))


def test_flipping_mirrors_about_half_and_changes_nothing_else():
    pixels = torch.rand(200, 1, 6, 9, generator=seeded(0))
    changed = augment_pictures(pixels, ["flip"], seeded(1))
    is_same, is_mirrored = ((changed - own).abs().amax(dim=(1, 2, 3)) < 1e-5 for own in (pixels, pixels.flip(3)))
    assert (is_same ^ is_mirrored).all()
    assert 80 < is_mirrored.sum() < 120


@pytest.mark.parametrize("kind", [*USUAL, "noise"])
def test_each_augmentation_changes_pictures_as_its_seed_decides(kind):
    pixels = torch.rand(8, 3, 12, 12, generator=seeded(0))
    first, again = (augment_pictures(pixels, [kind], seeded(1)) for _ in range(2))
    assert torch.equal(first, again)
    assert (first - pixels).abs().mean() > 0.01


def test_resampling_by_products_equals_torchs_own():
    pixels, grid = torch.rand(2, 3, 5, 7, generator=seeded(0)), 1.5 * torch.randn(2, 5, 7, 2, generator=seeded(1))
    torch.testing.assert_close(resample_by_products(pixels, grid), resample(pixels, grid))
