import numpy as np
import pytest
import torch
from sklearn.linear_model import Lasso, Ridge

from latentia.errors import CancelledError, FitError
from latentia.families.specs.network import NetworkSpec
from latentia.inference.training import Objective, Schedule, train
from latentia.networks.devices import seeded
from latentia.networks.layers import dense
from latentia.runtime import Runtime

ROWS = 60
X = torch.randn(ROWS, 3, generator=seeded(0))
Y = 3 + X @ torch.tensor([1.0, -0.5, 0.0]) + torch.randn(ROWS, generator=seeded(1))
EXACT = Schedule(epochs=600, batch_size=ROWS, learning_rate=0.05, anneal=True)


def regression(hidden=()):
    network = dense(3, hidden, 1, activation="relu", generator=seeded(0))
    return Objective(network, lambda batch: ((network(X[batch])[:, 0] - Y[batch]) ** 2).mean() / 2)


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
@pytest.mark.parametrize(
    ("penalty", "peer"),
    [
        ({"l2": 0.1}, Ridge(alpha=0.2 * ROWS)),
        ({"l1": 0.2}, Lasso(alpha=0.2)),
        ({"weight_prior": {"distribution": "normal", "sd": 0.25}}, Ridge(alpha=16)),
        ({"weight_prior": {"distribution": "laplace", "scale": 0.1}}, Lasso(alpha=10 / ROWS)),
    ],
)
def test_penalties_and_priors_give_ridge_and_lasso(optimizer, penalty, peer):
    objective = regression()
    schedule = EXACT.overridden_by(NetworkSpec(optimizer=optimizer, **penalty), ROWS)
    train([objective], ROWS, schedule, seeded(0), Runtime())
    peer.fit(X.numpy(), Y.numpy())
    layer = objective.network[-1]
    np.testing.assert_allclose(layer.weight.detach()[0], peer.coef_, atol=2e-3)
    assert layer.bias.item() == pytest.approx(peer.intercept_, abs=2e-3)


@pytest.mark.parametrize("averaging", [0, 20])
def test_early_stopping_keeps_the_weights_of_the_best_epoch_and_reports_each(averaging):
    objective, reports, biases, losses = regression(), [], [], iter([5, 3, 4, 2, 2.5, 2.6, 2.7, 0])

    def validate():
        biases.append(objective.network[-1].bias.item())
        return next(losses)

    schedule = Schedule(50, 8, 0.01, patience=3, averaging=averaging)
    history = train([objective], ROWS, schedule, seeded(0), Runtime(on_progress=reports.append), validate=validate)
    assert (history.best_epoch, history.validation_loss, history.stopped_early) == (4, 2, True)
    assert objective.network[-1].bias.item() == biases[3] != biases[-1]
    assert [report["validation_loss"] for report in reports] == [5, 3, 4, 2, 2.5, 2.6, 2.7]
    assert [point["loss"] for point in history.summary()["learning_curve"]] == [report["loss"] for report in reports]


def test_each_objective_moves_only_its_own_network():
    leader, follower = (dense(1, [], 1, activation="relu", generator=seeded(seed)) for seed in (0, 1))
    one = torch.ones(1, 1)
    objectives = [
        Objective(leader, lambda batch: ((leader(one) - 2) ** 2).sum(), "leader"),
        Objective(follower, lambda batch: 100 * ((follower(one) - leader(one) - 1) ** 2).sum(), "follower"),
    ]
    train(objectives, ROWS, EXACT, seeded(0), Runtime())
    assert (leader(one).item(), follower(one).item()) == pytest.approx((2, 3), abs=1e-3)


def test_an_epoch_visits_each_unit_once():
    network, seen = regression().network, []

    def loss(batch):
        seen.append(batch)
        return network(X[batch]).square().mean()

    train([Objective(network, loss)], 33, Schedule(1, 16, 0.01), seeded(0), Runtime())
    assert sorted(torch.cat(seen).tolist()) == list(range(33))
    assert [len(batch) for batch in seen] == [11, 11, 11]


def test_divergence_names_the_learning_rate():
    with pytest.raises(FitError, match=r"diverged in epoch \d+.*`learning_rate` from 10"):
        train([regression([16])], ROWS, Schedule(20, 8, 10, optimizer="sgd"), seeded(0), Runtime())


def test_a_cancelled_fit_stops():
    runtime = Runtime(on_progress=lambda progress: runtime.cancel())
    with pytest.raises(CancelledError):
        train([regression()], ROWS, EXACT, seeded(0), runtime)
