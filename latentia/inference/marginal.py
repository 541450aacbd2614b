"""The likelihood of all subjects with their latents integrated out, and their clusters summed over."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import hadamard

from latentia.arrays import Flags, Floats, Ints
from latentia.caches import cached_property
from latentia.inference.conditional import METHODS, Focei, Sensitivity
from latentia.inference.modes import Modes, find_modes
from latentia.inference.parameters import Population, Position
from latentia.inference.shards import split
from latentia.runtime import Runtime
from latentia.solver.batch import Batch
from latentia.solver.compiled import compiled
from latentia.solver.design import Design
from latentia.solver.steps import LINEAR
from latentia.threads import in_threads

OTHER_DIRECTIONS = 3  # each is tried both ways
OTHER_DISTANCE = 1.5  # in prior standard deviations, along every latent
WORTH_MOVING = 1e-3


@dataclass(frozen=True)
class Part:
    approximation: Focei
    is_settled: Any


class Shard:
    """Some subjects, each with one run for each cluster."""

    def __init__(self, design: Design, subjects: Ints, method: str, runtime: Runtime) -> None:
        count = design.model.cluster_count
        self.batch = Batch(design, np.repeat(subjects, count), runtime, with_tangents=True)
        self.clusters = np.tile(np.arange(1.0, count + 1), len(subjects))
        self.method = METHODS["focei" if design.model.has_kink else method]
        self.zeros = np.zeros((len(self.clusters), len(design.structure.latents)))

    def solve(self, population: Population, start: Floats, correction: Floats | None = None) -> Part:
        latents, loss, is_settled = find_modes(self.batch, population, self.clusters, start, correction=correction)
        if start.any() and len(failed := np.flatnonzero(loss == np.inf)):
            again = find_modes(self.batch, population, self.clusters, self.zeros, runs=failed)
            latents[failed], is_settled[failed] = again.latents[failed], again.is_settled[failed]
        return Part(self.method(self.batch, population, self.clusters, latents), is_settled)

    def first(self, population: Population, searches: bool) -> Part:
        if not (self.zeros.size and (searches or self.batch.code.system.events_move)):
            return self.solve(population, self.zeros)
        own, other = self._race(population, self.zeros, has_zero=True)
        return self._improved(population, own, other)

    def search(self, part: Part) -> Part:
        """The best modes from other starts too. Gives the same part if none is better."""
        known = part.approximation
        if not self.zeros.size:
            return part
        own = Modes(known.latents, np.where(np.isfinite(known.loss), known.joint_loss, np.inf), part.is_settled)
        other = self._race(known.population, known.latents, has_zero=False)[1]
        return self._improved(known.population, own, other) if _is_better(other, own).any() else part

    def _race(self, population: Population, start: Floats, *, has_zero: bool) -> tuple[Modes, Modes]:
        """The modes from this start, and the best from others. All run at once, which fills one subject's vector."""
        runs, size = self.zeros.shape
        signs = hadamard(1 << (size - 1).bit_length())[: min(size, OTHER_DIRECTIONS), :size]
        if self.batch.code.system.events_move:
            # A moving event makes a mode between each two samples.
            signs = np.vstack([signs, 0.5 * signs, np.eye(size)[self.batch.code.system.clock_tangents - 1]])
        others = OTHER_DISTANCE * np.vstack([np.zeros(size), signs, -signs])[int(has_zero) :] @ population.factor.T
        leaders = np.tile(self.batch.everyone, 1 + len(others))
        batch = Batch(self.batch.design, self.batch.subjects[leaders], self.batch.runtime, with_tangents=True)
        starts = np.vstack([start, others.repeat(runs, axis=0)])
        found = find_modes(batch, population, self.clusters[leaders], starts, leaders=leaders)
        best = (1 + found.loss[runs:].reshape(-1, runs).argmin(axis=0)) * runs + self.batch.everyone
        return Modes(*(field[:runs] for field in found)), Modes(*(field[best] for field in found))

    def _improved(self, population: Population, own: Modes, other: Modes) -> Part:
        latents, _, is_settled = own
        if (is_better := _is_better(other, own)).any():
            # The rest stay exactly as they are, or their digits would depend on who shares the shard.
            moved = find_modes(self.batch, population, self.clusters, other.latents, runs=np.flatnonzero(is_better))
            latents = np.where(is_better[:, None], moved.latents, latents)
            is_settled = np.where(is_better, moved.is_settled, is_settled)
        return Part(self.method(self.batch, population, self.clusters, latents), is_settled)


def _is_better(other: Modes, own: Modes) -> Flags:
    return other.loss < own.loss - WORTH_MOVING


