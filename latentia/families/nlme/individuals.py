"""What a model says of the subjects in a table: their likelihoods, latents, predictions and residuals."""

from collections.abc import Callable
from typing import Any

import numpy as np

from latentia.arrays import Floats, Ints
from latentia.caches import cached_property
from latentia.checks.residuals import decorrelate
from latentia.distributions.normal import LOG_2PI
from latentia.errors import ModelError
from latentia.families.nlme.screening import explain_failure, require_solved
from latentia.inference.conditional import Focei
from latentia.inference.marginal import Evaluation, Marginal, Part, Shard
from latentia.inference.parameters import Population
from latentia.inference.shards import split
from latentia.runtime import Runtime
from latentia.solver import readouts
from latentia.solver.batch import Batch
from latentia.solver.compiled import Readout
from latentia.solver.design import Design
from latentia.solver.solution import Solution, read_baselines
from latentia.threads import in_threads


def read_samples(
    design: Design,
    inputs: Floats,
    readout: Readout,
    runtime: Runtime,
    *,
    with_tangents: bool,
    weights: Floats,
) -> Floats:
    """The readout at every sample, given one row of inputs for each subject."""

    def read(subjects: np.ndarray) -> Floats:
        batch = Batch(design, subjects, runtime, with_tangents=with_tangents)
        solution = Solution(batch, inputs[subjects], weights=weights)
        require_solved(solution)
        return solution.read(readout)

    return np.concatenate(in_threads(read, split(design.subject_costs, runtime.threads), runtime))


def cluster_shares(batch: Batch, inputs: Floats, weights: Floats) -> Floats:
    """[runs, clusters]: the prior probabilities."""
    if not (cluster := batch.design.model.cluster):
        return np.ones((len(inputs), 1))
    each = (
        np.column_stack([inputs[:, :-1], np.full(len(inputs), k + 1.0)])
        for k in range(batch.design.model.cluster_count)
    )
    shares = np.exp(-np.hstack([read_baselines(batch, readouts.cluster_prior, given, weights) for given in each]))
    if np.isnan(shares).any():
        raise ModelError("the probabilities must be from 0 to 1 and sum to 1. Write the last as `1 - p`.", cluster.line)
    return shares


def evaluate(
    design: Design, population: Population, method: str, runtime: Runtime, *, searches: bool = True
) -> Evaluation:
    evaluation = Marginal(design, method, runtime).at(population, searches=searches)
    if len(failed := np.flatnonzero(~np.isfinite(evaluation.losses))):
        known = evaluation.parts[0].approximation
        cluster_shares(known.batch, known.solution.inputs, population.weights)
        explain_failure(design, population, int(failed[0]), runtime)
    return evaluation


def unsettled_warning(evaluation: Evaluation) -> str | None:
    names = np.array(evaluation.marginal.design.events.ids)[~evaluation.is_settled]
    return f"The latents did not converge for subjects {', '.join(names[:10])}." if len(names) else None


def laplace_warning(evaluation: Evaluation) -> str | None:
    is_flat = (evaluation.of_runs("guard").reshape(evaluation.weights.shape) * evaluation.weights).sum(axis=1) > 0.01
    if not is_flat.any():
        return None
    names = ", ".join(np.array(evaluation.marginal.design.events.ids)[is_flat][:10])
    return (
        f"The posterior is nearly flat at its mode for subjects {names}, which flatters `laplace`. Prefer `importance`."
    )


def objective_constants(design: Design) -> Floats:
    """What NONMEM leaves out of each subject's objective: log(2 pi) for each uncensored normal sample."""
    return LOG_2PI * np.bincount(design.sample_subject, _has_residual(design, gaussian=True), design.subject_count)


def _has_residual(design: Design, *, gaussian: bool = False) -> np.ndarray:
    seen = design.observations
    counts = np.array([response.draw.distribution.is_gaussian or not gaussian for response in design.model.responses])
    return seen.is_fitted & (seen.censored == 0) & counts[seen.response]


