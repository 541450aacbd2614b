"""A model's population parameters: as the user names them, and as the optimiser moves them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import expit, logit

from latentia.arrays import Floats, Ints
from latentia.caches import cached_property
from latentia.errors import InputError
from latentia.inference.weights import Weights
from latentia.language.expressions import suggestion
from latentia.language.model import Definition
from latentia.language.statements import LatentBlock, Parameter
from latentia.solver.batch import Batch
from latentia.solver.equations import Structure
from latentia.solver.lanes import NO_WEIGHTS
from latentia.solver.solution import Solution

Values = dict[str, float]
# Stands in for a variance of 0, which holds its latent at 0 all the same.
LEAST_VARIANCE = 1e-30


def covariance_cells(block: LatentBlock) -> Iterator[tuple[str, int, int]]:
    for row, name in enumerate(block.names):
        for column, other in enumerate(block.names[: row + 1]):
            yield f"var({name})" if row == column else f"cov({other},{name})", row, column


def start_values(model: Definition) -> Values:
    variances = {name: block.lower_triangle[i][j] for block in model.blocks for name, i, j in covariance_cells(block)}
    return {parameter.name: parameter.start for parameter in model.parameters} | variances


def with_changes(model: Definition, values: Values, changes: Values) -> Values:
    mirrored = {
        f"cov({block.names[i]},{block.names[j]})": name
        for block in model.blocks
        for name, i, j in covariance_cells(block)
        if i != j
    }
    changed = dict(values)
    for written, value in changes.items():
        name = mirrored.get(written.replace(" ", ""), written if written in values else written.replace(" ", ""))
        if name not in values:
            raise InputError(
                f"The model has no parameter `{written}`.{suggestion(written, values)} It has {', '.join(values)}."
            )
        changed[name] = value
    for parameter in model.parameters:
        if not (math.isfinite(value := changed[parameter.name]) and parameter.lower <= value <= parameter.upper):
            raise InputError(
                f"`{parameter.name}` is {value:g}. Give a value from {parameter.lower:g} to {parameter.upper:g}."
            )
    for block in model.blocks:
        _cholesky(block, changed)
    return changed


def _cholesky(block: LatentBlock, values: Values) -> Floats:
    lower = np.zeros((len(block.names),) * 2)
    for name, row, column in covariance_cells(block):
        lower[row, column] = values[name] or LEAST_VARIANCE * (row == column)
    try:
        return np.linalg.cholesky(lower)
    except np.linalg.LinAlgError:
        raise InputError(
            f"The covariance of {', '.join(block.names)} is not positive definite. "
            "Raise the variances or lower the covariances."
        ) from None


@dataclass(frozen=True)
class Population:
    """The parameters, the Cholesky factor of the covariance of all of a subject's latents, and any weights."""

    parameters: Floats
    factor: Floats
    weights: Floats = field(default_factory=lambda: NO_WEIGHTS)

    @classmethod
    def at(cls, structure: Structure, values: Values, weights: Weights | None = None) -> "Population":
        model = structure.model
        factors = [_cholesky(block, values) for block in model.blocks]
        parameters = np.array([values[parameter.name] for parameter in model.parameters], float)
        return cls(parameters, _on_diagonal(structure, factors), (weights or Weights.silent(model)).in_units)

    @cached_property
    def covariance(self) -> Floats:
        return self.factor @ self.factor.T

    @cached_property
    def precision(self) -> Floats:
        inverse = np.linalg.inv(self.factor)
        return inverse.T @ inverse

    def solve(
        self,
        batch: Batch,
        latents: Floats,
        clusters: Floats,
        runs: Ints | None = None,
        *,
        records: bool = False,
        replay: Solution | None = None,
    ) -> Solution:
        return Solution(
            batch, self.inputs(latents, clusters), runs, weights=self.weights, records=records, replay=replay
        )

    def solve_typical(self, batch: Batch) -> Solution:
        return Solution(batch, self.typical_inputs(len(batch.subjects)), weights=self.weights)

    def along_latents(self, pulled: Floats) -> Floats:
        """The latents' part of what a solution pulls back."""
        return pulled[..., len(self.parameters) : len(self.parameters) + len(self.factor)]

    def typical_inputs(self, count: int) -> Floats:
        """With the latents at 0, in the first cluster."""
        return self.inputs(np.zeros((count, len(self.factor))), np.ones(count))

    def inputs(self, latents: Floats, clusters: Floats) -> Floats:
        inputs = np.empty((len(latents), len(self.parameters) + latents.shape[1] + 1))
        inputs[:, : len(self.parameters)], inputs[:, len(self.parameters) : -1], inputs[:, -1] = (
            self.parameters,
            latents,
            clusters,
        )
        return inputs


def _on_diagonal(structure: Structure, blocks: list[Floats]) -> Floats:
    """Each block, once for each of its occasions. Leading axes are kept."""
    size, at = len(structure.latents), 0
    matrix = np.zeros((*(blocks[0].shape[:-2] if blocks else ()), size, size))
    for statement, block in zip(structure.model.blocks, blocks, strict=True):
        for _ in range(structure.copies(statement.per)):
            span = slice(at, at := at + len(statement.names))
            matrix[..., span, span] = block
    return matrix


