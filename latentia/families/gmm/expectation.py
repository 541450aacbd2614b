"""The E step: one pass over the rows gives the likelihood, and each component's expected sums."""

from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
import torch
from torch import Tensor

from latentia.families.gaussian.layout import Rows
from latentia.families.gmm.mixture import Mixture
from latentia.families.gmm.normals import Block, Normals, blocks_of
from latentia.runtime import Runtime
from latentia.threads import in_threads

TERMS_AT_ONCE = 500_000
SHARD_ROWS = 25_000
# Below this, products of shares become subnormal, which processors handle slowly.
LEAST_LOG_SHARE = -200.0


@dataclass
class Sums:
    log_likelihood: float
    rows: Tensor  # [component]
    distinct_rows: Tensor  # [component], with each row counted by its novelty
    first: Tensor  # [component, column]
    second: Tensor  # shaped like the covariances
    levels: list[Tensor]  # for each category, [component, level + 1]; the last is for empty cells

    @classmethod
    def zero(cls, mixture: Mixture) -> "Sums":
        shapes = (mixture.weights, mixture.weights, mixture.normals.means, mixture.normals.covariances)
        rows, distinct_rows, first, second = (like.new_zeros(like.shape) for like in shapes)
        levels = [shares.new_zeros(len(shares), shares.shape[1] + 1) for shares in mixture.levels]
        return cls(0.0, rows, distinct_rows, first, second, levels)

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(
            self.log_likelihood + other.log_likelihood,
            self.rows + other.rows,
            self.distinct_rows + other.distinct_rows,
            self.first + other.first,
            self.second + other.second,
            [ours + theirs for ours, theirs in zip(self.levels, other.levels, strict=True)],
        )

    def share_out(self, log_joint: Tensor, codes: Tensor, novelty: Tensor) -> Tensor:
        """Counts a block of rows in, and returns each component's share of each."""
        top = log_joint.amax(0)
        shares = log_joint.sub_(top).clamp_(min=LEAST_LOG_SHARE).exp_()
        totals = shares.sum(0)
        shares /= totals
        self.log_likelihood += float((totals.log_() + top).sum())
        self.rows += shares.sum(1)
        self.distinct_rows += shares @ novelty
        for at, counts in enumerate(self.levels):
            counts.index_add_(1, codes[:, at] % counts.shape[1], shares)
        return shares


