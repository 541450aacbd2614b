"""A trained encoder: its network, the range of its training data, and how far its answers are trusted."""

from dataclasses import asdict, dataclass, fields
from typing import Any, Self

import numpy as np

from latentia.families.base import Artifact
from latentia.families.nlme.encoder.checking import Checked, check, runs_of
from latentia.families.nlme.encoder.features import Scales, is_within, sample_features
from latentia.families.nlme.encoder.guessing import guess
from latentia.inference.parameters import Population
from latentia.inference.shards import MOST_ITEMS, in_parallel, split
from latentia.runtime import Runtime
from latentia.solver.design import Design
from latentia.solver.lanes import Floats, Ints

SHARD_ITEMS = 25_000  # few enough to stay in the cache, and to keep several threads busy


@dataclass(frozen=True)
class Trust:
    longest_step: float  # that is taken unchecked, in posterior standard deviations; 0 if no guess is trusted
    worst_misfit: float
    by_hessian: bool  # whether exact spreads come from the Hessian, even with no censored sample


@dataclass(frozen=True)
class Encoder:
    weights: dict[str, Floats]
    scales: Scales
    bounds: Floats
    factor: Floats  # of the prior, for the latents that the network gives
    latents: list[tuple[str, int]]
    trust: Trust

    @classmethod
    def from_artifact(cls, artifact: Artifact) -> Self:
        arrays = dict(artifact.arrays)
        scales = Scales(**{field.name: arrays.pop(field.name) for field in fields(Scales)})
        latents = [(name, copy) for name, copy in artifact.state["latents"]]
        bounds, factor = arrays.pop("bounds"), arrays.pop("factor")
        return cls(arrays, scales, bounds, factor, latents, Trust(**artifact.state["trust"]))

    def to_artifact(self) -> Artifact:
        arrays = self.weights | vars(self.scales) | {"bounds": self.bounds, "factor": self.factor}
        return Artifact({"latents": self.latents, "trust": asdict(self.trust)}, arrays)

    def encode(self, design: Design, population: Population, runtime: Runtime) -> Checked:
        # With other occasions than in training, a design has other latents.
        loadings = np.array([[own == other for other in design.structure.latents] for own in self.latents], float)
        loadings = self.factor.T @ loadings
        has_known_occasions = (design.occasion_counts <= self.scales.occasions).all(axis=1)
        by_hessian = (self.trust.by_hessian or design.structure.censored) and not design.model.has_kink

        def encode(subjects: Ints) -> Checked:
            features, counts = sample_features(design, self.scales, subjects)
            guesses = guess(self.weights, features.T, counts).reshape(-1, len(loadings)) @ loadings
            is_familiar = is_within(self.bounds, features, counts) & has_known_occasions[subjects]
            # A wild guess can be slow to solve.
            guesses[np.repeat(~is_familiar, design.model.cluster_count)] = 0
            batch, clusters = runs_of(design, subjects, runtime)
            step = self.trust.longest_step
            return check(batch, clusters, population, guesses, is_familiar, step, by_hessian=by_hessian)

        # The shards are the same for any number of threads, since a matrix product's rounding depends on its shape.
        costs = design.subject_costs * design.model.cluster_count * (MOST_ITEMS // SHARD_ITEMS)
        parts = in_parallel(encode, split(costs, threads=1), runtime)
        return Checked(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def doubts(self, checked: Checked) -> dict[str, Any]:
        """The subjects that need the exact search, each under the first reason that applies."""
        is_unsettled = checked.is_familiar & ~checked.is_settled
        is_improbable = checked.is_familiar & checked.is_settled & ~(checked.misfit <= self.trust.worst_misfit)
        return {"unfamiliar": ~checked.is_familiar, "unsettled": is_unsettled, "improbable": is_improbable}