@dataclass(frozen=True)
class Position:
    """A point of the optimiser's space. The derivatives have a leading axis of the coordinates that have names."""

    coordinates: Floats
    values: Values
    population: Population
    d_parameters: Floats
    d_precision: Floats
    d_values: Floats  # of the estimated values, in the order of `Space.names`
    weights: Weights
    free_weights: Ints

    def chain(self, pulled: Floats, of_precision: Floats) -> Floats:
        """A gradient in the coordinates, from a pullback [..., inputs + weights] and the precision's named part."""
        population = self.population
        named = pulled[..., : len(population.parameters)] @ self.d_parameters.T + of_precision
        if not len(self.free_weights):
            return named
        of_weights = self.weights.pull_back(pulled[..., -len(population.weights) :])
        return np.concatenate([named, of_weights[..., self.free_weights]], axis=-1)


class Space:
    """Unbounded coordinates: logs or logits of bounded parameters, and Cholesky factors with a log diagonal.

    After these, which have `names`, come the networks' standardised weights: all of them, or only `free_weights`.
    """

    def __init__(
        self,
        structure: Structure,
        model: Definition,
        start: Values,
        weights: Weights | None = None,
        free_weights: Ints | None = None,
    ) -> None:
        self._structure, self.model, self._start = structure, model, start
        self._weights = weights or Weights.silent(model)
        self._free_weights = np.arange(model.weight_count) if free_weights is None else free_weights
        unnamed = [False] * len(self._free_weights)
        self._free = [parameter for parameter in model.parameters if not parameter.fixed]
        self._factors = [_cholesky(block, start) for block in model.blocks]
        self._spreads = [np.linalg.norm(factor, axis=1) for factor in self._factors]
        self._cells = [
            (k, *cell) for k, block in enumerate(model.blocks) if not block.fixed for cell in covariance_cells(block)
        ]
        self.names = [parameter.name for parameter in self._free] + [name for _, name, _, _ in self._cells]
        bounded = [math.isfinite(parameter.lower) or math.isfinite(parameter.upper) for parameter in self._free]
        self.is_bounded = np.array(bounded + [row == column for _, _, row, column in self._cells] + unnamed, bool)
        two_sided = [math.isfinite(parameter.upper - parameter.lower) for parameter in self._free]
        self.is_log = self.is_bounded & ~np.array(two_sided + [False] * len(self._cells) + unnamed, bool)
        self.start = np.array(
            [_unbound(parameter, start[parameter.name]) for parameter in self._free]
            + [
                math.log(self._factors[k][i, j]) if i == j else self._factors[k][i, j] / self._spreads[k][i]
                for k, _, i, j in self._cells
            ]
            + self._weights.standard[self._free_weights].tolist()
        )

    def units(self, coordinates: Floats) -> Floats:
        """A long step along each coordinate."""
        is_plain = self.is_bounded | (np.arange(len(coordinates)) >= len(self.names))
        return np.where(is_plain, 1.0, np.maximum(np.abs(coordinates), 1.0))

    def at(self, coordinates: Floats) -> Position:
        count, values = len(self.names), dict(self._start)
        d_values, d_parameters = np.zeros((count, count)), np.zeros((count, len(self.model.parameters)))
        for k, parameter in enumerate(self._free):
            values[parameter.name], d_values[k, k] = _bound(parameter, coordinates[k])
            d_parameters[k, self.model.parameters.index(parameter)] = d_values[k, k]

        factors = [factor.copy() for factor in self._factors]
        d_factors = [np.zeros((count, *factor.shape)) for factor in factors]
        for k, (block, _, i, j) in enumerate(self._cells, len(self._free)):
            slope = np.exp(coordinates[k]) if i == j else self._spreads[block][i]
            factors[block][i, j], d_factors[block][k, i, j] = slope if i == j else slope * coordinates[k], slope
        d_blocks = [d @ factor.T + factor @ d.mT for d, factor in zip(d_factors, factors, strict=True)]
        for k, (block, name, i, j) in enumerate(self._cells, len(self._free)):
            values[name], d_values[:, k] = float(factors[block][i] @ factors[block][j]), d_blocks[block][:, i, j]

        parameters = np.array([values[parameter.name] for parameter in self.model.parameters], float)
        weights = replace(self._weights, standard=self._weights.standard.copy())
        weights.standard[self._free_weights] = coordinates[count:]
        population = Population(parameters, _on_diagonal(self._structure, factors), weights.in_units)
        d_covariance = _on_diagonal(self._structure, d_blocks).reshape(count, *population.factor.shape)
        d_precision = -population.precision @ d_covariance @ population.precision
        return Position(
            coordinates, values, population, d_parameters, d_precision, d_values, weights, self._free_weights
        )


def _unbound(parameter: Parameter, value: float) -> float:
    above, below = value - parameter.lower, parameter.upper - value
    if math.isfinite(above + below):
        return float(logit(np.clip(above / (above + below), 1e-9, 1 - 1e-9)))
    return math.log(max(min(above, below), 1e-100)) if math.isfinite(min(above, below)) else value


def _bound(parameter: Parameter, coordinate: float) -> tuple[float, float]:
    """The value and its derivative."""
    lower, upper = parameter.lower, parameter.upper
    if math.isfinite(upper - lower):
        share = float(expit(coordinate))
        return lower + share * (upper - lower), share * (1 - share) * (upper - lower)
    if not (math.isfinite(lower) or math.isfinite(upper)):
        return float(coordinate), 1.0
    away = math.exp(min(coordinate, 700)) * (1 if math.isfinite(lower) else -1)
    return (lower if math.isfinite(lower) else upper) + away, away
