"""Where the training table had empty cells, so that new rows have them too.

A small tree sorts rows by the columns that are never empty. A new row takes the whole pattern of a training row in its
leaf, so cells that are empty together stay so, and a cause of death stays empty for the living.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from latentia.arrays import Floats

MOST_ROWS = 20_000
MOST_LEAVES = 32
LEAST_LEAF_ROWS = 10
MOST_TREE_COLUMNS = 100


@dataclass(frozen=True)
class Gaps:
    patterns: NDArray[np.bool_]  # [training row, column], in order of leaf
    starts: NDArray[np.int64]  # where each node's patterns start, and where the last end
    columns: NDArray[np.int64]  # what each node splits on
    thresholds: Floats
    children: NDArray[np.int64]  # [node, 2], negative at a leaf

    @classmethod
    def learn(cls, cells: Floats, rng: np.random.Generator) -> Self:
        is_empty = np.isnan(cells)
        has_gaps = is_empty.any(axis=0)
        rows = rng.permutation(len(cells))[: MOST_ROWS if has_gaps.any() else 1]
        patterns, known = is_empty[rows], np.flatnonzero(~has_gaps)[:MOST_TREE_COLUMNS]
        if not has_gaps.any() or not len(known):
            return cls(patterns, np.array([0, len(rows)]), np.zeros(1, np.int64), np.zeros(1), np.full((1, 2), -1))
        from sklearn.tree import DecisionTreeRegressor  # slow to load

        inputs, targets = cells[np.ix_(rows, known)], patterns[:, np.flatnonzero(has_gaps)[:MOST_TREE_COLUMNS]]
        # A split must explain more than the best of many would by chance.
        chance = 20 * targets.var(axis=0).mean() / len(rows) / np.sqrt(targets.shape[1])
        fitted = DecisionTreeRegressor(
            max_leaf_nodes=MOST_LEAVES, min_samples_leaf=LEAST_LEAF_ROWS, min_impurity_decrease=chance, random_state=0
        ).fit(inputs, targets)
        tree, leaves = fitted.tree_, fitted.apply(inputs)
        return cls(
            patterns[np.argsort(leaves, kind="stable")],
            np.append(0, np.bincount(leaves, minlength=tree.node_count).cumsum()),
            known[tree.feature.clip(0)],
            tree.threshold.copy(),
            np.column_stack([tree.children_left, tree.children_right]),
        )

    def arrays(self) -> dict[str, NDArray[Any]]:
        return dict(vars(self))

    def draw(self, cells: Floats, rng: np.random.Generator) -> NDArray[np.bool_]:
        """Which of these cells to empty."""
        nodes = np.zeros(len(cells), np.int64)
        while len(moving := np.flatnonzero(self.children[nodes, 0] >= 0)):
            at = nodes[moving]
            nodes[moving] = self.children[at, (cells[moving, self.columns[at]] > self.thresholds[at]).astype(np.intp)]
        return self.patterns[rng.integers(self.starts[nodes], self.starts[nodes + 1])]