class Marginal:
    """Of all the subjects, or of those that are named."""

    def __init__(self, design: Design, method: str, runtime: Runtime, subjects: Ints | None = None) -> None:
        self.design, self.method, self.runtime = design, method, runtime
        self.subjects = np.arange(design.subject_count) if subjects is None else subjects
        costs = design.subject_costs[self.subjects] * design.model.cluster_count
        code = compiled(design.structure, with_tangents=True)
        effort = code.system.states.packed.numel() / (8 if code.first_step == LINEAR else 5) if code.has_states else 0.2
        self.groups = split(costs, runtime.threads, effort)
        self.shards = [Shard(design, self.subjects[group], method, runtime) for group in self.groups]

    def at(self, population: Population, *, searches: bool = True) -> "Evaluation":
        """With no earlier evaluation to start from. Unless it `searches`, a subject may be left at a false mode."""
        found = Evaluation(self, self.map(lambda shard: shard.first(population, searches)))
        return found if searches or np.isfinite(found.losses).all() else found.searched()

    def map(self, work: Any, *others: list[Any]) -> list[Any]:
        return in_threads(lambda items: work(*items), list(zip(self.shards, *others, strict=True)), self.runtime)


class Evaluation:
    def __init__(self, marginal: Marginal, parts: list[Part]) -> None:
        self.marginal, self.parts = marginal, parts
        run_losses = np.concatenate(marginal.map(lambda _, part: part.approximation.loss, parts))
        self.losses, self.weights = mix(run_losses, len(marginal.subjects))
        self._sensitivities: list[Sensitivity] = []

    def of_runs(self, field: str) -> Any:
        """A field of the approximations, for each subject in each cluster."""
        return np.concatenate([getattr(part.approximation, field) for part in self.parts])

    @cached_property
    def has_kinks(self) -> bool:
        return bool((self.of_runs("is_at_kink") & (self.weights.ravel() > 0.01)).any())

    @cached_property
    def is_smooth(self) -> bool:
        """If not, the objective may have several optima close together."""
        return bool(self.is_settled.all()) and not self.has_kinks and not self.of_runs("guard").any()

    @cached_property
    def plain_losses(self) -> Floats:
        """As the method defines them, and as they are reported."""
        return mix(self.of_runs("loss") - self.of_runs("guard"), len(self.losses))[0]

    @cached_property
    def drift(self) -> Floats:
        """Needs `scores` first."""
        return np.concatenate([known.drift for known in self._sensitivities])

    @cached_property
    def is_settled(self) -> Any:
        is_settled = np.concatenate([part.is_settled for part in self.parts]).reshape(self.weights.shape)
        return (is_settled | (self.weights < 1e-6)).all(axis=1)

    def scores(self, position: Position) -> Floats:
        """[subjects, coordinates]: the gradient of each loss. `position` must be where this was evaluated."""
        self._sensitivities = self.marginal.map(lambda _, part: part.approximation.sensitivity(position), self.parts)
        return average(self.weights, np.concatenate([known.scores for known in self._sensitivities]))

    def moved(self, position: Position, shift: Floats) -> "Evaluation":
        """Needs `scores` first, which also tells how the modes will move."""

        def solve(shard: Shard, part: Part, known: Sensitivity) -> Part:
            start = part.approximation.latents + np.nan_to_num(known.drift @ shift)
            return shard.solve(position.population, start, part.approximation.correction)

        return Evaluation(self.marginal, self.marginal.map(solve, self.parts, self._sensitivities))

    def moved_part(self, subjects: Ints, position: Position, shift: Floats) -> "Evaluation":
        """As `moved`, for some of the subjects."""
        whole, runs = self.marginal, np.arange(self.weights.size).reshape(self.weights.shape)[subjects]
        marginal = Marginal(whole.design, whole.method, whole.runtime, whole.subjects[subjects])
        starts, corrections = self.of_runs("latents") + np.nan_to_num(self.drift @ shift), self.of_runs("correction")

        def solve(shard: Shard, group: Ints) -> Part:
            return shard.solve(position.population, starts[runs[group].ravel()], corrections[runs[group].ravel()])

        return Evaluation(marginal, marginal.map(solve, marginal.groups))

    def searched(self) -> "Evaluation":
        parts = self.marginal.map(Shard.search, self.parts)
        return (
            self
            if all(new is old for new, old in zip(parts, self.parts, strict=True))
            else Evaluation(self.marginal, parts)
        )

    def nearby_gradients(self, positions: list[Position], shifts: Floats) -> Floats:
        """The gradient of the total loss at tiny shifts. Needs `scores` first."""

        def shift_all(_: Shard, part: Part, known: Sensitivity) -> list[tuple[Floats, Floats]]:
            return [part.approximation.nearby(*pair, known) for pair in zip(positions, shifts, strict=True)]

        gradients = []
        for results in zip(*self.marginal.map(shift_all, self.parts, self._sensitivities), strict=True):
            losses, scores = map(np.concatenate, zip(*results, strict=True))
            gradients.append(average(mix(losses, len(self.losses))[1], scores).sum(axis=0))
        return np.array(gradients)


def mix(run_losses: Floats, subjects: int) -> tuple[Floats, Floats]:
    """Each subject's loss, and the posterior probability of each cluster."""
    by_cluster = run_losses.reshape(subjects, -1)
    with np.errstate(invalid="ignore"):
        losses = -np.logaddexp.reduce(-by_cluster, axis=1)
        return losses, np.exp(losses[:, None] - by_cluster)


def average(weights: Floats, scores: Floats) -> Floats:
    by_cluster = scores.reshape(*weights.shape, -1)
    return np.where(weights[..., None] == 0, 0, weights[..., None] * by_cluster).sum(axis=1)
