"""First guesses at which rows belong together."""

from math import log

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from latentia.families.gaussian.layout import Rows
from latentia.runtime import Runtime
from latentia.threads import in_threads

LLOYD_STEPS = 25
SETTLED_SHARE = 0.002  # EM sees to the last few points that still change groups
MOST_LEVELS = 10

Points = NDArray[np.float32]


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


def k_means(views: list[Tensor], count: int, rng: np.random.Generator, runtime: Runtime) -> list[tuple[Tensor, float]]:
    """For each view of the points: their groups from a greedy k-means++, and the groups' scatter."""

    def grouped(task: tuple[Tensor, np.random.Generator]) -> tuple[Tensor, float]:
        points = task[0].numpy()
        return _lloyd(points, _spread_centres(points, count, task[1]))

    return in_threads(grouped, list(zip(views, rng.spawn(len(views)), strict=True)), runtime)


def _lloyd(points: Points, centres: Points) -> tuple[Tensor, float]:
    groups, labels = np.full(len(points), -1), np.arange(len(centres))[:, None]
    for _ in range(LLOYD_STEPS):
        nearness = points @ centres.T
        nearness -= np.square(centres).sum(axis=1) / 2
        before, groups = groups, nearness.argmax(axis=1)
        if np.count_nonzero(groups != before) <= SETTLED_SHARE * len(points):
            break
        sizes = np.bincount(groups, minlength=len(centres))[:, None]
        np.divide((groups == labels).astype(np.float32) @ points, sizes, out=centres, where=sizes > 0)
    return torch.from_numpy(groups), float(np.square(points - centres[groups]).sum())


def regroupings(points: Tensor, log_joint: Tensor, rng: np.random.Generator, runtime: Runtime) -> list[Tensor]:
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
            [(halves, _)] = k_means([points[members]], 2, rng, runtime)
            made.append(groups.index_fill(0, members[halves == 1], spare))
    return made


def _spread_centres(points: Points, count: int, rng: np.random.Generator) -> Points:
    norms = np.einsum("nd,nd->n", points, points)

    def distances_to(chosen: NDArray[np.intp]) -> Points:
        return np.maximum(-2 * points[chosen] @ points.T + norms + norms[chosen, None], 0)

    chosen = [int(rng.integers(len(points)))]
    nearest = distances_to(np.array(chosen))[0]
    while len(chosen) < count:
        mass = nearest.cumsum(dtype=np.float64)
        candidates = mass.searchsorted(rng.random(2 + int(log(count))) * mass[-1]).clip(max=len(points) - 1)
        trials = np.minimum(distances_to(candidates), nearest)
        best = trials.sum(axis=1).argmin()
        chosen.append(int(candidates[best]))
        nearest = trials[best]
    return points[chosen]
