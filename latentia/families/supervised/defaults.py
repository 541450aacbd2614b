"""The settings that hold where the user gives none, and the range in which a search looks for better."""

import math
from dataclasses import replace
from typing import Any

from latentia.families.specs.supervised import SupervisedSpec
from latentia.families.supervised.network import Architecture
from latentia.families.supervised.sources import Sources
from latentia.inference.training import Schedule

# With this many rows, one network varies too little from seed to seed for an ensemble to be worth its time.
MANY_ROWS = 10_000
# Below this, the fifth of the rows that each of five networks gives up would be missed.
FEW_ROWS = 2_000


def ensemble_size(sources: Sources, rows: int) -> int:
    if rows < FEW_ROWS and not sources.molecules and not sources.images:
        return 10
    return 5 if rows < (5 * MANY_ROWS if sources.molecules else MANY_ROWS) else 1


def architecture_for(spec: SupervisedSpec, sources: Sources, rows: int) -> Architecture:
    if sources.images and not spec.encoder:
        hidden, activation, dropout = [64], "relu", 0.0
    elif sources.molecules or sources.images:
        hidden, activation, dropout = [256, 256], "relu", 0.5
    else:
        hidden, activation, dropout = [64, 64] if rows < MANY_ROWS else [128, 128], "silu", 0.0
    return Architecture(
        hidden if spec.hidden is None else spec.hidden,
        spec.activation or activation,
        dropout if spec.dropout is None else spec.dropout,
    )


def schedule_for(spec: SupervisedSpec, sources: Sources, rows: int) -> Schedule:
    """Lengths are set in steps, so that a small table gets more epochs than a large one."""
    is_convolutional = bool(sources.images) and not spec.encoder
    is_wide = bool(sources.molecules or sources.images)
    usual_size = 32 if is_convolutional else min(max(rows // 16, 32), 128 if is_wide else 256)
    batch_size = spec.batch_size or usual_size
    batches = math.ceil(rows / batch_size)

    def epochs(steps: int, least: int) -> int:
        return max(math.ceil(steps / batches), least)

    if is_convolutional:
        schedule = Schedule(epochs(1_600, 20), batch_size, 3e-3, None, weight_decay=0.05, anneal=True, averaging=100)
    elif is_wide:
        schedule = Schedule(epochs(5_000, 50), batch_size, 2e-3, epochs(100, 3), 1e-3, weight_decay=0.5, averaging=100)
    else:
        schedule = Schedule(epochs(10_000, 100), batch_size, 1e-2, epochs(150, 3), 2e-3, averaging=100)
        # A little L1 helps a small table to ignore the columns that do not matter.
        schedule = replace(schedule, l1=min(0.25 / rows, 1e-3), weight_decay=min(300 / rows, 1.0))
    return schedule.overridden_by(spec, rows)


def search_space(spec: SupervisedSpec) -> dict[str, Any]:
    widths = [[128], [256, 256], [512, 256]] if spec.molecules else [[32], [64, 64], [128, 128], [128, 128, 128]]
    return {
        "hidden": widths,
        "activation": ["relu", "silu", "tanh", "selu"],
        "learning_rate": {"low": 3e-4, "high": 2e-2, "log": True},
        "dropout": {"low": 0.0, "high": 0.5},
        "l2": {"low": 1e-6, "high": 1e-2, "log": True},
    }
