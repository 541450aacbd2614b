import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from latentia.checks.binning import bin_starts


def test_nominal_times_are_their_own_bins():
    times = np.arange(40.0)
    np.testing.assert_array_equal(bin_starts(np.repeat(times, 10), None), times)


def test_cuts_fall_between_clusters_at_every_scale():
    nominal = np.repeat([0.25, 0.5, 1, 2, 4, 8, 12, 24, 48], 30)
    x = nominal * np.random.default_rng(0).lognormal(0, 0.03, len(nominal))
    expected = [x[nominal == time].min() for time in np.unique(nominal)]
    np.testing.assert_array_equal(bin_starts(x, None), expected)
    np.testing.assert_array_equal(bin_starts(x, 9), expected)


def test_tied_actual_times_join_their_nominal_one():
    nominal = np.array([0.5, 1, 2, 4, 8, 12, 24])
    actual = np.outer(nominal, [0.98, 0.99, 1, 1.01, 1.02]).ravel()
    np.testing.assert_array_equal(bin_starts(np.repeat(actual, np.tile([8, 8, 40, 8, 8], 7)), None), 0.98 * nominal)


def test_a_smooth_covariate_gets_bins_of_similar_size():
    x = np.random.default_rng(0).uniform(size=2000)
    counts = np.bincount(np.searchsorted(bin_starts(x, 8), x, side="right"))[1:]
    assert counts.min() > 125
    assert counts.max() < 500


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.integers(-500, 500), min_size=1, max_size=80), st.none() | st.integers(1, 30))
def test_bins_start_at_distinct_values_and_cover_all(values, count):
    starts = bin_starts(np.array(values, dtype=float), count).tolist()
    assert starts == sorted(set(starts) & set(values))
    assert starts[0] == min(values)
    assert count is None or len(starts) == min(count, len(set(values)))
