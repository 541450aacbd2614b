"""Trains a population model on the variational bound, with minibatches of subjects."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from latentia.arrays import Floats
from latentia.errors import FitError
from latentia.families.nlme.estimation import MANY_SUBJECTS, approximation_for
from latentia.families.nlme.individuals import evaluate
from latentia.families.specs import NlmeSpec
from latentia.inference.bound import MOST_STEPS, TOLERANCE, BoundEvaluation, level_off, subject_scales
from latentia.inference.cubature import coarse_rule, fine_rule
from latentia.inference.objective import Iterate, prior_of
from latentia.inference.optimiser import Optimum
from latentia.inference.parameters import Position, Space
from latentia.inference.posteriors import Climb, Draws, Posteriors
from latentia.inference.training import History, Objective, Schedule, train
from latentia.networks.devices import seeded
from latentia.runtime import Runtime
from latentia.solver.design import Design
from latentia.threads import in_threads

BATCH_SIZE = 256
STEPS = 500
REFINING_STEPS, MOST_BATCHES = 40, 10  # from the optimum of another method
LEARNING_RATE = 0.02
WARM_UP_STEPS = 10
STEPS_BETWEEN_VALIDATIONS = 10
# A posterior that the population has left further behind than this is solved again before it gives a gradient.
STALE_GAIN, CATCHING_UP = 1.0, 3


def train_variational(
    design: Design,
    space: Space,
    schedule: Schedule,
    seed: int,
    runtime: Runtime,
    validate: Callable[[Position], float] | None = None,
) -> tuple[Floats, History]:
    """The coordinates at the end, or where `validate` was lowest."""
    position, units = space.at(space.start), space.units(space.start)
    modes = evaluate(design, position.population, approximation_for("variational", design), runtime)
    units[len(space.names) :] *= position.weights.paces
    # A slope on age in days has a far smaller natural step than the space knows.
    slopes = np.flatnonzero(~space.is_bounded[: len(space.names)])
    if len(slopes):
        units[slopes] = subject_scales(modes.scores(position), units)[slopes]
    training = Training(design, space, space.start, units, Posteriors.about_modes(modes), seed, runtime)
    history = training.run(replace(schedule, warm_up=WARM_UP_STEPS), validate)
    return training.coordinates, history


def maximise_bound(
    near: Iterate, spec: NlmeSpec, seed: int, runtime: Runtime, on_step: Callable[[Iterate], None]
) -> Optimum:
    """From another method's optimum. Minibatches cover the distance; steps on all subjects then find the very top."""
    design, space, size = near.evaluation.marginal.design, near.space, len(near.position.population.factor)
    is_large = design.subject_count > MANY_SUBJECTS
    # The errors of many subjects' draws cancel, so that each needs few.
    rule = coarse_rule(size, np.random.default_rng(seed)) if is_large else fine_rule(size)
    climb = Climb(design, rule, TOLERANCE, MOST_STEPS, runtime)
    units = subject_scales(near.scores, space.units(near.coordinates))
    training = Training(design, space, near.coordinates, units, Posteriors.about_modes(near.evaluation), seed, runtime)

    def iterate_at(position: Position) -> Iterate:
        return Iterate(space, near.prior, position, BoundEvaluation(climb, space, position, training.posteriors))

    if len(near.coordinates):
        usual = {"batch_size": max(BATCH_SIZE, math.ceil(design.subject_count / MOST_BATCHES))}
        # With no subjects held out, patience goes by the bound of all.
        validate = (lambda position: iterate_at(position).loss / design.subject_count) if spec.patience else None
        training.run(schedule_for(design, spec, usual, REFINING_STEPS), validate)
    first = iterate_at(space.at(training.coordinates))
    if not (np.isfinite(first.loss) and np.isfinite(first.gradient).all()):
        raise FitError("The bound is not finite where training ended. Lower `learning_rate`, or use `importance`.")
    return level_off(first, first.outer_product if is_large else near.hessian, on_step)


def schedule_for(design: Design, spec: NlmeSpec, usual: dict[str, Any], steps: int = STEPS) -> Schedule:
    batch_size = spec.batch_size or usual.get("batch_size", BATCH_SIZE)
    epochs = math.ceil(steps / math.ceil(design.subject_count / batch_size))
    own = Schedule(epochs, batch_size, LEARNING_RATE, anneal=True)
    return replace(own, **usual).overridden_by(spec, design.subject_count)


