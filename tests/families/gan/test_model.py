import numpy as np
import pytest
from scipy import stats

from latentia.errors import InputError
from tests.families.synthesis.support import COVARIANCE, MEAN, fit, normal_table, numbered, run


@pytest.fixture(scope="module")
def normal():
    return fit("gan", normal_table(3000, 0), epochs=40, hidden=[32, 32])


def test_samples_have_the_known_law(normal):
    made = run(normal, "simulate", n=20_000)
    distances = ((made - MEAN) @ np.linalg.inv(COVARIANCE) * (made - MEAN).to_numpy()).sum(axis=1)
    assert stats.kstest(distances, stats.chi2(3).cdf).statistic < 0.03
    assert abs(normal.summary["validation_loss"]) < 0.03


def test_decoding_an_embedding_gives_the_row_back(normal):
    rows = normal_table(5, 1)
    for (_, row), (_, latents) in zip(rows.iterrows(), run(normal, "encode", rows).iterrows(), strict=True):
        made = run(normal, "simulate", n=2, latents=latents[normal.latent_names].to_dict())
        assert np.abs((made - row) / np.sqrt(COVARIANCE.diagonal())).max(axis=None) < 0.1


def test_the_critic_teaches_what_the_copula_cannot():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 1500)
    data = numbered({"x": x, "y": x**2 + rng.normal(0, 0.05, 1500)})
    trained, untrained = (fit("gan", data, epochs=epochs, hidden=[64, 64]) for epochs in (100, 1))
    made = run(trained, "simulate", n=2000)
    assert (made["y"] - made["x"] ** 2).abs().median() < 0.07
    assert trained.summary["validation_loss"] < untrained.summary["validation_loss"]


def test_it_has_no_likelihood_and_no_encoder(normal):
    assert normal.verbs == ["simulate", "encode", "assess"]
    with pytest.raises(InputError, match="no encoder"):
        run(normal, "encode", normal_table(2, 1), method="amortized")
