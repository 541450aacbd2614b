import numpy as np
import pytest
from scipy import stats

from latentia.checks.npde import npde_summary


def summary_of(errors, replicates, rng):
    ranks = np.floor(stats.norm.cdf(errors) * (replicates + 1)).clip(max=replicates)
    return npde_summary(stats.norm.ppf((ranks + 0.5) / (replicates + 1)), replicates, rng)


@pytest.mark.parametrize(("count", "replicates"), [(200, 1000), (5000, 20)])
def test_p_values_are_uniform_under_the_true_model(count, replicates):
    rng = np.random.default_rng(1)
    summaries = [summary_of(rng.standard_normal(count), replicates, rng) for _ in range(60)]
    for name in ("p_mean", "p_variance", "p_shape"):
        assert stats.kstest([each[name] for each in summaries], "uniform").pvalue > 0.001


def test_skewed_errors_with_the_right_mean_and_variance_fail_by_their_shape():
    rng = np.random.default_rng(1)
    assert summary_of(stats.zscore(rng.gamma(6, size=200)), 1000, rng)["p_shape"] < 0.01
