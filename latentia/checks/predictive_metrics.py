"""Scores of predictions against the truth. A score that the rows do not define is None."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from latentia.arrays import Floats

Codes = NDArray[np.intp]

CALIBRATION_BINS = 10
LEAST_PROBABILITY = 1e-6


def numeric_metrics(truth: Floats, predicted: Floats) -> dict[str, float | None]:
    squared = float(np.mean((predicted - truth) ** 2))
    return {
        "rmse": squared**0.5,
        "mae": float(np.abs(predicted - truth).mean()),
        "r2": 1 - squared / float(truth.var()) if np.ptp(truth) else None,
    }


def class_metrics(truth: Codes, probabilities: Floats) -> dict[str, float | None]:
    is_right = probabilities.argmax(axis=1) == truth
    of_truth = probabilities[np.arange(len(truth)), truth]
    squared = float(np.mean((probabilities**2).sum(axis=1) - 2 * of_truth + 1))
    return {
        "auc": mean_auc(truth, probabilities),
        "accuracy": float(is_right.mean()),
        "balanced_accuracy": float(np.mean([is_right[truth == level].mean() for level in np.unique(truth)])),
        "log_loss": float(-np.log(np.maximum(of_truth, LEAST_PROBABILITY)).mean()),
        "brier": squared / 2 if probabilities.shape[1] == 2 else squared,
    }


def mean_auc(truth: Codes, probabilities: Floats) -> float | None:
    """Each level that occurs against the rest, averaged."""
    levels = np.unique(truth)
    if len(levels) < 2:
        return None
    return float(np.mean([roc_auc_score(truth == level, probabilities[:, level]) for level in levels]))


def calibration(predicted: Floats, observed: NDArray[Any]) -> dict[str, Any]:
    """Means within tenths of the predictions, and the mean gap between them. Ties share a bin."""
    edges = np.quantile(predicted, np.arange(1, CALIBRATION_BINS) / CALIBRATION_BINS)
    _, bins, rows = np.unique(np.searchsorted(edges, predicted), return_inverse=True, return_counts=True)
    expected, found = np.bincount(bins, predicted) / rows, np.bincount(bins, observed) / rows
    return {
        "error": float(np.average(np.abs(expected - found), weights=rows)),
        "bins": [
            {"rows": int(count), "predicted": float(mean), "observed": float(seen)}
            for count, mean, seen in zip(rows, expected, found, strict=True)
        ],
    }
