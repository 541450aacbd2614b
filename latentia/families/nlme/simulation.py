"""Draws latents, solves, and draws the data, in blocks that bound the memory in use."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from latentia.arrays import Floats, Ints
from latentia.caches import cached_property
from latentia.errors import InputError
from latentia.families.nlme.individuals import cluster_shares
from latentia.families.nlme.screening import require_solved
from latentia.families.options import Options
from latentia.inference.parameters import Population, Space, Values, with_changes
from latentia.inference.shards import MOST_ITEMS, split
from latentia.language.expressions import suggestion
from latentia.runtime import Runtime
from latentia.solver.batch import Batch
from latentia.solver.design import Design
from latentia.solver.readouts import Variables
from latentia.solver.solution import Solution
from latentia.threads import in_order

LOOSE_ERROR = 0.5
# One seed gives a request several independent streams.
LATENT_STREAM, NOISE_STREAM, PARAMETER_STREAM, COVARIATE_STREAM, RESAMPLING_STREAM = range(1, 6)


class Block(NamedTuple):
    """Some replicates of every sample."""

    values: Floats  # [replicates, samples], before any censoring
    outputs: Floats  # [replicates, samples, outputs]

    @classmethod
    def joined(cls, blocks: list["Block"], axis: int) -> "Block":
        if len(blocks) == 1:
            return blocks[0]
        return cls(*(np.concatenate(arrays, axis) for arrays in zip(*blocks, strict=True)))


@dataclass(frozen=True)
class Simulation:
    """Blocks, and so the draws, depend on the design and the seed alone, never on the number of threads."""

    design: Design
    populations: list[Population]  # taken in turn, by replicate and by group
    replicates: int
    seed: int
    runtime: Runtime
    outputs: tuple[str, ...] = ()
    fixed: dict[str, float] | None = None
    person: Ints | None = None  # subjects that are one person share their latents
    group: Ints | None = None  # of each person; it also says how many people there are

    def part(self, design: Design, subjects: Ints, outputs: tuple[str, ...]) -> "Simulation":
        """The same people, on a design for some of the subjects. It leaves progress to its caller."""
        assert self.person is not None
        quiet = replace(self.runtime, on_progress=lambda progress: None)
        return replace(self, design=design, person=self.person[subjects], outputs=outputs, runtime=quiet)

    def blocks(self) -> Iterator[Block]:
        shards = split(self.design.subject_costs, threads=1)
        size = max(MOST_ITEMS // int(self.design.subject_costs.sum()), 1)
        spans = [range(start, min(start + size, self.replicates)) for start in range(0, self.replicates, size)]

        @cache
        def batch(shard: int, replicates: int) -> Batch:
            return Batch(self.design, np.tile(shards[shard], replicates), self.runtime, with_tangents=False)

        def simulate(task: tuple[range, int, Floats]) -> Block:
            span, shard, inputs = task
            return self._decode(batch(shard, len(span)), span, shard, inputs[:, shards[shard]])

        def tasks() -> Iterator[tuple[range, int, Floats]]:
            for span in spans:
                self.runtime.report(stage="simulating", fraction=span.start / self.replicates)
                inputs = self._draw_inputs(span)
                yield from ((span, shard, inputs) for shard in range(len(shards)))

        pieces = in_order(simulate, tasks(), self.runtime.threads if len(spans) * len(shards) > 1 else 1)
        for _ in spans:
            yield Block.joined(list(islice(pieces, len(shards))), axis=1)

    @cached_property
    def _fixed_latents(self) -> tuple[Ints, Floats]:
        model, fixed = self.design.model, self.fixed or {}
        known = model.latents + ([model.cluster.name] if model.cluster else [])
        for name, value in fixed.items():
            if name not in known:
                raise InputError(
                    f"The model has no latent `{name}`.{suggestion(name, known)} It has {', '.join(known) or 'none'}."
                )
            if name not in model.latents and value not in range(1, model.cluster_count + 1):
                raise InputError(f"`{name}` is a cluster. Give a whole number from 1 to {model.cluster_count}.")
        pairs = [(k, fixed[name]) for k, (name, _) in enumerate(self.design.structure.latents) if name in fixed]
        return np.array([k for k, _ in pairs], np.int64), np.array([value for _, value in pairs])

    @cached_property
    def _stacked(self) -> tuple[Floats, Floats]:
        return np.array([one.parameters for one in self.populations]), np.array(
            [one.factor for one in self.populations]
        )

    def _draw_inputs(self, span: range) -> Floats:
        """[replicates, subjects, inputs], with a uniform draw where the cluster will go."""
        rng = np.random.default_rng([self.seed, LATENT_STREAM, span.start])
        person = np.arange(self.design.subject_count) if self.person is None else self.person
        shape = len(span), len(person if self.group is None else self.group)
        normal, uniform = rng.standard_normal((*shape, len(self.design.structure.latents))), rng.random(shape)
        turn = np.add.outer(span, np.zeros(1, np.int64) if self.group is None else self.group) % len(self.populations)
        parameters, factors = (stacked[turn if len(stacked) > 1 else turn[:1, :1]] for stacked in self._stacked)
        latents = (factors @ normal[..., None])[..., 0]
        held, values = self._fixed_latents
        if len(held):
            # The others are drawn given these, since they may be correlated.
            covariance = factors @ factors[..., held, :].mT
            gaps = (values - latents[..., held])[..., None, :]
            latents += (gaps @ np.linalg.solve(covariance[..., held, :], covariance.mT))[..., 0, :]
            latents[..., held] = values
        parameters = np.broadcast_to(parameters, (*shape, parameters.shape[-1]))
        return np.concatenate([parameters, latents, uniform[..., None]], axis=-1)[:, person]

    def _decode(self, batch: Batch, span: range, shard: int, inputs: Floats) -> Block:
        model, inputs = self.design.model, np.ascontiguousarray(inputs.reshape(-1, inputs.shape[-1]))
        weights = self.populations[0].weights
        drawn = 1 + (inputs[:, -1:] > cluster_shares(batch, inputs, weights).cumsum(axis=1)[:, :-1]).sum(axis=1)
        inputs[:, -1] = (self.fixed or {}).get(model.cluster.name, drawn) if model.cluster else drawn
        solution = Solution(batch, inputs, weights=weights)
        require_solved(solution)
        rng = np.random.default_rng([self.seed, NOISE_STREAM, span.start, shard])
        values, outputs = draw_samples(solution, self.outputs, rng)
        samples = len(values) // len(span)
        return Block(values.reshape(len(span), samples), outputs.reshape(len(span), samples, len(self.outputs)))


def draw_samples(solution: Solution, names: tuple[str, ...], rng: np.random.Generator) -> tuple[Floats, Floats]:
    """A draw at each sample, NaN where the model gives no distribution, and the named variables."""
    batch = solution.batch
    outputs, parameters = np.split(solution.read(Variables(names)), [len(names)], axis=1)
    is_defined = ~np.isnan(parameters @ np.ones(parameters.shape[1]))
    values = np.full(len(parameters), np.nan)
    for index, line in enumerate(batch.design.model.responses):
        count = len(batch.code.system.response_parameters[index])
        chosen = is_defined & (batch.responses == index)
        own = slice(None) if chosen.all() else chosen
        try:
            values[own] = line.draw.distribution.draw(rng, list(parameters[own, :count].T))
        except ValueError as error:
            raise InputError(f"Model line {line.line} cannot be drawn from ({error}). Check the values.") from None
    return values, outputs


def draw_populations(
    design: Design, values: Values, covariance: dict[str, Any], options: Options, count: int
) -> list[Population]:
    """Normal about the estimates on the optimiser's scale, so that every draw respects the bounds."""
    space = Space(design.structure, design.model, values)
    inverse = np.linalg.inv(space.at(space.start).d_values)
    spread = inverse.T @ np.reshape(covariance["matrix"], inverse.shape) @ inverse
    variances, axes = np.linalg.eigh(spread)
    normal = np.random.default_rng([options.drawn_seed, PARAMETER_STREAM]).standard_normal((count, len(spread)))
    shifts = (normal * np.sqrt(np.maximum(variances, 0))) @ axes.T
    # The log of a value that may well be 0 has no normal law: its upper tail would be absurd.
    is_loose = space.is_log & (np.diag(spread) > LOOSE_ERROR**2)
    positions = [space.at(space.start + shift) for shift in np.where(is_loose, np.log(np.abs(1 + shifts)), shifts)]
    if not options.values:
        return [position.population for position in positions]
    return [Population.at(design.structure, with_changes(design.model, p.values, options.values)) for p in positions]
