"""FOCEI and Laplace: a subject's likelihood from a normal approximation about the mode of its latents.

With l minus the log joint density, both give l + log det(C) / 2 at the mode. For FOCEI the curvature C is the Fisher
information, and for Laplace it is the true Hessian. Gradients follow the mode by the implicit function theorem.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from latentia.arrays import Floats
from latentia.caches import cached_property
from latentia.inference.parameters import Population, Position
from latentia.inference.small_matrices import log_determinant, whitening
from latentia.solver import readouts
from latentia.solver.batch import Batch
from latentia.solver.solution import Solution, read_baselines

THIRD_DERIVATIVE_STEP = 1e-3  # in posterior standard deviations
LEAST_CURVATURE = 0.25
KINK_SLOPE = 0.03


@dataclass(frozen=True)
class Sensitivity:
    scores: Floats  # [runs, coordinates]
    drift: Floats  # [runs, latents, coordinates]: how the mode moves
    multiplier: Floats  # [runs, latents]: of the constraint that the latents stay at the mode


class Focei:
    """The approximation for each run of a batch, about these latents."""

    def __init__(
        self, batch: Batch, population: Population, clusters: Floats, latents: Floats, replay: "Focei | None" = None
    ) -> None:
        self.batch, self.population, self.clusters, self.latents = batch, population, clusters, latents
        self.size = size = latents.shape[1]
        self._triangle = np.tril_indices(size)
        self.solution: Solution = self._solve(latents, replay.solution if replay else None)
        sums = self.solution.total(readouts.likelihood)
        self._sums_width = sums.shape[1]
        self._prior_pull = (latents[:, None] @ population.precision)[:, 0]
        self.joint_loss = sums[:, 0] + (self._prior_pull * latents).sum(axis=1) / 2
        self._slope = sums[:, 1 : 1 + size] + self._prior_pull
        self.information = np.empty((len(sums), size, size))
        self.information[:, *self._triangle] = self.information[:, *self._triangle[::-1]] = sums[:, 1 + size :]
        self.information += population.precision

    @cached_property
    def loss(self) -> Floats:
        """Minus the log-likelihood of each run."""
        return self.joint_loss + cluster_loss(self.batch, self.solution.inputs, self.solution.weights) + self._spread()

    @cached_property
    def guard(self) -> Floats:
        """The part of the loss that is there only to steer an optimiser."""
        return np.zeros(len(self.latents))

    @cached_property
    def root(self) -> Floats:
        """R such that R' R is the covariance of the approximation."""
        return self._information_root

    @cached_property
    def is_at_kink(self) -> Any:
        """As when a lag ends exactly at a sample: no step gains anything, though the slope is not zero."""
        return np.linalg.norm(self._information_root @ self._slope[..., None], axis=(1, 2)) > KINK_SLOPE

    @cached_property
    def correction(self) -> Floats:
        """The Hessian in the coordinates of the information: a head start for the next search nearby."""
        return self._information_root @ self.hessian @ self._information_root.mT

    @cached_property
    def hessian(self) -> Floats:
        data_part = self.population.along_latents(self._slope_derivatives)
        return (data_part + data_part.mT) / 2 + self.population.precision

    def sensitivity(self, position: Position) -> Sensitivity:
        of_inputs = self._loss_derivatives(np.zeros_like(self.latents))
        root = whitening(self.hessian)
        root = np.where(np.isfinite(root).all(axis=(1, 2), keepdims=True), root, self._information_root)
        inverse = root.mT @ root
        of_precision = (self.latents[:, None, None] @ position.d_precision)[:, :, 0].mT
        drift = -inverse @ position.chain(self._slope_derivatives, of_precision)
        along_latents = self.population.along_latents(of_inputs) + self._prior_pull
        scores = self._scores(position, of_inputs, np.zeros_like(self.latents), drift)
        return Sensitivity(scores, drift, (inverse @ along_latents[..., None])[..., 0])

    def nearby(self, position: Position, shift: Floats, known: Sensitivity) -> tuple[Floats, Floats]:
        """The losses and scores a tiny shift away, right to first order, with no search and on the same steps.

        Second derivatives of a constrained optimum are those of its Lagrangian, along the drift.
        """
        moved = type(self)(self.batch, position.population, self.clusters, self.latents + known.drift @ shift, self)
        of_inputs = moved._loss_derivatives(known.multiplier)
        return moved.loss, moved._scores(position, of_inputs, known.multiplier, known.drift)

    def _spread(self) -> Floats:
        return log_determinant(self.population.factor) - log_determinant(self.root)

    def _spread_moment(self) -> Floats:
        """Twice the derivative of `_spread` by the prior's precision, plus its covariance."""
        return self.root.mT @ self.root

    @cached_property
    def _information_root(self) -> Floats:
        return whitening(self.information)

    @cached_property
    def _slope_derivatives(self) -> Floats:
        """[runs, latents, inputs]"""
        return self._pull(self._unit_cotangents()).transpose(1, 0, 2)

    def _unit_cotangents(self) -> Floats:
        return np.repeat(np.eye(self.size, self._sums_width, 1)[:, None], len(self.latents), axis=1)

    def _loss_derivatives(self, multiplier: Floats) -> Floats:
        """Of the data's part of loss - multiplier . slope, by the inputs."""
        cotangent = self._cotangent(1.0, -multiplier)
        rows, columns = self._triangle
        cotangent[0, :, 1 + self.size :] = (self.root.mT @ self.root)[:, rows, columns] * np.where(
            rows == columns, 0.5, 1
        )
        if multiplier.any() or "_slope_derivatives" in vars(self):
            return self._pull(cotangent)[0]
        # One pass back serves both.
        pulled = self._pull(np.concatenate([cotangent, self._unit_cotangents()]))
        self._slope_derivatives = pulled[1:].transpose(1, 0, 2)
        return pulled[0]

    def _cotangent(self, of_loss: float, of_slope: Floats) -> Floats:
        cotangent = np.zeros((1, len(self.latents), self._sums_width))
        cotangent[0, :, 0], cotangent[0, :, 1 : 1 + self.size] = of_loss, of_slope
        return cotangent

    def _scores(self, position: Position, of_inputs: Floats, multiplier: Floats, drift: Floats) -> Floats:
        prior_pull = ((self.latents - multiplier)[:, None] @ self.population.precision)[:, 0]
        second_moment = (self.latents - 2 * multiplier)[:, :, None] * self.latents[:, None] + self._spread_moment()
        of_inputs = of_inputs + cluster_slopes(self.batch, self.solution.inputs, self.solution.weights)
        return chain_scores(position, of_inputs, prior_pull, second_moment, drift)

    def _solve(self, latents: Floats, replay: Solution | None) -> Solution:
        return self.population.solve(self.batch, latents, self.clusters, records=True, replay=replay)

    def _pull(self, cotangents: Floats) -> Floats:
        return self.solution.pull_back(readouts.likelihood, cotangents)


