"""First guesses at which rows belong together."""

from math import log

import numpy as np
import torch
from torch import Tensor

from latentia.families.gaussian.layout import Rows

LLOYD_STEPS = 25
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


def k_means(points: Tensor, count: int, rng: np.random.Generator, tries: int = 1) -> Tensor:
    """Each point's group, in the tightest of some tries from greedy k-means++."""
    found = [_lloyd(points, _spread_centres(points, count, rng)) for _ in range(tries)]
    return min(found, key=lambda own: own[1])[0]


def _lloyd(points: Tensor, centres: Tensor) -> tuple[Tensor, float]:
    groups = torch.full((len(points),), -1)
    for _ in range(LLOYD_STEPS):
        before, groups = groups, torch.addmm(centres.square().sum(1), points, centres.T, alpha=-2).min(1).indices
        if groups.equal(before):
            break
        members = points.new_zeros(len(points), len(centres)).scatter_(1, groups[:, None], 1)
        sizes = members.sum(0)[:, None]
        centres = torch.where(sizes > 0, members.T @ points / sizes, centres)
    return groups, float((points - centres[groups]).square().sum())


def regroupings(points: Tensor, log_joint: Tensor, rng: np.random.Generator) -> list[Tensor]:
    """EM cannot move a spare component across to where one is lacking. These groupings do.

    Each joins the two components that overlap most, and halves the largest or the loosest of the others.
    """
    shares = log_joint.softmax(0)
    overlaps = (shares @ shares.T / shares.sum(1)[:, None].clamp(min=1e-9)).fill_diagonal_(-1)
    spare, partner = divmod(int(overlaps.argmax()), len(shares))
    groups = log_joint.T.contiguous().argmax(1)
    groups[groups == spare] = partner
    sizes = groups.bincount(minlength=len(shares)).double()
    looseness = -(shares * log_joint).sum(1) / shares.sum(1) + shares.sum(1).log()
    is_splittable = (sizes > 1).index_fill_(0, torch.tensor([partner]), False)
    made = []
    for halved in {int(merit.where(is_splittable, -torch.inf).argmax()) for merit in (sizes, looseness)}:
        if is_splittable[halved]:
            members = (groups == halved).nonzero()[:, 0]
            made.append(groups.index_fill(0, members[k_means(points[members], 2, rng) == 1], spare))
    return made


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
