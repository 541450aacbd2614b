import numpy as np
import pytest
from scipy import stats

from latentia.families.synthesis.copula import Copula
from latentia.runtime import Runtime

COVARIANCE = np.array([[1, 0.8, -0.3], [0.8, 1, 0], [-0.3, 0, 1]])


def learn(rows):
    return Copula.learn(rows, np.ones(rows.shape[1], bool), np.random.default_rng(0), Runtime())


def test_hidden_features_follow_the_conditional_normal():
    copula, rng = Copula(np.array([1.0, 2, 3]), COVARIANCE), np.random.default_rng(0)
    draws, log_volume = copula.filled(
        np.array([[np.nan, 3, np.nan]]), np.array([[True, False, True]]), rng.standard_normal((50_000, 1, 3))
    )
    covariance = np.array([[1 - 0.64, -0.3], [-0.3, 1]])
    assert draws[:, 0].mean(0) == pytest.approx([1.8, 3, 3], abs=0.02)
    assert np.cov(draws[:, 0, [0, 2]].T) == pytest.approx(covariance, abs=0.02)
    assert log_volume[0] == pytest.approx(np.linalg.slogdet(covariance)[1] / 2)


def test_empty_cells_do_not_weaken_correlations():
    rng = np.random.default_rng(0)
    rows = rng.multivariate_normal(np.zeros(3), COVARIANCE, 5000)
    assert learn(np.where(rng.random(rows.shape) < 0.25, np.nan, rows)).covariance == pytest.approx(
        COVARIANCE, abs=0.06
    )


def test_more_columns_than_rows_still_predict_new_rows():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(550, 1)) + rng.normal(size=(550, 80))
    copula = learn(rows[:50])
    truth = stats.multivariate_normal(cov=1 + np.eye(80)).logpdf(rows[50:]).mean()
    assert stats.multivariate_normal(copula.mean, copula.covariance).logpdf(rows[50:]).mean() > truth - 4
