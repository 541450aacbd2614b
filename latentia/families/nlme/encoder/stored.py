"""A trained encoder: its network, the range of its training data, and how far its answers are trusted."""

from dataclasses import asdict, dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np

from latentia.arrays import Flags, Floats, Ints
from latentia.families.base import Artifact
from latentia.families.nlme.encoder.checking import Checked, check, runs_of
from latentia.families.nlme.encoder.features import Scales, is_within, sample_features
from latentia.families.nlme.encoder.guessing import guess
from latentia.inference.parameters import Population
from latentia.inference.shards import split
from latentia.runtime import Runtime
from latentia.solver.design import Design
from latentia.threads import in_threads

SHARDS = 4  # whatever the threads, since the rounding of a matrix product depends on its shape


class Answers(NamedTuple):
    checked: Checked
    is_familiar: Flags
    risk: Floats


@dataclass(frozen=True)
class Trust:
    longest_step: float  # that is taken unchecked, in posterior standard deviations; 0 if no guess is trusted
    tolerance: float  # of the solver, in the check
    worst_misfit: float
    worst_risk: float
    by_hessian: bool  # whether exact spreads come from the Hessian, even with no censored sample

    def doubts(self, answers: Answers) -> dict[str, Flags]:
        """The subjects that need the exact search, each under the first reason that applies."""
        tests = {
            "unfamiliar": answers.is_familiar,
            "ambiguous": answers.risk <= self.worst_risk,
            "unsettled": answers.checked.is_settled,
            "improbable": answers.checked.misfit <= self.worst_misfit,
        }
        has_failed = ~np.logical_and.accumulate(list(tests.values()))
        return dict(zip(tests, np.diff(has_failed, axis=0, prepend=False), strict=True))

    def refuses(self, answers: Answers) -> Flags:
        return np.any(list(self.doubts(answers).values()), axis=0) | (not self.longest_step)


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

    def encode(self, design: Design, population: Population, runtime: Runtime) -> Answers:
        design = replace(design, tolerance=self.trust.tolerance)
        # With other occasions than in training, a design has other latents.
        loadings = np.array([[own == other for other in design.structure.latents] for own in self.latents], float)
        loadings = self.factor.T @ loadings
        has_known_occasions: Any = (design.occasion_counts <= self.scales.occasions).all(axis=1)
        by_hessian = (self.trust.by_hessian or design.structure.censored) and not design.model.has_kink

        def encode(subjects: Ints) -> tuple[Any, ...]:
            features, counts = sample_features(design, self.scales, subjects)
            is_familiar = is_within(self.bounds, features, counts) & has_known_occasions[subjects]
            guesses, risk = guess(self.weights, features.T, counts)
            # A wild guess can be slow to solve.
            guesses[~is_familiar] = 0
            guesses, step = guesses.reshape(-1, len(loadings)) @ loadings, self.trust.longest_step
            batch, clusters = runs_of(design, subjects, runtime)
            return is_familiar, risk, *check(batch, clusters, population, guesses, step, by_hessian=by_hessian)

        parts = in_threads(encode, split(design.subject_costs * design.model.cluster_count, SHARDS), runtime)
        is_familiar, risk, *checked = map(np.concatenate, zip(*parts, strict=True))
        return Answers(Checked(*checked), is_familiar, risk)
