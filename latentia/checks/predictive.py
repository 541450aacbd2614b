"""A supervised model's held-out scores, beside those of three baselines that read the same features."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from latentia.arrays import Floats
from latentia.checks.predictive_metrics import calibration, class_metrics, numeric_metrics
from latentia.errors import DataError
from latentia.features.column import Column
from latentia.runtime import Runtime
from latentia.tables.columns import numbers, require_column

INTERVAL = 0.9
NEIGHBOURS = 10
MOST_BASELINE_ROWS = 50_000

Report = dict[str, Any]


@dataclass(frozen=True)
class Baselines:
    training: NDArray[Any]
    held_out: NDArray[Any]
    seed: int
    runtime: Runtime

    def predictions(self, target: str, labels: Floats, rows: NDArray[np.bool_], levels: int) -> Iterator[Any]:
        """Each baseline's name and its predictions for the held-out `rows`: probabilities, if there are `levels`."""
        rng = np.random.default_rng(self.seed)
        used = rng.permutation(np.flatnonzero(~np.isnan(labels)))[:MOST_BASELINE_ROWS]
        if len(np.unique(labels[used])) < 2:
            return
        state, leaf = int(rng.integers(2**31)), int(np.clip(len(used) // 20, 1, 20))
        neighbours, tree, boosted = (
            (KNeighborsClassifier, DecisionTreeClassifier, HistGradientBoostingClassifier)
            if levels
            else (KNeighborsRegressor, DecisionTreeRegressor, HistGradientBoostingRegressor)
        )
        estimators = {
            "nearest_neighbours": neighbours(min(NEIGHBOURS, len(used))),
            "tree": tree(min_samples_leaf=leaf, random_state=state),
            # Early stopping would split by class, which fails on a class of one row.
            "boosted_trees": boosted(min_samples_leaf=leaf, early_stopping=False, random_state=state),
        }
        for name, estimator in estimators.items():
            self.runtime.report(stage=f"{name.replace('_', ' ')} for {target}")
            estimator.fit(self.training[used], labels[used])
            if not levels:
                yield name, estimator.predict(self.held_out[rows])
                continue
            probabilities = np.zeros((rows.sum(), levels))
            probabilities[:, estimator.classes_.astype(np.intp)] = estimator.predict_proba(self.held_out[rows])
            yield name, probabilities


def predictive_report(
    *,
    targets: Mapping[str, str],
    predicted: pd.DataFrame,
    held_out: pd.DataFrame,
    training_labels: pd.DataFrame,
    training_features: NDArray[Any],
    held_out_features: NDArray[Any],
    seed: int,
    runtime: Runtime,
) -> Report:
    """`predicted` is the model's table for `held_out`, row for row, with limits at `INTERVAL`."""
    found = [require_column(held_out, name, "predictions are compared with it") for name in targets]
    truth = held_out[found].set_axis(list(targets), axis="columns")
    labelled = [name for name in targets if truth[name].notna().any()]
    if not labelled:
        raise DataError(f"No held-out row has a label in {', '.join(targets)}. Give rows whose answers are known.")
    is_class = {name: targets[name] in ("bernoulli", "categorical") for name in labelled}
    numeric_truth = {name: numbers(truth, name) for name in labelled if not is_class[name]}

    baselines = Baselines(training_features, held_out_features, seed, runtime)
    reports: dict[str, Report] = {}
    for name in labelled:
        runtime.report(stage=f"scoring {name}")
        if is_class[name]:
            own = _class_report(name, predicted, truth, training_labels, baselines)
        else:
            labels = numbers(training_labels, name)
            own = _numeric_report(name, predicted, numeric_truth[name], labels, targets[name] == "lognormal", baselines)
        reports[name] = {"distribution": targets[name]} | own
    return {
        "kind": "predictive",
        "rows": {"training": len(training_labels), "held_out": len(held_out)},
        "targets": reports,
        "warnings": [f"No held-out row has a label for {name}." for name in targets if name not in labelled]
        + [text for name, report in reports.items() if is_class[name] for text in _never_chosen(name, report)],
    }


def _never_chosen(name: str, report: Report) -> list[str]:
    levels, counts = report["confusion"]["levels"], np.array(report["confusion"]["true_by_predicted"])
    chosen = np.flatnonzero(counts.sum(axis=0))
    if len(chosen) > 1 or counts[chosen].sum() == counts.sum():
        return []
    return [
        f"The likeliest level of {name} is {levels[chosen[0]]} in every row, so accuracy says nothing. "
        "Judge by `auc` and `log_loss`, and set your own threshold on the probabilities."
    ]


def _numeric_report(
    name: str, predicted: pd.DataFrame, truth: Floats, labels: Floats, on_log_scale: bool, baselines: Baselines
) -> Report:
    rows = ~np.isnan(truth)
    truth = truth[rows]
    centre, lower, upper = (predicted[name + suffix].to_numpy(float)[rows] for suffix in ("", "_lower", "_upper"))
    others = baselines.predictions(name, np.log(labels) if on_log_scale else labels, rows, levels=0)
    return {
        "rows": len(truth),
        "metrics": numeric_metrics(truth, centre),
        "baselines": {key: numeric_metrics(truth, np.exp(own) if on_log_scale else own) for key, own in others},
        "calibration": calibration(centre, truth),
        "interval": {
            "level": INTERVAL,
            "coverage": float(np.mean((lower <= truth) & (truth <= upper))),
            "below": float(np.mean(truth < lower)),
            "above": float(np.mean(truth > upper)),
            "mean_width": float(np.mean(upper - lower)),
        },
    }


def _class_report(
    name: str, predicted: pd.DataFrame, held_out: pd.DataFrame, training: pd.DataFrame, baselines: Baselines
) -> Report:
    prefix = f"{name}_prob_"
    stated = [column.removeprefix(prefix) for column in predicted.columns if column.startswith(prefix)]
    learned = Column.learn(training, name, "category")
    codes, rows = learned.values(held_out, []), held_out[name].notna().to_numpy()
    # A level that training never saw stays in, as one that the model always gets wrong.
    is_new = rows & np.isnan(codes)
    new = Column.learn(held_out[is_new], name, "category")
    levels = list(dict.fromkeys([*learned.labels, *stated, *new.labels]))
    codes[is_new] = np.array([*map(levels.index, new.labels)])[new.values(held_out[is_new]).astype(np.intp)]
    truth = codes[rows].astype(np.intp)
    probabilities = predicted.reindex(columns=[prefix + level for level in levels], fill_value=0).to_numpy(float)[rows]
    if len(learned.labels) == 2 and len(stated) == 1:
        probabilities[:, 1 - levels.index(stated[0])] = 1 - probabilities.sum(axis=1)
    chosen = probabilities.argmax(axis=1)
    if len(levels) == 2:
        calibrated = {"of": prefix + levels[1]} | calibration(probabilities[:, 1], truth == 1)
    else:
        calibrated = {"of": "the likeliest level"} | calibration(probabilities.max(axis=1), truth == chosen)
    others = baselines.predictions(name, learned.values(training), rows, len(levels))
    confusion = np.bincount(truth * len(levels) + chosen, minlength=len(levels) ** 2).reshape(len(levels), -1)
    return {
        "rows": len(truth),
        "metrics": class_metrics(truth, probabilities),
        "baselines": {key: class_metrics(truth, own) for key, own in others},
        "calibration": calibrated,
        "confusion": {"levels": levels, "true_by_predicted": confusion.tolist()},
    }
