import math

import numpy as np
import pytest

from latentia.errors import InputError, LimitError
from latentia.families.specs.network import NetworkSpec
from latentia.inference.search import Plan, Search, Trial

RATE = {"low": 1e-5, "high": 1, "log": True}
USUAL = {"learning_rate": RATE, "hidden": [[8], [16, 16]]}


def plan(spec=None, seed=0, **search):
    return Plan.of(Search(**search), NetworkSpec(**spec or {}), USUAL, seed)


def run(planned, loss=lambda settings: 0.0):
    done = []
    while untried := planned.next_round(done):
        done += [Trial(settings, loss(settings)) for settings in untried]
    return done


def tried(planned):
    return [trial.settings for trial in run(planned)]


def test_a_grid_is_every_combination_with_three_points_to_a_range():
    space = {"hidden": [[4], [8], [4]], "learning_rate": {"low": 0.01, "high": 1, "log": True}}
    points = [(s["hidden"], s["learning_rate"]) for s in tried(plan(method="grid", space=space))]
    assert points == [(hidden, pytest.approx(rate)) for hidden in ([4], [8]) for rate in (0.01, 0.1, 1)]
    assert len(tried(plan(method="grid", space=space, trials=4))) == 4


@pytest.mark.parametrize("method", ["grid", "random", "bayesian"])
def test_the_spec_is_tried_first_and_keeps_what_it_sets(method):
    first, *rest = tried(plan({"hidden": [3]}, method=method, trials=4))
    assert (first, [list(settings) for settings in rest]) == ({}, [["learning_rate"]] * 3)


@pytest.mark.parametrize("method", ["random", "bayesian"])
@pytest.mark.parametrize("space", [{"patience": [1, 2, 3, 4, 5, 6]}, {"patience": {"low": 1, "high": 6}}])
@pytest.mark.parametrize("trials", [5, 9])
def test_no_setting_is_tried_twice(method, space, trials):
    values = [settings["patience"] for settings in tried(plan(method=method, space=space, trials=trials))]
    assert len(values) == len(set(values)) == min(trials, 6)
    assert all(type(value) is int for value in values)


def test_the_field_decides_whether_a_range_is_of_whole_numbers():
    assert all(0 < s["l2"] < 1 for s in tried(plan(method="random", trials=5, space={"l2": {"low": 0, "high": 1}})))


@pytest.mark.parametrize("method", ["random", "bayesian"])
def test_the_seed_decides_the_trials(method):
    assert tried(plan(method=method, trials=9)) == tried(plan(method=method, trials=9))
    assert tried(plan(method=method, trials=9)) != tried(plan(seed=1, method=method, trials=9))


def test_a_bayesian_search_closes_in_on_the_optimum_and_shuns_failures():
    def loss(settings):
        return None if settings["learning_rate"] > 0.1 else abs(math.log10(settings["learning_rate"]) + 3)

    def late_losses(method):
        plans = (plan(seed=seed, method=method, trials=24, space={"learning_rate": RATE}) for seed in range(4))
        return [3 if trial.loss is None else trial.loss for each in plans for trial in run(each, loss)[12:]]

    assert np.mean(late_losses("bayesian")) < 0.6 * np.mean(late_losses("random"))


@pytest.mark.parametrize(
    ("space", "named"),
    [
        ({"hiden": [[4]]}, "Choose among hidden"),
        ({"dropout": [0.1, 2]}, "'dropout': 2"),
        ({"hidden": {"low": 1, "high": 5}}, "valid list"),
        ({"patience": {"low": 1.5, "high": 5}}, "integer"),
    ],
)
def test_a_space_that_the_model_cannot_take_is_refused(space, named):
    with pytest.raises(InputError, match=named):
        plan(space=space)


def test_a_grid_past_the_limit_is_refused():
    with pytest.raises(LimitError, match="900 points"):
        plan(method="grid", space={name: list(range(1, 31)) for name in ("epochs", "patience")})