class Laplace(Focei):
    """Where a mode is about to vanish, the Hessian turns singular and the plain objective falls without limit.

    An optimiser would dive into that hole. So a curvature under `LEAST_CURVATURE` times the prior's is raised smoothly,
    and the raise is counted in `guard`, which is 0 for an ordinary subject.
    """

    @cached_property
    def _spectrum(self) -> tuple[Floats, Floats, Floats, Floats]:
        """The curvatures against the prior's, those raised, the slope of the raise, and their axes as rows."""
        factor = self.population.factor
        relative = factor.T @ self.hessian @ factor
        is_sound = np.isfinite(relative).all(axis=(1, 2))
        values, vectors = np.linalg.eigh(np.where(is_sound[:, None, None], relative, 0))
        values = np.where(values > 0, values, np.nan)
        short = np.maximum(1 - values / LEAST_CURVATURE, 0)
        return values, values + 2 * LEAST_CURVATURE * short**3, 1 - 6 * short**2, (factor @ vectors).mT

    @cached_property
    def root(self) -> Floats:
        _, raised, _, axes = self._spectrum
        return axes / np.sqrt(raised)[..., None]

    @cached_property
    def guard(self) -> Floats:
        return np.log(self._spectrum[1] / self._spectrum[0]).sum(axis=1) / 2

    def _spread(self) -> Floats:
        return np.log(self._spectrum[1]).sum(axis=1) / 2

    def _spread_moment(self) -> Floats:
        values, raised, slopes, _ = self._spectrum
        return (self.root.mT * (slopes * (1 - values) + raised)[:, None]) @ self.root

    def _loss_derivatives(self, multiplier: Floats) -> Floats:
        # The log-determinant changes as the second derivative along each axis of the posterior does.
        total = self._pull(self._cotangent(1.0, -multiplier))[0]
        for axis, slope in zip(self.root.transpose(1, 0, 2), self._spectrum[2].T, strict=True):
            for step in (THIRD_DERIVATIVE_STEP, -THIRD_DERIVATIVE_STEP):
                moved = self._solve(self.latents + step * axis, self.solution)
                cotangent = self._cotangent(0.0, slope[:, None] * axis / (4 * step))
                total += moved.pull_back(readouts.likelihood, cotangent)[0]
        return total


def cluster_loss(batch: Batch, inputs: Floats, weights: Floats) -> Any:
    """Minus the log prior probability of each run's cluster."""
    return read_baselines(batch, readouts.cluster_prior, inputs, weights)[:, 0] if batch.design.model.cluster else 0.0


def cluster_slopes(batch: Batch, inputs: Floats, weights: Floats) -> Any:
    ones = np.ones((len(inputs), 1))
    return read_baselines(batch, readouts.cluster_prior, inputs, weights, ones) if batch.design.model.cluster else 0.0


def chain_scores(
    position: Position, of_inputs: Floats, prior_pull: Floats, second_moment: Floats, drift: Floats
) -> Floats:
    """Each run's gradient in the optimiser's coordinates: through the parameters, the prior, and the moving latents."""
    cells = position.population.covariance.size
    of_precision = (second_moment - position.population.covariance).reshape(len(of_inputs), 1, cells) / 2
    # Products stay within a run, so that no result depends on how the runs are shared out.
    of_precision = of_precision @ position.d_precision.reshape(len(position.d_precision), cells).T
    scores = position.chain(of_inputs[:, None], of_precision)
    return (scores + (position.population.along_latents(of_inputs) + prior_pull)[:, None] @ drift)[:, 0]


METHODS: dict[str, type[Focei]] = {"focei": Focei, "laplace": Laplace}
