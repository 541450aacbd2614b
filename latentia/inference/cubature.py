"""Draws that are placed, and weighted, so that a few of them give an average over a standard normal."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import roots_genlaguerre

from latentia.arrays import Floats, Ints

FINE_SPHERES = 3
FINE_FRAMES, ENOUGH_AXES = 3, 18  # on each sphere
CANDIDATES = 10_000
TURNS = 64  # coarse rules in a stock, whose errors cancel over many runs


@dataclass(frozen=True)
class Rule:
    """The centre, and on each of some spheres, opposite points along the axes of random orthogonal frames.

    It is exact for a cubic, and on average over frames for a polynomial of degree 4 * spheres + 1.
    """

    stock: Floats  # [turns, draws, latents]
    shares: Floats  # [draws]

    def points(self, runs: Ints) -> Floats:
        return self.stock[runs % len(self.stock)]


def coarse_rule(size: int, rng: np.random.Generator, turns: int = TURNS) -> Rule:
    return _rule(size, rng, spheres=1, frames=1, turns=turns)


@cache
def fine_rule(size: int) -> Rule:
    """The same for every run, so that a subject's result depends on no seed and on no other subject."""
    spheres, frames = (2 * FINE_SPHERES, 1) if size < 2 else (FINE_SPHERES, min(FINE_FRAMES, -(-ENOUGH_AXES // size)))
    turns = CANDIDATES // (size + 1) ** 2 + 1
    rule = _rule(size, np.random.default_rng(0), spheres=spheres, frames=frames, turns=turns)
    # Errors that all subjects share do not cancel, so take the frames whose fourth moments are the most even.
    unevenness = (rule.stock @ rule.stock.mT) ** 4 @ rule.shares @ rule.shares
    return Rule(rule.stock[[unevenness.argmin()]], rule.shares)


def _rule(size: int, rng: np.random.Generator, *, spheres: int, frames: int, turns: int) -> Rule:
    if not size:
        return Rule(np.empty((1, 1, 0)), np.ones(1))
    # Gauss-Radau nodes for half the squared radius, which has a gamma distribution.
    halves, weights = roots_genlaguerre(spheres, size / 2)
    of_spheres = weights / weights.sum() * size / 2 / halves
    axes = np.linalg.qr(rng.standard_normal((turns, spheres, frames, size, size))).Q.mT
    points = (axes * np.sqrt(2 * halves)[:, None, None, None]).reshape(turns, -1, size)
    shares = np.repeat(of_spheres / (2 * frames * size), frames * size)
    stock = np.concatenate([np.zeros((turns, 1, size)), points, -points], axis=1)
    return Rule(stock, np.concatenate([[1 - of_spheres.sum()], shares, shares]))
