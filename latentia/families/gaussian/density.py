"""What the verbs need of a fitted density. Numbers are standardised."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import log, pi
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from latentia.families.gaussian.layout import Layout, Rows

LOG_TWO_PI = log(2 * pi)
# BIC has dips, so the search ends only when this many sizes in a row are no better.
PATIENCE = 3


@dataclass(frozen=True)
class Filling:
    """Each cell's distribution given the filled cells of its row. Only the entries of empty cells have a meaning."""

    weights: Tensor  # [component, row]
    means: Tensor  # [component, row, numeric column]
    variances: Tensor  # [component, row, numeric column]
    levels: list[Tensor]  # for each category, [row, level]


class Density(Protocol):
    @property
    def cells_a_row(self) -> int:
        """About how many numbers the work on one row holds, which sets how many rows go at once."""

    @property
    def parameter_count(self) -> int: ...

    def log_density(self, rows: Rows) -> Tensor: ...

    def embed(self, rows: Rows) -> dict[str, Tensor]: ...

    def fill(self, rows: Rows) -> Filling: ...

    def draw(self, count: int, latents: dict[str, float], rng: np.random.Generator) -> Rows: ...

    def tensors(self) -> dict[str, Tensor]: ...

    def describe(self, layout: Layout) -> dict[str, Any]:
        """The size and the parameters, for the summary."""


@dataclass(frozen=True)
class Fit:
    """`log_likelihood` is of the standardised rows."""

    density: Any
    log_likelihood: float
    iterations: int = 0
    converged: bool = True

    def bic(self, rows: int) -> float:
        return self.density.parameter_count * log(rows) - 2 * self.log_likelihood


def search_sizes(sizes: Iterable[int], fit_size: Callable[[int], Fit], rows: int) -> tuple[Fit, dict[int, float]]:
    """The fit with the lowest BIC, and the BIC of each size that was tried."""
    bics: dict[int, float] = {}
    for size in sizes:
        fit = fit_size(size)
        bics[size] = fit.bic(rows)
        best_size = min(bics, key=bics.__getitem__)
        if best_size == size:
            best = fit
        elif size - best_size >= PATIENCE:
            break
    return best, bics


def draw_codes(probabilities: Tensor, rng: np.random.Generator) -> Tensor:
    """One level for each row of [row, level]."""
    below = probabilities.numpy().cumsum(axis=1)[:, :-1] < rng.random((len(probabilities), 1))
    return torch.from_numpy(below.sum(axis=1))
