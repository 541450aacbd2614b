"""A mixture's parameters and exact density. Within a component, numbers are normal and categories are independent."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from latentia.families.gaussian.density import Filling, draw_codes
from latentia.families.gaussian.layout import Layout, Rows
from latentia.families.gmm.normals import Block, Conditional, Normals, blocks_of

MOST_REPORTED_COLUMNS = 50


@dataclass(frozen=True)
class Mixture:
    weights: Tensor  # [component]
    normals: Normals
    levels: list[Tensor]  # for each category, [component, level]

    @property
    def parameter_count(self) -> int:
        each = 1 + self.normals.parameters_each + sum(shares.shape[1] - 1 for shares in self.levels)
        return len(self.weights) * each - 1

    @property
    def cells_a_row(self) -> int:
        return len(self.weights) * (self.normals.width + 1) + sum(shares.shape[1] for shares in self.levels)

    @property
    def probability_names(self) -> list[str]:
        return [f"cluster_prob_{number}" for number in range(1, len(self.weights) + 1)]

    @cached_property
    def _log_weights(self) -> Tensor:
        return self.weights.log()[:, None]

    @cached_property
    def _log_levels(self) -> list[Tensor]:
        # The code of an empty cell, -1, picks the added zero.
        return [torch.nn.functional.pad(shares.log(), (0, 1)) for shares in self.levels]

    def log_prior(self, codes: Tensor) -> Tensor:
        """log p(component, levels), as [component, row], or [component, 1] if there are no categories."""
        total = self._log_weights
        for at, log_shares in enumerate(self._log_levels):
            total = total + log_shares[:, codes[:, at]]
        return total

    def log_joint(self, rows: Rows) -> Tensor:
        joint = self.weights.new_empty(len(self.weights), len(rows))
        for block, given in self._conditionals(rows):
            joint[:, block.positions] = given.log_density
        return joint + self.log_prior(rows.codes)

    def log_density(self, rows: Rows) -> Tensor:
        return self.log_joint(rows).logsumexp(0)

    def embed(self, rows: Rows) -> dict[str, Tensor]:
        shares = self.log_joint(rows).softmax(0)
        return {"cluster": shares.argmax(0) + 1} | dict(zip(self.probability_names, shares, strict=True))

    def fill(self, rows: Rows) -> Filling:
        means = self.weights.new_empty(len(self.weights), *rows.numbers.shape)
        variances, joint = torch.empty_like(means), means.new_empty(means.shape[:2])
        for block, given in self._conditionals(rows):
            joint[:, block.positions] = given.log_density
            means[:, block.positions] = given.completed
            variances[:, block.positions] = self.normals.cell_variances(block, given)
        shares = (joint + self.log_prior(rows.codes)).softmax(0)
        return Filling(shares, means, variances, [shares.T @ levels for levels in self.levels])

    def draw(self, count: int, latents: dict[str, float], rng: np.random.Generator) -> Rows:
        if latents:
            clusters = torch.full((count,), int(latents["cluster"]) - 1)
        else:
            clusters = draw_codes(self.weights.expand(count, -1), rng)
        codes = torch.empty(count, len(self.levels), dtype=torch.int64)
        for position, shares in enumerate(self.levels):
            codes[:, position] = draw_codes(shares[clusters], rng)
        return Rows(self.normals.draw(clusters, rng), codes)

    def largest_first(self) -> "Mixture":
        order = self.weights.argsort(descending=True, stable=True)
        normals = Normals(self.normals.means[order], self.normals.covariances[order])
        return Mixture(self.weights[order], normals, [shares[order] for shares in self.levels])

    def tensors(self) -> dict[str, Tensor]:
        own = {"weights": self.weights, "means": self.normals.means, "covariances": self.normals.covariances}
        return own | {f"levels.{position}": shares for position, shares in enumerate(self.levels)}

    def describe(self, layout: Layout) -> dict[str, Any]:
        normals, clusters = self.normals, []
        for index, weight in enumerate(self.weights.tolist()):
            cluster = {
                "cluster": index + 1,
                "weight": weight,
                "mean": layout.point(normals.means[index]),
                "sd": layout.by_name(normals.variances[index].sqrt().numpy() * layout.scale),
                "levels": {
                    column.name: dict(zip(column.labels, shares[index].tolist(), strict=True))
                    for column, shares in zip(layout.categories, self.levels, strict=True)
                },
            }
            if normals.is_full and normals.width <= MOST_REPORTED_COLUMNS:
                covariance = normals.covariances[index].numpy() * np.outer(layout.scale, layout.scale)
                cluster["covariance"] = covariance.tolist()
            clusters.append(cluster)
        return {"components": len(clusters), "clusters": clusters}

    def _conditionals(self, rows: Rows) -> Iterator[tuple[Block, Conditional]]:
        for block in blocks_of(rows, len(self.weights), self.normals.is_full):
            yield block, self.normals.given(block)
