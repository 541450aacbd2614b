"""Trains an encoder on subjects simulated from the model, on designs like the data's."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from latentia.arrays import Ints
from latentia.errors import InputError
from latentia.families.base import Artifact
from latentia.families.nlme.encoder import judging
from latentia.families.nlme.encoder.designs import chosen
from latentia.families.nlme.encoder.examples import examples_of, simulate
from latentia.families.nlme.encoder.features import Scales, bounds_of
from latentia.families.nlme.encoder.layout import Examples
from latentia.families.nlme.encoder.serving import UNTRUSTED, IndividualsOf
from latentia.families.nlme.encoder.stored import Encoder, Trust
from latentia.families.nlme.individuals import Individuals
from latentia.inference.conditional import Laplace
from latentia.inference.marginal import Marginal
from latentia.inference.parameters import Population
from latentia.runtime import Runtime
from latentia.solver.compiled import compiled
from latentia.solver.design import Design
from latentia.solver.steps import LINEAR

SUBJECTS, LEAST_SUBJECTS, EPOCHS = 60_000, 2000, 24
# Where the model has a closed form, a second Newton step costs little, and so a rougher guess will do.
CLOSED_FORM_EFFORT = 1 / 3
HELD_OUT, LEAST_HELD_OUT = 2000, 500
MOST_ITEMS = 1_000_000  # in all the subjects to learn from, which bounds the time
ROUND_CELLS = 4_000_000  # of the table, for the subjects simulated at once, which bounds the memory
WIDER = 1.15  # than the prior, so that its tails are learned too
# With this many designs, a share is kept for judging, since a network can learn many covariates by heart.
ENOUGH_DESIGNS, JUDGING_SHARE = 100, 0.2


def train_encoder(
    design: Design, population: Population, individuals_of: IndividualsOf, seed: int, runtime: Runtime
) -> tuple[Artifact, dict[str, Any]]:
    """The encoder, and a report of its errors on subjects that it has not seen."""
    if not design.structure.latents:
        raise InputError("The model has no normal latents, so `exact` encoding needs no search. Use it instead.")
    runtime.report(stage="simulating for encoder", fraction=0.0)
    from latentia.families.nlme.encoder.network import train_network

    rng, plan = np.random.default_rng(seed), _planned(design)
    order = rng.permutation(np.unique(plan.sample_subject[plan.observations.is_fitted]))
    withheld = int(JUDGING_SHARE * len(order)) * (len(order) >= ENOUGH_DESIGNS)
    learned, judged = order[withheld:], order[: withheld or None]
    observed = individuals_of(chosen(design, np.sort(judged[:HELD_OUT]))) if plan is design else None
    code, affordable = compiled(design.structure, with_tangents=True), MOST_ITEMS / design.subject_costs.mean()
    effort = CLOSED_FORM_EFFORT if code.first_step == LINEAR or not code.has_states else 1
    count = int(max(effort * min(SUBJECTS, affordable), LEAST_SUBJECTS))
    scales, examples = _simulated_examples(plan, np.resize(learned, count), population, rng, runtime)
    encoder = Encoder(
        weights=train_network(examples, math.ceil(effort * EPOCHS), seed, runtime),
        scales=scales,
        bounds=bounds_of(examples.features.T),
        factor=population.factor,
        latents=design.structure.latents,
        trust=Trust(0.0, design.tolerance, judging.USUAL_MISFIT, 0.0, _spreads_by_hessian(design, individuals_of)),
    )

    def new_subjects() -> Individuals:
        subjects = np.resize(judged, int(max(HELD_OUT * min(affordable / SUBJECTS, 1), LEAST_HELD_OUT)))
        new = simulate(plan, subjects, population, rng, runtime, spread=1.0).design
        method = "laplace" if encoder.trust.by_hessian or new.structure.censored else "focei"
        exact = Marginal(new, method, runtime).at(population)
        if (is_sound := np.isfinite(exact.losses)).all():
            return Individuals(exact, population)
        # A made-up subject that has no exact answer is no reason to fail.
        return individuals_of(chosen(new, np.flatnonzero(is_sound)))

    runtime.report(stage="judging encoder")
    encoder = judging.calibrated(encoder, new_subjects())
    return encoder.to_artifact(), {
        "trained_on": len(examples.counts),
        "held_out": judging.accuracy(encoder, new_subjects()),
        "observed": judging.accuracy(encoder, observed) if observed else None,
        "warnings": [] if encoder.trust.longest_step else [f"{UNTRUSTED} Every subject will be encoded exactly."],
    }


def _planned(design: Design) -> Design:
    """A table with no values is a plan, in which every sample is to be taken."""
    seen = design.observations
    if seen.is_fitted.any():
        return design
    is_taken = (seen.response >= 0) & ~design.events.is_ignored[seen.row]
    if not is_taken.any():
        raise InputError("Every sample has MDV 1, so an encoder has nothing to read. Set MDV to 0 on the samples.")
    return replace(design, observations=replace(seen, is_fitted=is_taken))


def _simulated_examples(
    plan: Design, subjects: Ints, population: Population, rng: np.random.Generator, runtime: Runtime
) -> tuple[Scales, Examples]:
    cells = int(plan.subject_costs[subjects].sum()) * (plan.events.table.shape[1] + plan.timeline.rows.shape[1])
    rounds, parts = np.array_split(subjects, min(math.ceil(cells / ROUND_CELLS), len(subjects))), []
    for done, some in enumerate(rounds):
        runtime.report(stage="simulating for encoder", fraction=done / len(rounds))
        simulated = simulate(plan, some, population, rng, runtime, spread=WIDER)
        if not done:
            scales = Scales.of(simulated.design)
        parts.append(vars(examples_of(simulated, population, scales, runtime)).values())
    return scales, Examples(*map(np.concatenate, zip(*parts, strict=True)))


def _spreads_by_hessian(design: Design, individuals_of: IndividualsOf) -> bool:
    """What exact encoding does for a subject with no censored sample."""
    one = chosen(design, np.zeros(1, np.int64)).fitting_only(False)
    exact = individuals_of(replace(one, structure=replace(one.structure, censored=False)))
    return isinstance(exact.evaluation.parts[0].approximation, Laplace)