class Training(nn.Module):
    """The optimiser moves `offset`, in `units`. It is a vector, and so the schedule's penalties spare it."""

    def __init__(
        self,
        design: Design,
        space: Space,
        start: Floats,
        units: Floats,
        posteriors: Posteriors,
        seed: int,
        runtime: Runtime,
    ) -> None:
        super().__init__()
        self.design, self.space, self.posteriors, self.seed, self.runtime = design, space, posteriors, seed, runtime
        self._start, self._units = torch.tensor(start), torch.tensor(units)
        self._prior, self._steps = prior_of(design.model), torch.zeros((), dtype=torch.int64)
        self.offset = nn.Parameter(torch.zeros_like(self._start))

    @property
    def coordinates(self) -> Floats:
        return self().detach().numpy()

    def forward(self) -> Tensor:
        return self._start + self._units * self.offset

    def run(self, schedule: Schedule, validate: Callable[[Position], float] | None = None) -> History:
        subjects = self.design.subject_count
        stride = math.ceil(STEPS_BETWEEN_VALIDATIONS / math.ceil(subjects / schedule.batch_size))
        epochs: list[int] = []
        held_out = torch.zeros((), dtype=torch.float64)

        def validate_sparingly() -> float:
            """The last loss stands for the epochs between, which therefore never count as the best."""
            if validate and (epochs[-1] in (1, schedule.epochs) or not epochs[-1] % stride):
                held_out.fill_(validate(self.space.at(self.coordinates)))
            return float(held_out)

        with np.errstate(all="ignore"):
            return train(
                [Objective(self, self.loss)],
                subjects,
                schedule,
                seeded(self.seed),
                self.runtime,
                validate=validate_sparingly if validate else None,
                before_epoch=epochs.append,
                carried=[self._steps, held_out, *map(torch.from_numpy, vars(self.posteriors).values())],
            )

    def loss(self, batch: Tensor) -> Tensor:
        """Also moves the posteriors of these subjects."""
        # The mode belongs to one thread, and the solver must round alike on all.
        torch.set_flush_denormal(False)
        coordinates = self()
        position = self.space.at(coordinates.detach().numpy())
        population, count = position.population, self.design.model.cluster_count
        rule = coarse_rule(len(population.factor), np.random.default_rng([self.seed, int(self._steps.add_(1))]))
        catching_up = CATCHING_UP if len(batch) < self.design.subject_count else 0
        climb = Climb(self.design, rule, STALE_GAIN, catching_up, self.runtime)
        shards = climb.shards(np.sort(batch.numpy()))
        found = in_threads(lambda runs: climb.settle(population, runs, self.posteriors[runs]), shards, self.runtime)
        bounds = []
        for runs, settled in zip(shards, found, strict=True):
            self.posteriors[runs] = settled.posteriors
            by_cluster = settled.draws.bound(population, SolvedDraws.apply(coordinates, position, settled.draws))
            by_cluster = by_cluster.reshape(-1, count)
            # A subject that cannot be solved just now sits the step out. The verdict on the fit takes in everyone.
            bounds.append(by_cluster[by_cluster.isfinite().any(1)].logsumexp(1))
        prior_loss, prior_gradient = self._prior(position)
        prior = prior_loss + ((coordinates - coordinates.detach()) * torch.from_numpy(prior_gradient)).sum()
        return prior / self.design.subject_count - torch.cat(bounds).mean()


class SolvedDraws(torch.autograd.Function):
    """The solver's log-likelihoods [draws, runs], as a function of the coordinates.

    The bound scales the latents by the prior as it now stands, so the gradient through the prior is given here too.
    """

    @staticmethod
    def forward(context: Any, coordinates: Tensor, position: Position, draws: Draws) -> Tensor:
        context.position, context.draws = position, draws
        return torch.from_numpy(draws.log_likelihood.T)

    @staticmethod
    def backward(context: Any, cotangent: Tensor) -> tuple[Tensor, None, None]:
        if torch.is_grad_enabled():
            raise RuntimeError("The solver gives torch first derivatives only. Remove `create_graph`.")
        gradient = -context.draws.scores(context.position, cotangent.numpy().T, summed=True)[0]
        return torch.from_numpy(gradient), None, None
