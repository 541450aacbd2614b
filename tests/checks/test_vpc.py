import numpy as np
import pandas as pd
import pytest

from latentia.checks.vpc import visual_predictive_check
from latentia.errors import InputError

LEVELS = [0.1, 0.5, 0.9]


def check(x, observed, simulated, **options):
    options = {"strata": pd.DataFrame(), "quantiles": LEVELS, "bins": None} | options
    blocks = iter(np.array_split(np.asarray(simulated, dtype=float), 3))
    return visual_predictive_check(x=np.asarray(x), observed=np.asarray(observed, float), simulated=blocks, **options)


@pytest.mark.parametrize("is_corrected", [False, True])
def test_agrees_with_a_naive_version(is_corrected):
    rng = np.random.default_rng(0)
    x, arm, typical = rng.choice([1.0, 2, 8], 200), rng.choice(["a", "b"], 200), rng.lognormal(size=200)
    observed, simulated = rng.lognormal(0.3, size=200), rng.lognormal(size=(50, 200))
    table = check(x, observed, simulated, strata=pd.DataFrame({"arm": arm}), typical=typical if is_corrected else None)
    assert len(table) == 18
    for row in table.to_dict("records"):
        chosen = (x == row["x"]) & (arm == row["arm"])
        factor = np.median(typical[chosen]) / typical[chosen] if is_corrected else 1
        seen = np.quantile(observed[chosen] * factor, row["quantile"])
        limits = np.quantile(np.quantile(simulated[:, chosen] * factor, row["quantile"], axis=1), [0.025, 0.5, 0.975])
        assert [row[name] for name in ("observed", "lower", "median", "upper")] == pytest.approx([seen, *limits])
        assert row["outside"] == (not limits[0] <= seen <= limits[2])
        assert row["count"] == chosen.sum()


def test_the_true_model_is_outside_one_time_in_twenty():
    draws = np.random.default_rng(1).normal(size=(401, 6000))
    table = check(np.arange(6000) % 300, draws[0], draws[1:], bins=list(np.arange(301.0)))
    assert 0.03 < table["outside"].mean() < 0.08


def test_edges_hold_their_left_end_and_the_last_holds_both():
    table = check([0, 1, 2, 3, 9, 10], range(6), np.ones((3, 6)), bins=[1.0, 3, 5, 7, 9], quantiles=[0.5])
    assert table[["x", "x_from", "x_to", "count"]].to_numpy().tolist() == [[1.5, 1, 3, 2], [3, 3, 5, 1], [9, 7, 9, 1]]


def test_text_levels_missing_strata_and_missing_observations():
    strata = pd.DataFrame({"dose": [5, 5, np.nan, 5]})
    table = check(["m", "f", "f", "f"], [1, 2, 3, np.nan], np.ones((3, 4)), strata=strata, quantiles=[0.5])
    assert table[["x", "observed", "count"]].to_numpy().tolist() == [["f", 2, 1], ["m", 1, 1], ["f", 3, 1]]
    assert table["dose"].isna().tolist() == [False, False, True]


def test_rounding_noise_does_not_split_a_time():
    assert check([0.3, 24.3 - 24] * 5, np.ones(10), np.ones((3, 10)))["count"].tolist() == [10] * 3


def test_samples_predicted_to_be_zero_are_not_corrected():
    table = check(
        [0] * 5, [7, 7, 7, 2, 6], np.ones((3, 5)), typical=np.array([0, 0, 1e-20, 1, 3]), quantiles=[0.25, 0.5]
    )
    assert table["observed"].tolist() == [4, 7]


def test_censored_quantiles_are_null_and_the_share_is_given():
    observed = [-np.inf, 0.5, 3, 4, 5]
    table = check([0] * 5, observed, np.tile([0.5, 2, 3, 4, 5], (3, 1)), limit=np.ones(5))
    np.testing.assert_allclose(table["observed"], [np.nan, 3, 4.6])
    assert not table["outside"].any()
    assert table.filter(like="below_").iloc[0].tolist() == [0.4, 0.2, 0.2, 0.2]


def test_a_quantile_under_another_samples_limit_is_unknown():
    table = check([0] * 5, [-np.inf, 2, 3, 4, 5], np.ones((3, 5)), limit=np.array([3.5, 1, 1, 1, 1]))
    np.testing.assert_allclose(table["observed"], [np.nan, np.nan, 4.6])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"x": [1, np.nan]}, "no value for 1"),
        ({"bins": [5.0, 6.0]}, "No observation"),
        ({"x": ["a", "b"], "bins": 2}, "text"),
        ({"typical": np.array([1.0, -1])}, "0 or more"),
        ({"simulated": np.full((3, 2), np.nan)}, "not numbers"),
        ({"strata": pd.DataFrame({"count": [1, 2]})}, "Rename"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(InputError, match=words):
        check(**{"x": [1, 2], "observed": [1, 2], "simulated": np.ones((3, 2))} | options)
