"""First guesses at which rows belong together."""

from math import log

import numpy as np
import torch
from torch import Tensor

from latentia.families.gaussian.layout import Rows

LLOYD_STEPS = 10
MOST_LEVELS = 10


def points_of(rows: Rows, whiten: bool) -> Tensor:
    """Rows as points for k-means. Whitening finds long, parallel clusters, which plain distances cut across."""
    numbers = rows.numbers.nan_to_num()
    if whiten and numbers.shape[1] > 1:
        variances, axes = torch.linalg.eigh(numbers.T @ numbers / len(numbers))
        numbers = numbers @ (axes / variances.clamp(min=1e-6).sqrt())
    flags = [
        codes[:, None] == (codes + 1).bincount().argsort(descending=True)[:MOST_LEVELS] - 1 for codes in rows.codes.T
    ]
    return torch.cat([numbers, *flags], 1).float().contiguous()


def k_means(points: Tensor, count: int, rng: np.random.Generator) -> Tensor:
    """Each point's group, after a few of Lloyd's steps from greedy k-means++."""
    centres = _spread_centres(points, count, rng)
    groups = torch.full((len(points),), -1)
    for _ in range(LLOYD_STEPS):
        before, groups = groups, torch.addmm(centres.square().sum(1), points, centres.T, alpha=-2).min(1).indices
        if groups.equal(before):
            break
        members = points.new_zeros(len(points), count).scatter_(1, groups[:, None], 1)
        sizes = members.sum(0)[:, None]
        centres = torch.where(sizes > 0, members.T @ points / sizes, centres)
    return groups


def _spread_centres(points: Tensor, count: int, rng: np.random.Generator) -> Tensor:
    norms = points.square().sum(1)

    def distances_to(chosen: Tensor) -> Tensor:
        return torch.addmm(norms + norms[chosen, None], points[chosen], points.T, alpha=-2).clamp_(min=0)

    chosen = [int(rng.integers(len(points)))]
    nearest = distances_to(torch.tensor(chosen))[0]
    while len(chosen) < count:
        mass = nearest.double().cumsum(0)
        draws = torch.from_numpy(rng.random(2 + int(log(count)))) * mass[-1]
        candidates = torch.searchsorted(mass, draws).clamp_(max=len(points) - 1)
        trials = distances_to(candidates).minimum(nearest)
        best = trials.sum(1).argmin()
        chosen.append(int(candidates[best]))
        nearest = trials[best]
    return points[chosen]
