"""The charts of a supervised model, best first."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from latentia.checks import prediction_charts
from latentia.checks.charts import Spec
from latentia.errors import DataError
from latentia.families.base import Result
from latentia.families.generative_charts import placed
from latentia.families.supervised.targets import TargetCoding
from latentia.families.views import Scene, View, learning_curve, with_cautions
from latentia.tables.columns import find_column

MOST_TARGETS = 12
Answers = list[tuple[TargetCoding, Any, pd.DataFrame]]


def charts_of(targets: list[TargetCoding], summary: dict[str, Any]) -> dict[str, View]:
    views = {}
    if not all(target.is_numeric for target in targets):
        views["roc"] = View("ROC curves", _of_classes(prediction_charts.roc))
        views["calibration"] = View("Calibration", _of_classes(prediction_charts.calibration))
    if any(target.is_numeric for target in targets):
        views["predicted_vs_observed"] = View("Predicted against observed", _predicted_vs_observed)
    return views | {"latent_space": View("Last hidden layer", _latent_space)} | learning_curve(summary["members"])


def _of_classes(draw: Callable[[prediction_charts.Classes], tuple[pd.DataFrame, Spec]]) -> Callable[[Scene], Result]:
    def make(scene: Scene) -> Result:
        answers, facts, cautions = _answers(scene, is_numeric=False)
        classes = {target.name: (codes, own.set_axis(target.column.labels, axis=1)) for target, codes, own in answers}
        table, chart = draw(classes)
        return with_cautions(Result(table, facts, chart), cautions)

    return make


def _predicted_vs_observed(scene: Scene) -> Result:
    answers, facts, cautions = _answers(scene, is_numeric=True)
    table = pd.concat(
        own.set_axis(["predicted", "lower", "upper"], axis=1).assign(observed=values, target=target.name)
        for target, values, own in answers
    ).reset_index(names="row")[["target", "row", "observed", "predicted", "lower", "upper"]]
    chart = prediction_charts.predicted_vs_observed(table, facts["interval"])
    return with_cautions(Result(table, facts, chart), cautions)


def _latent_space(scene: Scene) -> Result:
    targets = [own for target in scene.model.targets if (own := find_column(scene.rows, target.name))]
    return with_cautions(placed(scene.run("encode"), scene.rows, targets), _flattery(scene))


def _answers(scene: Scene, *, is_numeric: bool) -> tuple[Answers, dict[str, Any], list[str]]:
    """Each target with its known values and their predictions; the facts; and cautions."""
    labels = scene.model.labelled(scene.rows)
    predicted, answers = scene.run("predict"), []
    # A target that is itself called `row` comes back as `row_input`.
    table = predicted.table.drop(columns="row")
    table = table.rename(columns={"row_input": "row"}) if "row" in labels else table
    for target in scene.model.targets:
        if target.is_numeric == is_numeric:
            ends = ["", "_lower", "_upper"] if is_numeric else [f"_prob_{label}" for label in target.column.labels]
            values, own = target.column.values(labels), table[[target.name + end for end in ends]]
            if (is_known := np.isfinite(values) & own.notna().all(axis=1).to_numpy()).any():
                answers.append((target, values[is_known], own.set_axis(labels.index)[is_known]))
    if not answers:
        raise DataError("No row has both a known answer and inputs that can be read. Add the known answers.")
    cut = [f"Only the first {MOST_TARGETS} of {len(answers)} targets are shown."] * (len(answers) > MOST_TARGETS)
    return answers[:MOST_TARGETS], predicted.facts, _flattery(scene) + cut


def _flattery(scene: Scene) -> list[str]:
    """Rows are compared by their cells, so that a part of the training file is known when it is uploaded again."""
    remedy = "Judge it on a dataset that it has not seen."
    if scene.training is None:
        return [f"The model was fitted elsewhere. If these are its training rows, the chart flatters it. {remedy}"]
    pairs = {name: own for name in scene.training if (own := find_column(scene.rows, str(name)))}
    seen = int(_hashes(scene.rows[list(pairs.values())]).isin(_hashes(scene.training[list(pairs)])).sum())
    if seen == len(scene.rows):
        return [f"These are the model's own training rows, which flatter it. {remedy}"]
    return [f"{seen:,} of these {len(scene.rows):,} rows are training rows, which flatter the model."] * (seen > 0)


def _hashes(rows: pd.DataFrame) -> pd.Series:
    # A column of whole numbers is read as floats where it has a gap.
    return pd.util.hash_pandas_object(rows.astype(dict.fromkeys(rows.select_dtypes("number"), float)), index=False)
