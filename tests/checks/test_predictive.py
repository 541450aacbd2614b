import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from scipy.stats import norm
from sklearn import metrics

from latentia.checks.predictive import predictive_report
from latentia.errors import DataError
from latentia.runtime import Runtime

TARGETS = {"level": "lognormal", "ill": "bernoulli", "kind": "categorical"}
KINDS = ["a", "b", "c"]


def cases(rows, seed):
    """Features, labels, and the predictions of the true law."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 3))
    risk, shares, reach = expit(2 * x[:, 1]), softmax(2 * x, axis=1), 0.3 * norm.ppf(0.95)
    labels = {
        "level": np.exp(x[:, 0] + 0.3 * rng.normal(size=rows)),
        "ill": np.where(rng.random(rows) < 0.2, np.nan, rng.random(rows) < risk),
        "kind": np.array(KINDS)[(2 * x + rng.gumbel(size=x.shape)).argmax(axis=1)],
    }
    predicted = {
        "level": np.exp(x[:, 0]),
        "level_lower": np.exp(x[:, 0] - reach),
        "level_upper": np.exp(x[:, 0] + reach),
        "ill_prob_1": risk,
    } | {f"kind_prob_{kind}": shares[:, position] for position, kind in enumerate(KINDS)}
    return x, pd.DataFrame(labels), pd.DataFrame(predicted)


X, LABELS, PREDICTED = cases(3_000, 1)


def report(targets, held_out=LABELS):
    features, labels, _ = cases(400, 0)
    made = predictive_report(
        targets=targets,
        predicted=PREDICTED,
        held_out=held_out,
        training_labels=labels,
        training_features=features,
        held_out_features=X,
        seed=2**62,
        runtime=Runtime(),
    )
    return json.loads(json.dumps(made, allow_nan=False))


@pytest.fixture(scope="module")
def targets():
    return report(TARGETS)["targets"]


def test_metrics_match_scikit_learn(targets):
    truth, centre = LABELS["level"], PREDICTED["level"]
    assert targets["level"]["metrics"] == pytest.approx(
        {
            "rmse": metrics.root_mean_squared_error(truth, centre),
            "mae": metrics.mean_absolute_error(truth, centre),
            "r2": metrics.r2_score(truth, centre),
        }
    )
    truth, risk = LABELS["ill"].dropna(), PREDICTED["ill_prob_1"][LABELS["ill"].notna()]
    assert targets["ill"]["metrics"] == pytest.approx(
        {
            "auc": metrics.roc_auc_score(truth, risk),
            "accuracy": metrics.accuracy_score(truth, risk > 0.5),
            "balanced_accuracy": metrics.balanced_accuracy_score(truth, risk > 0.5),
            "log_loss": metrics.log_loss(truth, risk),
            "brier": metrics.brier_score_loss(truth, risk),
        }
    )
    shares = PREDICTED.filter(like="kind_prob").to_numpy()
    auc = metrics.roc_auc_score(LABELS["kind"], shares, multi_class="ovr")
    assert targets["kind"]["metrics"]["auc"] == pytest.approx(auc)
    confusion = metrics.confusion_matrix(LABELS["kind"], np.array(KINDS)[shares.argmax(axis=1)])
    assert targets["kind"]["confusion"] == {"levels": KINDS, "true_by_predicted": confusion.tolist()}


def test_the_true_law_is_calibrated_and_beats_baselines_that_do_learn(targets):
    assert targets["level"]["interval"]["coverage"] == pytest.approx(0.9, abs=0.02)
    for name, metric, chance in (("level", "r2", 0.5), ("ill", "auc", 0.7), ("kind", "auc", 0.7)):
        scores = [own[metric] for own in targets[name]["baselines"].values()]
        assert len(scores) == 3
        assert chance < min(scores) <= max(scores) < targets[name]["metrics"][metric]
    assert max(targets[name]["calibration"]["error"] for name in ("ill", "kind")) < 0.03


def test_an_unseen_level_counts_against_the_model():
    confusion = report({"ill": "bernoulli"}, LABELS.assign(ill=2))["targets"]["ill"]["confusion"]
    assert confusion["levels"] == ["0", "1", "2"]
    assert np.trace(confusion["true_by_predicted"]) == 0


def test_held_out_rows_need_labels():
    with pytest.raises(DataError, match="No held-out row has a label"):
        report({"ill": "bernoulli"}, LABELS.assign(ill=np.nan))