class Quadratics:
    """Complete rows as the terms of a quadratic: 1, x and the products of x.

    Every log density is then one matrix product with the terms, and every sum is another. That takes about half the
    arithmetic of whitening the rows for each component, and none of its passes over [component, row, column].
    """

    def __init__(self, rows: Rows, novelty: Tensor, is_full: bool) -> None:
        self.size = size = rows.numbers.shape[1] + 1
        self.is_full = is_full
        # A vector times each of its first `shifts` rotations has every product of two entries.
        self.shifts = size // 2 + 1 if is_full else 2
        self.left = torch.arange(size).repeat(self.shifts)
        self.right = (self.left + torch.arange(self.shifts).repeat_interleave(size)) % size
        if not is_full:
            self.right[size:] = size - 1
        pairs = torch.minimum(self.left, self.right) * size + torch.maximum(self.left, self.right)
        _, pair_of, repeats = pairs.unique(return_inverse=True, return_counts=True)
        self.multiples = torch.where(self.left == self.right, 1.0, 2.0).double() / repeats[pair_of]
        step = min(4_096, max(64, TERMS_AT_ONCE // len(self.left)))
        self.blocks = []
        for start in range(0, len(rows), step):
            own = rows[start : start + step]
            vectors = torch.cat([own.numbers.T, novelty.new_ones(1, len(own)), own.numbers.T[: is_full * size // 2]])
            self.blocks.append((vectors.contiguous(), own.codes, novelty[start : start + step]))

    def add_to(self, sums: Sums, mixture: Mixture, runtime: Runtime) -> None:
        coefficients = self._coefficients(mixture.normals)
        totals = torch.zeros_like(coefficients)
        room = totals.new_empty(len(self.left) * self.blocks[0][0].shape[1])
        for vectors, codes, novelty in self.blocks:
            runtime.raise_if_cancelled()
            count = vectors.shape[1]
            terms = room[: len(self.left) * count].view(self.shifts, self.size, count)
            if self.is_full:
                torch.mul(vectors.as_strided(terms.shape, (count, count, 1)), vectors[: self.size], out=terms)
            else:
                torch.mul(vectors, vectors, out=terms[0])
                terms[1] = vectors
            terms = terms.flatten(end_dim=1)
            totals.addmm_(
                sums.share_out(torch.addmm(mixture.log_prior(codes), coefficients, terms), codes, novelty), terms.T
            )
        if self.is_full:
            moments = totals.new_empty(len(totals), self.size, self.size)
            moments[:, self.left, self.right] = moments[:, self.right, self.left] = totals
            sums.first += moments[:, -1, :-1]
            sums.second += moments[:, :-1, :-1]
        else:
            sums.first += totals[:, self.size : -1]
            sums.second += totals[:, : self.size - 1]

    def _coefficients(self, normals: Normals) -> Tensor:
        means, precisions = normals.means, normals.precisions
        slopes = (precisions @ means[..., None])[..., 0] if self.is_full else precisions * means
        at_zero = (normals.log_peaks - (slopes * means).sum(1) / 2)[:, None]
        if not self.is_full:
            return torch.cat([-precisions / 2, at_zero / 2, slopes, at_zero / 2], 1)
        form = torch.nn.functional.pad(-precisions / 2, (0, 1, 0, 1))
        form[:, -1] = form[:, :, -1] = torch.cat([slopes / 2, at_zero], 1)
        return form[:, self.left, self.right] * self.multiples


class Shard:
    """`novelty` is 1 for each row, and less for one that has empty cells or many copies."""

    def __init__(self, rows: Rows, novelty: Tensor, components: int, is_full: bool, runtime: Runtime) -> None:
        self.runtime = runtime
        # Writing out the products pays only if there are enough components to use them.
        is_quick = torch.from_numpy(~np.isnan(rows.numbers.numpy()).any(axis=1)) & (
            not is_full or rows.numbers.shape[1] <= 16 * components
        )
        quick = slice(None) if is_quick.all() else is_quick
        self.quadratics = Quadratics(rows[quick], novelty[quick], is_full) if is_quick.any() else None
        others = novelty[~is_quick]
        self.blocks = [(block, others[block.positions]) for block in blocks_of(rows[~is_quick], components, is_full)]

    def __call__(self, mixture: Mixture) -> Sums:
        sums = Sums.zero(mixture)
        if self.quadratics:
            self.quadratics.add_to(sums, mixture, self.runtime)
        for block, novelty in self.blocks:
            self.runtime.raise_if_cancelled()
            _add_block(sums, mixture, block, novelty)
        return sums


class Expectation:
    """Threads take whole shards, whose sums are added in order, so the number of threads changes no digit."""

    def __init__(self, rows: Rows, novelty: Tensor, components: int, is_full: bool, runtime: Runtime) -> None:
        self.rows, self.runtime = len(rows), runtime
        parts = [slice(start, start + SHARD_ROWS) for start in range(0, len(rows), SHARD_ROWS)]
        self.shards = in_threads(
            lambda part: Shard(rows[part], novelty[part], components, is_full, runtime), parts, runtime
        )

    def __call__(self, mixture: Mixture) -> Sums:
        return reduce(add, in_threads(lambda shard: shard(mixture), self.shards, self.runtime))


def _add_block(sums: Sums, mixture: Mixture, block: Block, novelty: Tensor) -> None:
    normals = mixture.normals
    given = normals.given(block)
    shares = sums.share_out(given.log_density + mixture.log_prior(block.codes), block.codes, novelty)
    weighted = given.completed * shares[..., None]
    sums.first += weighted.sum(1)
    if not normals.is_full:
        sums.second += (weighted * given.completed).sum(1) + shares @ (1 - block.is_filled) * normals.covariances
        return
    sums.second.baddbmm_(weighted.mT, given.completed)
    if given.gap_covariances is not None:
        by_pattern = shares.new_zeros(len(shares), len(block.patterns)).index_add_(1, block.pattern_of, shares)
        cells = block.patterns[:, :, None] * normals.width + block.patterns[:, None, :]
        spread = given.gap_covariances * by_pattern[..., None, None]
        sums.second.view(len(shares), -1).index_add_(1, cells.flatten(), spread.flatten(1))
