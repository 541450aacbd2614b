"""FOCEI and Laplace: a subject's likelihood from a normal approximation about the mode of its latents.

With l minus the log joint density, both give l + log det(C) / 2 at the mode. For FOCEI the curvature C is the Fisher
information, and for Laplace it is the true Hessian. Gradients follow the mode by the implicit function theorem.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from latentia.inference.parameters import Population, Position
from latentia.inference.small_matrices import log_determinant, whitening
from latentia.solver import readouts
from latentia.solver.batch import Batch
from latentia.solver.lanes import Floats
from latentia.solver.solution import Solution, read_baselines

THIRD_DERIVATIVE_STEP = 1e-3  # in posterior standard deviations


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
        pull = (latents[:, None] @ population.precision)[:, 0]
        self.joint_loss = sums[:, 0] + (pull * latents).sum(axis=1) / 2
        self.slope = sums[:, 1 : 1 + size] + pull
        self.information = np.empty((len(sums), size, size))
        self.information[:, *self._triangle] = self.information[:, *self._triangle[::-1]] = sums[:, 1 + size :]
        self.information += population.precision

    @cached_property
    def cluster_loss(self) -> Floats:
        if not self.batch.design.model.cluster:
            return np.zeros(len(self.latents))
        return read_baselines(self.batch, readouts.cluster_prior, self.solution.inputs)[:, 0]

    @cached_property
    def loss(self) -> Floats:
        """Minus the log-likelihood of each run."""
        return (
            self.joint_loss + self.cluster_loss + log_determinant(self.population.factor) - log_determinant(self.root)
        )

    @cached_property
    def root(self) -> Floats:
        """R such that R' R is the covariance of the approximation."""
        return self._information_root

    @cached_property
    def correction(self) -> Floats:
        """The Hessian in the coordinates of the information: a head start for the next search nearby."""
        return self._information_root @ self.hessian @ self._information_root.mT

    @cached_property
    def hessian(self) -> Floats:
        data_part = self._slope_derivatives[:, :, len(self.population.parameters) : -1]
        return (data_part + data_part.mT) / 2 + self.population.precision

    def sensitivity(self, position: Position) -> Sensitivity:
        of_inputs = self._loss_derivatives(np.zeros_like(self.latents))
        root = whitening(self.hessian)
        root = np.where(np.isfinite(root).all(axis=(1, 2), keepdims=True), root, self._information_root)
        inverse = root.mT @ root
        d_precision = _d_precision(position)
        cross = self._slope_derivatives[:, :, : len(self.population.parameters)] @ position.d_parameters.T
        cross += (self.latents[:, None, None] @ d_precision)[:, :, 0].mT
        drift = -inverse @ cross
        along_latents = self._along_latents(of_inputs, np.zeros_like(self.latents))
        scores = self._scores(position, of_inputs, np.zeros_like(self.latents), drift)
        return Sensitivity(scores, drift, (inverse @ along_latents[..., None])[..., 0])

    def nearby(self, position: Position, shift: Floats, known: Sensitivity) -> tuple[Floats, Floats]:
        """The losses and scores a tiny shift away, right to first order, with no search and on the same steps.

        Second derivatives of a constrained optimum are those of its Lagrangian, along the drift.
        """
        moved = type(self)(self.batch, position.population, self.clusters, self.latents + known.drift @ shift, self)
        of_inputs = moved._loss_derivatives(known.multiplier)
        return moved.loss, moved._scores(position, of_inputs, known.multiplier, known.drift)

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

    def _along_latents(self, of_inputs: Floats, multiplier: Floats) -> Floats:
        prior_part = ((self.latents - multiplier)[:, None] @ self.population.precision)[:, 0]
        return of_inputs[:, len(self.population.parameters) : -1] + prior_part

    def _scores(self, position: Position, of_inputs: Floats, multiplier: Floats, drift: Floats) -> Floats:
        count = len(self.population.parameters)
        of_parameters = of_inputs[:, :count]
        if self.batch.design.model.cluster:
            ones = np.ones((len(of_inputs), 1))
            of_parameters = (
                of_parameters
                + read_baselines(self.batch, readouts.cluster_prior, self.solution.inputs, ones)[:, :count]
            )
        spread = (self.latents - 2 * multiplier)[:, :, None] * self.latents[:, None]
        of_precision = (spread + self.root.mT @ self.root - self.population.covariance) / 2
        # Products stay within a run, so that no result depends on how the runs are shared out.
        d_precision = _d_precision(position).reshape(len(position.coordinates), self.size**2)
        scores = of_parameters[:, None] @ position.d_parameters.T
        scores += of_precision.reshape(len(of_inputs), 1, self.size**2) @ d_precision.T
        return (scores + self._along_latents(of_inputs, multiplier)[:, None] @ drift)[:, 0]

    def _solve(self, latents: Floats, replay: Solution | None) -> Solution:
        return Solution(self.batch, self.population.inputs(latents, self.clusters), records=True, replay=replay)

    def _pull(self, cotangents: Floats) -> Floats:
        return self.solution.pull_back(readouts.likelihood, cotangents)


class Laplace(Focei):
    @cached_property
    def root(self) -> Floats:
        return whitening(self.hessian)

    def _loss_derivatives(self, multiplier: Floats) -> Floats:
        # The log-determinant changes as the second derivative along each axis of the posterior does.
        total = self._pull(self._cotangent(1.0, -multiplier))[0]
        for axis in self.root.transpose(1, 0, 2):
            for step in (THIRD_DERIVATIVE_STEP, -THIRD_DERIVATIVE_STEP):
                moved = self._solve(self.latents + step * axis, self.solution)
                total += moved.pull_back(readouts.likelihood, self._cotangent(0.0, axis / (4 * step)))[0]
        return total


def _d_precision(position: Position) -> Any:
    return -position.population.precision @ position.d_covariance @ position.population.precision


METHODS: dict[str, type[Focei]] = {"focei": Focei, "laplace": Laplace}
