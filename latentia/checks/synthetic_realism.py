"""How far a table lies from held-out real rows."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.stats import ks_2samp
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_score

from latentia.arrays import Floats
from latentia.checks.predictive_metrics import mean_auc
from latentia.checks.synthetic_values import Values

FOLDS = 5
PAIR_BINS = 5
PAIR_LEVELS = 10
MOST_TREE_LEVELS = 250


def marginal_distance(table: Values, held_out: Values, column: int) -> float | None:
    """Over the filled cells: total variation between levels, or Kolmogorov-Smirnov between numbers."""
    ours, theirs = (cells[~np.isnan(cells)] for cells in (table.cells[:, column], held_out.cells[:, column]))
    if not len(ours) or not len(theirs):
        return None
    if table.has_levels[column]:
        return _total_variation(ours.astype(np.intp), theirs.astype(np.intp))
    return float(ks_2samp(ours, theirs, method="asymp").statistic)


def pair_distances(table: Values, held_out: Values, columns: list[int]) -> dict[tuple[int, int], float]:
    """Total variation between two-way tables of quintiles or levels. An empty cell is a bin of its own."""
    ours, theirs = ({column: _binned(own, held_out, column) for column in columns} for own in (table, held_out))
    size = PAIR_LEVELS + 2
    return {
        (a, b): _total_variation(ours[a] * size + ours[b], theirs[a] * size + theirs[b])
        for a, b in combinations(columns, 2)
    }


def detection_auc(table: Values, held_out: Values, seed: int) -> float:
    """How well boosted trees tell the two apart, by cross-validation. 0.5 is not at all."""
    features = np.vstack([_tree_features(table), _tree_features(held_out)])
    is_held_out = np.repeat([0, 1], [len(table), len(held_out)])
    features, is_category = _binnable(features, len(features)), _is_category(table)
    # Leaves of the usual 20 rows would let no tree split a small table, and any table would then pass for real.
    classifier = HistGradientBoostingClassifier(
        categorical_features=is_category, min_samples_leaf=_leaf_size(len(features)), random_state=seed
    )
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=seed)
    scores = cross_val_score(
        classifier,
        features,
        is_held_out,
        cv=folds,
        scoring=lambda fitted, x, y: roc_auc_score(y, fitted.decision_function(x)),
        error_score="raise",
    )
    return float(scores.mean())


def trained_score(table: Values, held_out: Values, target: int, seed: int) -> float | None:
    """The held-out AUC or R² of boosted trees that learn one column of the table from the others."""
    table, held_out = (own.take(np.flatnonzero(~np.isnan(own.cells[:, target]))) for own in (table, held_out))
    labels, truth = table.cells[:, target], held_out.cells[:, target]
    if len(np.unique(labels)) < 2 or len(np.unique(truth)) < 2:
        return None
    features = np.delete(np.vstack([_tree_features(table), _tree_features(held_out)]), target, axis=1)
    features, is_category = _binnable(features, len(table)), np.delete(_is_category(table), target)
    trees = HistGradientBoostingClassifier if table.has_levels[target] else HistGradientBoostingRegressor
    fitted = trees(
        categorical_features=is_category,
        max_iter=50,
        min_samples_leaf=_leaf_size(len(table)),
        l2_regularization=1.0,
        early_stopping=False,
        random_state=seed,
    ).fit(features[: len(table)], labels)
    if not table.has_levels[target]:
        return float(r2_score(truth, fitted.predict(features[len(table) :])))
    probabilities = np.zeros((len(truth), int(max(labels.max(), truth.max())) + 1))
    probabilities[:, fitted.classes_.astype(np.intp)] = fitted.predict_proba(features[len(table) :])
    return mean_auc(truth.astype(np.intp), probabilities)


def _total_variation(ours: NDArray[np.intp], theirs: NDArray[np.intp]) -> float:
    size = max(ours.max(), theirs.max()) + 1
    gaps = np.bincount(ours, minlength=size) / len(ours) - np.bincount(theirs, minlength=size) / len(theirs)
    return float(np.abs(gaps).sum() / 2)


def _binned(table: Values, held_out: Values, column: int) -> NDArray[np.intp]:
    cells, reference = table.cells[:, column], held_out.cells[:, column]
    if table.has_levels[column]:
        bins = np.minimum(cells, PAIR_LEVELS)
    else:
        filled = reference[~np.isnan(reference)]
        edges = np.quantile(filled, np.arange(1, PAIR_BINS) / PAIR_BINS) if len(filled) else filled
        bins = np.searchsorted(edges, cells)
    return np.where(np.isnan(cells), PAIR_LEVELS + 1, bins).astype(np.intp)


def _tree_features(table: Values) -> Floats:
    return np.hstack([np.where(table.has_levels, np.minimum(table.cells, MOST_TREE_LEVELS), table.cells), table.pixels])


def _is_category(table: Values) -> NDArray[np.bool_]:
    return np.append(table.has_levels, np.zeros(table.pixels.shape[1], bool))


def _binnable(features: Floats, learned: int) -> Floats:
    """Trees cannot bin a column that is empty in the rows they learn from, so its empty cells get a value."""
    is_sparse = (~np.isnan(features[:learned])).sum(axis=0) < 2 * FOLDS
    return np.where(is_sparse & np.isnan(features), MOST_TREE_LEVELS + 1, features)


def _leaf_size(rows: int) -> int:
    return int(np.clip(rows // 20, 2, 20))
