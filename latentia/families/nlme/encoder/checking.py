"""One solve at a guess gives a Newton step, whose length says how far off the guess was, and the posterior's spread."""

from typing import Any, NamedTuple, Self

import casadi as ca
import numpy as np

from latentia.arrays import Flags, Floats, Ints
from latentia.inference.conditional import Laplace, cluster_loss
from latentia.inference.marginal import mix
from latentia.inference.parameters import Population
from latentia.inference.small_matrices import log_determinant, whitening
from latentia.runtime import Runtime
from latentia.solver import readouts
from latentia.solver.batch import Batch
from latentia.solver.design import Design
from latentia.solver.kernels import Kernel, stack
from latentia.solver.solution import Solution
from latentia.solver.symbols import masked
from latentia.solver.system import System, row_kernel

MOST_STEPS = 5
FURTHEST = 2.0  # in prior standard deviations: a guess that must move further says nothing of where the best mode is
HOPELESS = 10.0  # a cluster whose loss is this far above the best, even at twice the gain that its step promises
CLOSE_CALL = 0.05  # between the probabilities of the two likeliest clusters


class Slopes(NamedTuple):
    """Of each run's joint density, by its latents."""

    loss: Floats  # of the normal approximation, once the step is taken
    information: Floats
    root: Floats  # R such that R' R is the inverse of the information
    step: Floats
    length: Floats  # of the step, in posterior standard deviations

    @classmethod
    def at(cls, solution: Solution, population: Population, latents: Floats, runs: Any = slice(None)) -> Self:
        sums, latents, size = solution.total(readouts.likelihood)[runs], latents[runs], latents.shape[1]
        larger, smaller = np.maximum.outer(*[np.arange(size)] * 2), np.minimum.outer(*[np.arange(size)] * 2)
        information = sums.take(1 + size + larger * (larger + 1) // 2 + smaller, axis=1) + population.precision
        root, pull = whitening(information), latents @ population.precision
        whitened = np.einsum("rij,rj->ri", root, sums[:, 1 : 1 + size] + pull)
        squared = _dots(whitened, whitened)
        loss = sums[:, 0] + (_dots(pull, latents) - squared) / 2 - log_determinant(root)
        return cls(loss, information, root, -np.einsum("rij,ri->rj", root, whitened), np.sqrt(squared))


class Checked(NamedTuple):
    """Each subject, in its most probable cluster."""

    guess: Floats
    latents: Floats
    root: Floats
    weights: Floats  # [subjects, clusters]
    misfit: Floats  # about standard normal, for a subject that the model describes
    is_settled: Flags


def runs_of(design: Design, subjects: Ints, runtime: Runtime) -> tuple[Batch, Floats]:
    """One run for each subject in each cluster."""
    count = design.model.cluster_count
    batch = Batch(design, np.repeat(subjects, count), runtime, with_tangents=True)
    return batch, np.tile(np.arange(1.0, count + 1), len(subjects))


def check(
    batch: Batch, clusters: Floats, population: Population, guesses: Floats, longest_step: float, *, by_hessian: bool
) -> Checked:
    """Steps from the guesses [runs, latents] until a step is short enough to be taken on trust."""
    count, size = batch.design.model.cluster_count, guesses.shape[1]
    subjects, latents, runs = len(guesses) // count, guesses.copy(), batch.everyone
    loss, length, misfit = np.full((3, len(guesses)), np.nan)
    root, last = np.empty((len(guesses), size, size)), np.zeros(guesses.shape)
    prior_loss = cluster_loss(batch, population.inputs(guesses, clusters), population.weights)
    for _ in range(MOST_STEPS):
        solution = population.solve(batch, latents, clusters, runs)
        slopes = Slopes.at(solution, population, latents, runs)
        loss[runs], length[runs], root[runs] = slopes.loss, slopes.length, slopes.root
        squares, counted = solution.total(_residual_sums)[runs].T
        misfit[runs] = _misfit(squares + _squared_distances(latents[runs], population) - slopes.length**2, counted)
        last[runs] = _damped(slopes.step, last[runs], population)
        latents[runs] += last[runs]
        best = np.repeat((loss + prior_loss).reshape(subjects, count).min(axis=1), count)
        matters = ~(loss + prior_loss - length**2 / 2 > best + HOPELESS)
        is_near = _squared_distances(latents - guesses, population) < FURTHEST**2
        if not len(runs := np.flatnonzero(matters & is_near & (length > longest_step))):
            break
    if by_hessian:
        laplace = Laplace(batch, population, clusters, latents)
        loss = np.where(matters, laplace.loss - prior_loss - log_determinant(population.factor), loss)
        root = laplace.root

    weights = mix(loss + prior_loss, subjects)[1]
    is_settled = (~matters | (is_near & (length <= longest_step))).reshape(subjects, count).all(axis=1)
    is_settled &= np.diff(np.sort(weights, axis=1), axis=1, prepend=0)[:, -1] > CLOSE_CALL
    own = np.arange(subjects) * count + weights.argmax(axis=1)
    return Checked(guesses[own], latents[own], root[own], weights, misfit[own], is_settled)


def _damped(step: Floats, last: Floats, population: Population) -> Floats:
    """The information can understate the curvature. A step that turns back on the last is cut as a secant would."""
    pull = last @ population.precision
    return step / (1 + np.fmax(-_dots(step, pull) / _dots(last, pull), 0))[:, None]


def _dots(a: Floats, b: Floats) -> Floats:
    return np.einsum("ri,ri->r", a, b)


def _squared_distances(latents: Floats, population: Population) -> Floats:
    return _dots(latents @ population.precision, latents)


def _residual_sums(system: System) -> Kernel:
    """Sums the squared Pearson residuals, and counts them. A censored sample has one only on the wrong side."""
    kernel = readouts.moments(system)
    inputs, data, states = kernel.inputs
    (_, variance, value, mean), is_fitted, censored = ca.vertsplit(kernel.outputs[0][:4]), data[-3], data[-1]
    counts = is_fitted * (variance > 0) * (censored * (mean - value) >= 0)
    return row_kernel(inputs, data, states, sums=stack([masked(counts, (value - mean) ** 2 / variance), counts]))


def _misfit(squares: Floats, count: Floats) -> Floats:
    """Wilson and Hilferty's cube root, which makes a chi-square with any degrees of freedom nearly normal."""
    degrees = np.maximum(count, 1)
    variance = 2 / (9 * degrees)
    return (np.cbrt(squares / degrees) - 1 + variance) / np.sqrt(variance)
