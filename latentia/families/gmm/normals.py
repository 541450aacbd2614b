"""Several normal distributions at once, on rows that may have empty cells."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from latentia.families.gaussian.density import LOG_TWO_PI
from latentia.families.gaussian.layout import Rows

CELLS_AT_ONCE = 250_000


@dataclass(frozen=True)
class Block:
    """Rows that lack equally many numbers, so that their small systems stack, whichever numbers they are."""

    positions: Tensor
    numbers: Tensor  # [row, column], 0 where empty
    is_filled: Tensor  # [row, column], 1 or 0
    codes: Tensor
    patterns: Tensor  # [pattern, gap]: the empty columns
    pattern_of: Tensor  # [row]

    @property
    def gaps(self) -> Tensor:
        return self.patterns[self.pattern_of]


def blocks_of(rows: Rows, components: int, is_full: bool) -> Iterator[Block]:
    all_numbers = rows.numbers.numpy()
    is_empty = np.isnan(all_numbers)
    gap_counts, width = is_empty.sum(axis=1), is_empty.shape[1]
    for gap_count in np.bincount(gap_counts).nonzero()[0].tolist():
        positions = np.flatnonzero(gap_counts == gap_count)
        gaps = is_empty[positions].nonzero()[1].reshape(len(positions), gap_count)
        if gap_count:
            order = np.lexsort(gaps.T)
            positions, gaps = positions[order], gaps[order]
        step = max(1, CELLS_AT_ONCE // (components * max(1, width, gap_count**2 * is_full)))
        for start in range(0, len(positions), step):
            own, chosen = gaps[start : start + step], positions[start : start + step]
            is_new, is_filled = np.concatenate([[True], (own[1:] != own[:-1]).any(axis=1)]), ~is_empty[chosen]
            cells = (
                np.where(is_filled, all_numbers[chosen], 0),
                is_filled.astype(np.float64),
                rows.codes.numpy()[chosen],
            )
            yield Block(*map(torch.from_numpy, (chosen, *cells, own[is_new], is_new.cumsum() - 1)))


@dataclass(frozen=True)
class Conditional:
    log_density: Tensor  # [component, row], of the filled cells
    completed: Tensor  # [component, row, column], with each empty cell at its conditional mean
    gap_covariances: Tensor | None = None  # [component, pattern, gap, gap], if gaps are correlated with other cells


@dataclass(frozen=True)
class Normals:
    means: Tensor  # [component, column]
    covariances: Tensor  # [component, column, column], or [component, column] if diagonal

    @property
    def is_full(self) -> bool:
        return self.covariances.ndim == 3

    @property
    def width(self) -> int:
        return self.means.shape[1]

    @property
    def parameters_each(self) -> int:
        return self.width * (self.width + 3) // 2 if self.is_full else 2 * self.width

    @property
    def variances(self) -> Tensor:
        return self.covariances.diagonal(dim1=1, dim2=2) if self.is_full else self.covariances

    @cached_property
    def roots(self) -> Tensor:
        return torch.linalg.cholesky(self.covariances) if self.is_full else self.covariances.sqrt()

    @cached_property
    def whiteners(self) -> Tensor:
        return torch.linalg.solve_triangular(self.roots, torch.eye(self.width, dtype=torch.float64), upper=False).mT

    @cached_property
    def precisions(self) -> Tensor:
        return self.whiteners @ self.whiteners.mT if self.is_full else 1 / self.covariances

    @cached_property
    def log_peaks(self) -> Tensor:
        """The log density at each mean."""
        return -self.width * LOG_TWO_PI / 2 - (
            self.roots.diagonal(dim1=1, dim2=2) if self.is_full else self.roots
        ).log().sum(1)

    def given(self, block: Block) -> Conditional:
        """p(filled cells) is p(completed row) / p(gaps at their mean, given the rest), so only gaps need solving."""
        offsets = (block.numbers - self.means[:, None]).mul_(block.is_filled)
        if not self.is_full:
            distances = (offsets.square() @ self.precisions[..., None])[..., 0]
            constants = (self.covariances.log() + LOG_TWO_PI) @ block.is_filled.T
            return Conditional(-(distances + constants) / 2, offsets.add_(self.means[:, None]))
        log_peaks, gap_covariances = self.log_peaks[:, None], None
        if gap_count := block.patterns.shape[1]:
            roots = torch.linalg.cholesky(self.precisions[:, block.patterns[:, :, None], block.patterns[:, None, :]])
            inverses = torch.linalg.solve_triangular(roots, torch.eye(gap_count, dtype=torch.float64), upper=False)
            gap_covariances = inverses.mT @ inverses
            gaps = block.gaps.expand(len(offsets), -1, -1)
            pulls = (offsets @ self.precisions).gather(2, gaps)
            offsets.scatter_(2, gaps, -(gap_covariances[:, block.pattern_of] * pulls[:, :, None]).sum(3))
            gap_peaks = roots.diagonal(dim1=2, dim2=3).log().sum(2) - gap_count * LOG_TWO_PI / 2
            log_peaks = log_peaks - gap_peaks[:, block.pattern_of]
        distances = (offsets @ self.whiteners).square_().sum(2)
        return Conditional(log_peaks - distances / 2, offsets.add_(self.means[:, None]), gap_covariances)

    def cell_variances(self, block: Block, given: Conditional) -> Tensor:
        """[component, row, column], given the filled cells."""
        variances = self.variances[:, None] * (1 - block.is_filled)
        if given.gap_covariances is not None:
            own = given.gap_covariances.diagonal(dim1=2, dim2=3)[:, block.pattern_of]
            variances.scatter_(2, block.gaps.expand(len(own), -1, -1), own)
        return variances

    def draw(self, components: Tensor, rng: np.random.Generator) -> Tensor:
        numbers, chosen = rng.standard_normal((len(components), self.width)), components.numpy()
        roots, means = self.roots.numpy(), self.means.numpy()
        for index in np.bincount(chosen).nonzero()[0]:
            own = chosen == index
            numbers[own] = means[index] + (
                numbers[own] @ roots[index].T if self.is_full else numbers[own] * roots[index]
            )
        return torch.from_numpy(numbers)
