"""What the optimiser minimises: minus the log-likelihood and the log prior, over unbounded coordinates."""

from collections.abc import Callable
from typing import Any

import casadi as ca
import numpy as np

from latentia.arrays import Floats
from latentia.caches import cached_property
from latentia.inference.parameters import Position, Space
from latentia.language.expressions import Number
from latentia.language.model import Definition
from latentia.solver.symbols import SYMBOLS

Prior = Callable[[Position], tuple[float, Floats]]
HESSIAN_STEP = 1e-5


def prior_of(model: Definition) -> Prior:
    """Minus the log prior density of the parameters and the weights, and its gradient."""
    of_parameters = _prior_of_parameters(model)
    if not model.networks:
        return of_parameters

    def prior(position: Position) -> tuple[float, Floats]:
        (value, gradient), (penalty, slopes) = of_parameters(position), position.weights.penalty()
        return value + penalty, np.concatenate([gradient, slopes[position.free_weights]])

    return prior


def _prior_of_parameters(model: Definition) -> Prior:
    """On the scale on which they are written."""
    symbols, loss = ca.SX.sym("parameter", len(model.parameters)), ca.SX(0)
    for k, parameter in enumerate(model.parameters):
        if parameter.prior and not parameter.fixed:
            given = {
                key: ca.SX(number.value) for key, number in parameter.prior.arguments if isinstance(number, Number)
            }
            kind = parameter.prior.distribution
            loss -= kind.log_density(SYMBOLS, symbols[k], kind.parameters(SYMBOLS, **given))
    if loss.is_zero():
        return lambda position: (0.0, np.zeros(len(position.d_parameters)))
    function = ca.Function("prior", [symbols], [loss, ca.gradient(loss, symbols)])

    def prior(position: Position) -> tuple[float, Floats]:
        value, gradient = function(position.population.parameters)
        return float(value), position.d_parameters @ gradient.full().ravel()

    return prior


class Iterate:
    """One position with its evaluation. Derivatives are worked out when they are first asked for."""

    def __init__(self, space: Space, prior: Prior, position: Position, evaluation: Any) -> None:
        self.space, self.prior, self.position, self.evaluation = space, prior, position, evaluation
        self.coordinates, self.units = position.coordinates, space.units(position.coordinates)
        prior_loss, self._prior_gradient = prior(position)
        loss = float(evaluation.losses.sum()) + prior_loss
        self.loss = loss if np.isfinite(loss) else np.inf

    @cached_property
    def scores(self) -> Floats:
        return self.evaluation.scores(self.position)

    @cached_property
    def gradient(self) -> Floats:
        return self.scores.sum(axis=0) + self._prior_gradient

    @cached_property
    def hessian(self) -> Floats:
        if self.space.model.has_kink:
            return self.outer_product
        positions = self._neighbours
        shifts = np.array([position.coordinates - self.coordinates for position in positions])
        return self._differentiate(self.evaluation.nearby_gradients(positions, shifts)) + self.prior_hessian

    @cached_property
    def outer_product(self) -> Floats:
        """Equal to the Hessian on average, if the model is right."""
        return self.scores.T @ self.scores + self.prior_hessian

    @cached_property
    def prior_hessian(self) -> Floats:
        return self._differentiate(np.array([self.prior(position)[1] for position in self._neighbours]))

    def moved(self, shift: Floats) -> "Iterate":
        self.scores  # noqa: B018  (they tell how the latents will move)
        position = self.space.at(self.coordinates + shift)
        return Iterate(self.space, self.prior, position, self.evaluation.moved(position, shift))

    def searched(self) -> "Iterate":
        evaluation = self.evaluation.searched()
        return self if evaluation is self.evaluation else Iterate(self.space, self.prior, self.position, evaluation)

    @cached_property
    def _steps(self) -> Floats:
        # A small share of what one subject could tell apart, or of the coordinate's own unit.
        typical_score = np.sqrt(np.mean(self.scores**2, axis=0))
        return HESSIAN_STEP / np.maximum(typical_score, 1 / self.units)

    @cached_property
    def _neighbours(self) -> list[Position]:
        return [self.position, *(self.space.at(self.coordinates + shift) for shift in np.diag(self._steps))]

    def _differentiate(self, gradients: Floats) -> Floats:
        differences = (gradients[1:] - gradients[0]) / self._steps[:, None]
        return np.nan_to_num((differences + differences.T) / 2, posinf=0, neginf=0)
