import numpy as np
import pandas as pd
import pytest
from scipy import stats

from latentia.families.synthesis.margins import Margin
from latentia.features.column import Column

RNG = np.random.default_rng(0)
SAMPLES = {
    "count": RNG.poisson(3, 3000),
    "rounded": RNG.lognormal(0, 0.5, 3000).round(2),
    "two modes": RNG.normal(RNG.choice([-4, 4], 3000), 0.5),
    "pile at zero": RNG.lognormal(2, 0.3, 3000) * (RNG.random(3000) < 0.6),
    "doses": RNG.choice([0, 50, 200], 3000),
    "three digits": np.array([float(f"{value:.3g}") for value in RNG.lognormal(0.3, 1, 3000)]),
    "tiny": 10 ** RNG.uniform(-6, 0, 3000),
}


def margin_of(values):
    frame = pd.DataFrame({"x": values})
    return Margin.learn(Column.learn(frame, "x"), np.asarray(values, float))


@pytest.mark.parametrize("name", SAMPLES)
def test_normal_scores_become_the_columns_distribution(name):
    drawn = margin_of(SAMPLES[name]).values(np.random.default_rng(1).standard_normal(20_000))
    assert stats.ks_2samp(drawn, SAMPLES[name]).statistic < 0.025
    assert SAMPLES[name].min() <= drawn.min() <= drawn.max() <= SAMPLES[name].max()


@pytest.mark.parametrize("name", ["count", "rounded", "doses", "three digits"])
def test_a_score_lies_in_the_cell_of_its_value(name):
    margin, scores = margin_of(SAMPLES[name]), np.random.default_rng(1).uniform(-3, 3, 2000)
    cells = margin.cells(margin.values(scores))
    assert ((cells.lower - 1e-6 <= scores) & (scores <= cells.lower + cells.width + 1e-6)).all()


def test_gaps_and_piles_are_kept():
    scores = np.random.default_rng(1).standard_normal(20_000)
    assert (np.abs(margin_of(SAMPLES["two modes"]).values(scores)) < 2).mean() < 0.005
    drawn = margin_of(SAMPLES["pile at zero"]).values(scores)
    assert (drawn == 0).mean() == pytest.approx(0.4, abs=0.02)
    assert ((drawn > 0) & (drawn < 2)).mean() < 0.001


def test_a_small_table_of_measurements_is_not_copied():
    values = np.random.default_rng(2).normal(size=60)
    drawn = margin_of(values).values(np.random.default_rng(1).standard_normal(1000))
    assert np.isin(drawn, values).sum() == 0


def test_an_end_that_one_row_has_is_hidden_and_a_shared_one_is_kept():
    ages = np.append(np.random.default_rng(2).integers(18, 80, 300), [18, 18, 104])
    drawn = margin_of(ages).values(np.random.default_rng(1).standard_normal(20_000))
    assert drawn.min() == 18
    assert 78 <= drawn.max() <= 80
