"""The one training loop: minibatch descent on one loss, or on several in turn, with early stopping."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Any, Self

import torch
from torch import Tensor, nn

from latentia.errors import FitError
from latentia.families.specs.network import TrainingSpec
from latentia.inference import snapshots
from latentia.inference.curves import thinned
from latentia.runtime import Runtime

SGD_MOMENTUM = 0.9
# SGD's steps shrink with the gradient and Adam's do not, so a family's default rate, made for Adam, is too timid.
SGD_RATE_FACTOR = 3
# A loss that stays this far above where it began has diverged, even if it is still finite.
RUNAWAY_FACTOR = 1e3


@dataclass(frozen=True)
class Objective:
    """A loss, and the network whose parameters descend it. No other network's parameters get a gradient from it.

    `loss` takes the positions of a minibatch's units (rows or subjects) and gives their mean loss.
    """

    network: nn.Module
    loss: Callable[[Tensor], Tensor]
    name: str = "loss"
    rate_factor: float = 1.0


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch_size: int
    learning_rate: float
    patience: int | None = None  # None: every epoch runs, and the best is kept
    min_gain: float = 0.0  # a smaller fall in the validation loss does not renew the patience
    optimizer: str = "adam"
    betas: tuple[float, float] = (0.9, 0.999)
    l1: float = 0.0
    l2: float = 0.0
    weight_decay: float = 0.0  # AdamW's, which is no part of the loss
    anneal: bool = False  # lower the rate along a cosine, to zero at the last epoch
    warm_up: int = 0  # raise the rate from zero over this many steps, since Adam's first steps are all full length
    averaging: float = 0.0  # validate and keep a moving average of the weights, over about this many steps

    def overridden_by(self, spec: TrainingSpec, units: int) -> Self:
        """These defaults, with whatever the user has set. `units` counts the training rows, for a prior's weight."""
        names = {"epochs", "batch_size", "learning_rate", "patience", "optimizer", "l1", "l2"}
        given = spec.model_dump(include=names, exclude_none=True)
        if spec.optimizer == "sgd":
            given.setdefault("learning_rate", SGD_RATE_FACTOR * self.learning_rate)
        if spec.weight_prior or given.keys() & {"l1", "l2"}:
            given = {"l1": 0.0, "l2": 0.0, "weight_decay": 0.0} | given
        if spec.weight_prior:
            l1, l2 = spec.weight_prior.penalties
            given |= {"l1": given["l1"] + l1 / units, "l2": given["l2"] + l2 / units}
        return replace(self, **given)


@dataclass(frozen=True)
class History:
    """`curve` has `epoch`, each objective's mean loss under its name, and any `validation_loss`. No penalties."""

    curve: list[dict[str, float]]
    best_epoch: int
    validation_loss: float | None
    stopped_early: bool

    def summary(self) -> dict[str, Any]:
        return {
            "epochs": len(self.curve),
            "best_epoch": self.best_epoch,
            "stopped_early": self.stopped_early,
            "learning_curve": thinned(self.curve),
        }


