"""The realism and privacy of synthetic rows. Each figure stands beside the one that real rows get."""

from typing import Any

import numpy as np
import pandas as pd

from latentia.checks.synthetic_privacy import copied_rows, nearest_distances
from latentia.checks.synthetic_realism import detection_auc, marginal_distance, pair_distances, trained_score
from latentia.checks.synthetic_values import Values, comparable
from latentia.errors import InputError
from latentia.features.column import Column
from latentia.features.selection import require_rows
from latentia.runtime import Runtime
from latentia.tables.columns import require_column

LEAST_ROWS = 10
MOST_ROWS = 20_000
MOST_DETECTION_ROWS = 5_000
MOST_DISTANCE_ROWS = 2_000
MOST_PAIR_COLUMNS = 50
WORST_PAIRS = 10
DEFAULT_TARGETS = 3
MOST_TARGET_LEVELS = 10

Report = dict[str, Any]


def synthetic_report(
    *,
    training: pd.DataFrame,
    held_out: pd.DataFrame,
    synthetic: pd.DataFrame,
    seed: int,
    runtime: Runtime,
    target: str | None = None,
) -> Report:
    """Realism sets synthetic rows against held-out rows, and `real` is what as many training rows get.

    Privacy sets synthetic rows against training rows, and `real` is what held-out rows get.
    """
    names = list(synthetic.columns)
    held_out = held_out_columns(held_out, names)
    require_rows(training, LEAST_ROWS, "an assessment's training table")
    columns = [Column.learn(training, name) for name in names]
    all_training, all_held_out, all_synthetic = comparable(columns, [training, held_out, synthetic])
    targets = _targets(columns, all_training, target and require_column(synthetic, target, "it is the target"))

    rng = np.random.default_rng(seed)
    tree_seed = int(rng.integers(2**31))
    size = min(len(training), len(synthetic), MOST_ROWS)
    tables = {"synthetic": all_synthetic.sample(size, rng), "real": all_training.sample(size, rng)}
    reference = all_held_out.sample(MOST_ROWS, rng)

    runtime.report(stage="marginals and pairs")
    realism: Report = {"marginals": _marginals(tables, reference), "pairs": _pairs(tables, reference, rng)}
    runtime.report(stage="real or synthetic")
    each = slice(min(size, len(reference), MOST_DETECTION_ROWS))
    realism["real_or_synthetic_auc"] = {
        key: detection_auc(table.take(each), reference.take(each), tree_seed) for key, table in tables.items()
    }
    realism["train_on_synthetic"] = []
    for column in targets:
        runtime.report(stage=f"learning {reference.names[column]}")
        about = {"target": reference.names[column], "metric": "auc" if reference.has_levels[column] else "r2"}
        scores = {key: trained_score(table, reference, column, tree_seed) for key, table in tables.items()}
        realism["train_on_synthetic"].append(about | scores)
    runtime.report(stage="privacy")
    privacy = _privacy({"synthetic": all_synthetic, "real": all_held_out}, all_training, rng, runtime)
    return {
        "kind": "synthetic",
        "rows": {"training": len(training), "held_out": len(held_out), "synthetic": len(synthetic)},
        "realism": realism,
        "privacy": privacy,
        "warnings": _warnings(privacy),
    }


def held_out_columns(held_out: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """The held-out table under the model's own names, or the reason that it cannot serve."""
    require_rows(held_out, LEAST_ROWS, "an assessment's held-out table")
    found = [require_column(held_out, name, "the model was fitted to it") for name in names]
    return held_out[found].set_axis(names, axis="columns")


def _targets(columns: list[Column], training: Values, target: str | None) -> list[int]:
    """Outcomes tend to come last in a table."""
    usable = [column for column in columns if column.kind not in ("constant", "picture") and len(column.levels) != 1]
    if target is not None:
        if target not in [column.name for column in usable] or len(training.names) < 2:
            raise InputError(f"Column {target} cannot be the target. Name numbers or levels that others can predict.")
        return [training.names.index(target)]
    names = [column.name for column in usable if len(column.levels) <= MOST_TARGET_LEVELS]
    return [training.names.index(name) for name in names[-DEFAULT_TARGETS:] if len(training.names) > 1]


def _marginals(tables: dict[str, Values], held_out: Values) -> Report:
    columns: list[Report] = [
        {
            "column": name,
            "metric": "total_variation" if held_out.has_levels[column] else "kolmogorov_smirnov",
            **{key: marginal_distance(table, held_out, column) for key, table in tables.items()},
            "empty_share": {
                key: float(np.isnan(table.cells[:, column]).mean())
                for key, table in (tables | {"held_out": held_out}).items()
            },
        }
        for column, name in enumerate(held_out.names)
    ]
    return {"mean_distance": {key: _mean([column[key] for column in columns]) for key in tables}, "columns": columns}


def _pairs(tables: dict[str, Values], held_out: Values, rng: np.random.Generator) -> Report:
    chosen = sorted(rng.permutation(len(held_out.names))[:MOST_PAIR_COLUMNS].tolist())
    distances = {key: pair_distances(table, held_out, chosen) for key, table in tables.items()}
    worst = sorted(distances["real"], key=lambda pair: distances["real"][pair] - distances["synthetic"][pair])
    return {
        "count": len(worst),
        "mean_distance": {key: _mean(list(own.values())) for key, own in distances.items()},
        "worst": [
            {"columns": [held_out.names[column] for column in pair]} | {key: distances[key][pair] for key in tables}
            for pair in worst[:WORST_PAIRS]
        ],
    }


def _privacy(tables: dict[str, Values], training: Values, rng: np.random.Generator, runtime: Runtime) -> Report:
    copies = {key: copied_rows(table, training) for key, table in tables.items()}
    distances = {
        key: nearest_distances(table.sample(MOST_DISTANCE_ROWS, rng), training, runtime)
        for key, table in tables.items()
    }
    return {
        "copied_rows": copies,
        "copied_share": {key: copies[key] / len(table) for key, table in tables.items()},
        "nearest_record_distance": {
            name: {key: float(np.quantile(own, share)) for key, own in distances.items()}
            for name, share in (("fifth_percentile", 0.05), ("median", 0.5))
        },
    }


def _warnings(privacy: Report) -> list[str]:
    copied, median = privacy["copied_share"], privacy["nearest_record_distance"]["median"]
    if copied["real"] > 0.9:
        return [
            f"{copied['real']:.0%} of the held-out rows are also training rows. Unless rows repeat by nature in this "
            "table, assess with rows that the fit never saw."
        ]
    if copied["synthetic"] > 2 * copied["real"] + 0.01 or median["synthetic"] < median["real"] / 2:
        return ["Synthetic rows lie much closer to the training rows than new real rows do, and may disclose them."]
    return []


def _mean(values: list[Any]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None