class Individuals:
    """Each subject at the mode of its latents, in its most probable cluster."""

    def __init__(self, evaluation: Evaluation, population: Population) -> None:
        self.evaluation, self.population = evaluation, population
        self.design, self.runtime = evaluation.marginal.design, evaluation.marginal.runtime
        self.cluster = evaluation.weights.argmax(axis=1)
        self.latents = self._in_cluster("latents")
        self.inputs = population.inputs(self.latents, self.cluster + 1.0)

    def encoding(self) -> dict[str, Any]:
        model, structure = self.design.model, self.design.structure
        per = {name: block.per for block in model.blocks for name in block.names}
        errors = np.linalg.norm(self._in_cluster("root"), axis=1)
        means, spreads = {}, {}
        for k, (name, copy) in enumerate(structure.latents):
            label, absent = name, np.zeros(len(errors), bool)
            if column := per[name]:
                label = f"{name}_{copy + 1}"
                absent = self.design.occasion_counts[:, model.occasion_columns.index(column)] <= copy
            means[label], spreads[f"{label}_sd"] = np.where(absent, np.nan, [self.latents[:, k], errors[:, k]])
        if cluster := model.cluster:
            means[cluster.name] = self.cluster + 1
            spreads |= {f"{cluster.name}_prob_{k}": shares for k, shares in enumerate(self.evaluation.weights.T, 1)}
        return means | spreads

    @cached_property
    def is_informed(self) -> Any:
        """[subjects, latents]: whether the samples say anything of the latent."""
        return np.diagonal(self._in_cluster("information"), axis1=1, axis2=2) > np.diag(self.population.precision)

    def latent_shrinkage(self) -> dict[str, float | None]:
        scaled = self.latents / np.sqrt(np.diag(self.population.covariance))
        names = np.array([name for name, _ in self.design.structure.latents])
        return {name: _shrinkage(scaled[self.is_informed & (names == name)]) for name in self.design.model.latents}

    def residual_shrinkage(self) -> dict[str, float | None]:
        seen, usable, labels = self.design.observations, _has_residual(self.design), self.design.model.response_labels
        return {
            label: _shrinkage(self.weighted_residuals[usable & (seen.response == k)]) for k, label in enumerate(labels)
        }

    def read(self, readout: Readout, *, typical: bool = False, on: Design | None = None) -> Floats:
        """At each sample, or at those of another design for the same subjects. `typical` puts the latents at 0."""
        inputs = self.population.inputs(0 * self.latents, self.cluster + 1.0) if typical else self.inputs
        weights = self.population.weights
        return read_samples(on or self.design, inputs, readout, self.runtime, with_tangents=not on, weights=weights)

    @cached_property
    def moments(self) -> Floats:
        return self._read_shards(lambda known: known.solution)

    @cached_property
    def typical_moments(self) -> Floats:
        return self._read_shards(lambda known: self.population.solve(known.batch, 0 * known.latents, known.clusters))

    @cached_property
    def weighted_residuals(self) -> Floats:
        _, variance, value, mean = self.moments[:, :4].T
        with np.errstate(all="ignore"):
            return np.where(_has_residual(self.design), (value - mean) / np.sqrt(variance), np.nan)

    def conditional_residuals(self) -> Floats:
        used = np.flatnonzero(_has_residual(self.design))
        subject, moments = self.design.sample_subject[used], self.moments[used]
        tangents = moments[:, 4:]
        residuals = moments[:, 2] - moments[:, 3] + (tangents * self.latents[subject]).sum(axis=1)
        first = np.searchsorted(subject, np.arange(self.design.subject_count + 1))
        result = np.full(len(self.moments), np.nan)
        result[used] = decorrelate(residuals, moments[:, 1], tangents @ self.population.factor, first)
        return result

    def _read_shards(self, solution_of: Callable[[Focei], Solution]) -> Floats:
        """The moments at each sample, from the batches in which the modes were found."""
        is_chosen = np.arange(self.design.model.cluster_count) == self.cluster[:, None]

        def read(_: Shard, part: Part, subjects: Ints) -> Floats:
            solution, runs = solution_of(part.approximation), is_chosen[subjects].ravel()
            require_solved(solution, runs)
            return solution.read(readouts.moments)[runs.repeat(solution.batch.samples.length)]

        marginal = self.evaluation.marginal
        return np.concatenate(marginal.map(read, self.evaluation.parts, marginal.groups))

    def _in_cluster(self, field: str) -> Floats:
        return self.evaluation.of_runs(field)[
            np.arange(len(self.cluster)) * self.design.model.cluster_count + self.cluster
        ]


def _shrinkage(scaled: Floats) -> float | None:
    return float(1 - scaled.std(ddof=1)) if len(scaled) > 1 else None
