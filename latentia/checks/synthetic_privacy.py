"""How close a table's rows come to the training rows."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import pairwise_distances_argmin

from latentia.arrays import Floats
from latentia.checks.synthetic_values import Values
from latentia.runtime import Runtime

MOST_LEVELS = 30
CELLS_AT_ONCE = 5_000_000


def copied_rows(table: Values, training: Values) -> int:
    """Rows that equal a training row in every column."""
    return int(np.isin(_hashes(table), _hashes(training)).sum())


def nearest_distances(table: Values, training: Values, runtime: Runtime) -> Floats:
    """Each row's Euclidean distance to the nearest training row.

    One standard deviation counts 1, as does another level, a cell that is empty in one row only, and the usual
    distance of a picture from the mean picture.
    """
    reference = pd.DataFrame(training.cells)
    centre, spread = reference.mean().fillna(0).to_numpy(), reference.std().replace(0, 1).fillna(1).to_numpy()
    level_counts = np.minimum(reference.max().fillna(0).to_numpy(), MOST_LEVELS) + 2
    pixel_spread = float(np.sqrt(pd.DataFrame(training.pixels).var().sum())) or 1.0

    def points(rows: Values) -> Floats:
        parts: list[NDArray[np.generic]] = [np.nan_to_num(rows.pixels) / pixel_spread]
        for column, cells in enumerate(rows.cells.T):
            if rows.has_levels[column]:
                codes = np.nan_to_num(np.minimum(cells, level_counts[column] - 1), nan=level_counts[column])
                parts.append((codes[:, None] == np.arange(level_counts[column] + 1)) / np.sqrt(2))
            else:
                parts += [np.nan_to_num((cells - centre[column]) / spread[column]), np.isnan(cells)]
        return np.column_stack(parts).astype(np.float64, copy=False)

    queries = points(table)
    nearest = np.full(len(queries), np.inf)
    step = max(1, CELLS_AT_ONCE // queries.shape[1])
    for start in range(0, len(training), step):
        runtime.raise_if_cancelled()
        candidates = points(training.take(slice(start, start + step)))
        closest = candidates[pairwise_distances_argmin(queries, candidates)]
        nearest = np.minimum(nearest, np.linalg.norm(queries - closest, axis=1))
    return nearest


def _hashes(table: Values) -> NDArray[np.integer]:
    # One pattern of bits for every NaN, and for both zeros.
    cells = np.nan_to_num(np.hstack([table.cells, table.pixels]), nan=np.inf) + 0.0
    return pd.util.hash_pandas_object(pd.DataFrame(cells), index=False).to_numpy()