def train(
    objectives: Sequence[Objective],
    units: int,
    schedule: Schedule,
    generator: torch.Generator,
    runtime: Runtime,
    *,
    validate: Callable[[], float | Tensor] | None = None,
    before_epoch: Callable[[int], None] = lambda epoch: None,
    labels: Mapping[str, Any] | None = None,
    carried: Sequence[Tensor] | None = None,
) -> History:
    """Leave the networks in eval mode, at the epoch where `validate` was lowest, or else at the last.

    `validate` runs in eval mode without gradients. Epochs count from 1, and `labels` join each progress report.

    `carried` lists all that the losses and `validate` keep from one epoch to the next, beside the networks and the
    generator, as tensors that they change in place. Giving it, even empty, lets the runtime's checkpoints be used.
    """
    run = _Run(objectives, schedule, generator, carried or ())
    networks, descents, average = run.networks, run.descents, run.average
    batches = math.ceil(units / schedule.batch_size)
    labels = {"stage": "training", **(labels or {})}
    if checkpoints := None if carried is None else runtime.checkpoints:
        name = checkpoints.next_name(run.fingerprint())
        if saved := checkpoints.read(name):
            run.restore(saved)
            labels["resumed_after_epoch"] = len(run.course.curve)
    course = run.course

    while not course.has_ended:
        epoch = len(course.curve) + 1
        before_epoch(epoch)
        networks.train()
        pace = (1 + math.cos(math.pi * (epoch - 1) / schedule.epochs)) / 2 if schedule.anneal else 1.0
        with _flushing_denormals():
            # Batches of nearly equal size, since a last one of a single row would be a wild step.
            for batch in torch.randperm(units, generator=generator, device=generator.device).tensor_split(batches):
                runtime.raise_if_cancelled()
                for descent in descents:
                    descent.step(batch, pace)
                average.update()
        networks.eval()
        point = {descent.objective.name: descent.finish_epoch(epoch) for descent in descents}

        with average.in_place():
            if validate:
                point["validation_loss"] = loss = float(validate())
                if not math.isfinite(loss):
                    raise _diverged(epoch, "validation loss", loss, schedule)
                if loss < course.loss_to_beat:
                    course.loss_to_beat, course.last_gain = loss - schedule.min_gain, epoch
            if (loss < course.best_loss) if validate else (epoch == schedule.epochs):
                course.best_loss, course.best_epoch = point.get("validation_loss", math.inf), epoch
                run.best_state = {key: tensor.clone() for key, tensor in networks.state_dict().items()}
        course.curve.append({"epoch": epoch, **point})
        is_stale = bool(validate and schedule.patience and epoch - course.last_gain >= schedule.patience)
        course.has_ended = is_stale or epoch == schedule.epochs
        if checkpoints and (course.has_ended or checkpoints.is_due()):
            checkpoints.keep(name, run.snapshot())
        runtime.report(**labels, epochs=schedule.epochs, **course.curve[-1])

    networks.eval()
    networks.load_state_dict(run.best_state)
    networks.zero_grad()
    stopped_early = len(course.curve) < schedule.epochs
    return History(course.curve, course.best_epoch, course.best_loss if validate else None, stopped_early)


def warm_up_training() -> None:
    """Torch takes seconds to import what its first optimiser needs."""
    torch.optim.AdamW([torch.zeros(1, requires_grad=True)], fused=True).step()


@dataclass
class _Course:
    curve: list[dict[str, float]] = field(default_factory=list)
    best_loss: float = math.inf
    best_epoch: int = 0
    loss_to_beat: float = math.inf
    last_gain: int = 0
    has_ended: bool = False


class _Run:
    """All that a training holds between two epochs."""

    def __init__(
        self, objectives: Sequence[Objective], schedule: Schedule, generator: torch.Generator, carried: Sequence[Tensor]
    ) -> None:
        self.schedule, self.generator = schedule, generator
        self.carried = {str(place): tensor for place, tensor in enumerate(carried)}
        self.networks = nn.ModuleList(objective.network for objective in objectives)
        self.descents = [_Descent(objective, schedule) for objective in objectives]
        self.average = _Average(self.networks, schedule.averaging)
        self.course = _Course()
        self.best_state: snapshots.Group = {}

    def fingerprint(self) -> str:
        """Of the start. A run that starts otherwise, say on another kind of device, must not take this one's place."""
        return sha256(repr(self.schedule).encode() + self.snapshot()).hexdigest()

    def snapshot(self) -> bytes:
        groups = {"best": self.best_state, "carried": self.carried, "generator": {"state": self.generator.get_state()}}
        if not self.course.has_ended:
            groups |= {"networks": self.networks.state_dict(), "means": self.average.by_place()}
            groups |= {f"optimiser {place}": descent.moments() for place, descent in enumerate(self.descents)}
        counts = {"steps": self.average.steps, "first_losses": [descent.first_loss for descent in self.descents]}
        return snapshots.pack({"course": vars(self.course), **counts}, groups)

    def restore(self, snapshot: bytes) -> None:
        facts, groups = snapshots.unpack(snapshot)
        self.course, self.best_state = _Course(**facts["course"]), groups["best"]
        self.generator.set_state(groups["generator"]["state"])
        _fill(self.carried, groups["carried"])
        if self.course.has_ended:
            return
        self.networks.load_state_dict(groups["networks"])
        _fill(self.average.by_place(), groups["means"])
        self.average.steps = facts["steps"]
        for place, descent in enumerate(self.descents):
            descent.steps, descent.first_loss = facts["steps"], facts["first_losses"][place]
            descent.load_moments(groups[f"optimiser {place}"])


def _fill(tensors: snapshots.Group, saved: snapshots.Group) -> None:
    for name, tensor in tensors.items():
        tensor.copy_(saved[name])


class _Descent:
    """One objective's optimiser. Losses stay on the device until the epoch ends."""

    def __init__(self, objective: Objective, schedule: Schedule) -> None:
        self.objective = objective
        self.schedule = schedule
        self.parameters = [parameter for parameter in objective.network.parameters() if parameter.requires_grad]
        # Penalties spare biases and scales.
        self.weights = [parameter for parameter in self.parameters if parameter.ndim > 1]
        others = [parameter for parameter in self.parameters if parameter.ndim <= 1]
        groups: list[dict[str, Any]] = [
            {"params": self.weights, "weight_decay": schedule.weight_decay},
            {"params": others},
        ]
        self.optimiser: torch.optim.Optimizer = (
            torch.optim.AdamW(groups, betas=schedule.betas, weight_decay=0, fused=True)
            if schedule.optimizer == "adam"
            else torch.optim.SGD(self.parameters, momentum=SGD_MOMENTUM, fused=True)
        )
        self.losses: list[Tensor] = []
        self.first_loss: float | None = None
        self.steps = 0

    def step(self, batch: Tensor, pace: float) -> None:
        for parameter in self.parameters:
            parameter.grad = None
        loss = self.objective.loss(batch)
        loss.backward(inputs=self.parameters)
        self.losses.append(loss.detach())
        if self.schedule.l1 or self.schedule.l2:
            self._penalise()
        self.steps += 1
        pace *= min(self.steps / (self.schedule.warm_up or 1), 1)
        for group in self.optimiser.param_groups:
            group["lr"] = pace * self.objective.rate_factor * self.schedule.learning_rate
        self.optimiser.step()

    def _penalise(self) -> None:
        weights = [weight.detach() for weight in self.weights if weight.grad is not None]
        gradients = [weight.grad for weight in self.weights if weight.grad is not None]
        if self.schedule.l1:
            torch._foreach_add_(gradients, torch._foreach_sign(weights), alpha=self.schedule.l1)
        if self.schedule.l2:
            torch._foreach_add_(gradients, weights, alpha=2 * self.schedule.l2)

    def finish_epoch(self, epoch: int) -> float:
        losses = torch.stack(self.losses).cpu()
        self.losses.clear()
        if self.first_loss is None:
            self.first_loss = float(losses[0])
        mean = float(losses.mean())
        if not math.isfinite(mean) or losses.median() > RUNAWAY_FACTOR * (1 + abs(self.first_loss)):
            raise _diverged(epoch, self.objective.name.replace("_", " "), mean, self.schedule)
        return mean

    def moments(self) -> snapshots.Group:
        state = self.optimiser.state_dict()["state"]
        return {f"{place} {name}": tensor for place, own in state.items() for name, tensor in own.items()}

    def load_moments(self, moments: snapshots.Group) -> None:
        state: dict[int, snapshots.Group] = {}
        for key, tensor in moments.items():
            place, name = key.split()
            state.setdefault(int(place), {})[name] = tensor.clone()
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": state})


class _Average:
    """An exponential moving average of the weights, whose window grows from one step so that it forgets the start."""

    def __init__(self, networks: nn.Module, window: float) -> None:
        self.window = window
        self.steps = 0
        self.live = [tensor for tensor in networks.state_dict().values() if window and tensor.is_floating_point()]
        self.means = [tensor.clone() for tensor in self.live]

    def by_place(self) -> snapshots.Group:
        return {str(place): mean for place, mean in enumerate(self.means)}

    def update(self) -> None:
        self.steps += 1
        if self.live:
            torch._foreach_lerp_(self.means, self.live, 1 / max(1, min(self.window, self.steps / 5)))

    @contextmanager
    def in_place(self) -> Iterator[None]:
        with torch.no_grad():
            self._swap()
            yield
            self._swap()

    def _swap(self) -> None:
        for mean, tensor in zip(self.means, self.live, strict=True):
            held = tensor.clone()
            tensor.copy_(mean)
            mean.copy_(held)


@contextmanager
def _flushing_denormals() -> Iterator[None]:
    """Adam's moments for a dead unit decay into denormal numbers, which are many times slower on some CPUs."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def _diverged(epoch: int, what: str, value: float, schedule: Schedule) -> FitError:
    return FitError(
        f"Training diverged in epoch {epoch}: the {what} became {value:.3g}. Lower `learning_rate` from "
        f"{schedule.learning_rate:g}, say to {min(schedule.learning_rate / 10, 0.01):g}, and look for extreme values "
        "in the data."
    )
