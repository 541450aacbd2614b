"""Trains the ensemble, and calibrates it on the rows that its members did not see."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from latentia.arrays import Floats
from latentia.families.specs.supervised import SupervisedSpec
from latentia.families.supervised.calibration import FairOutputs, calibrate, coverage_doubts
from latentia.families.supervised.defaults import architecture_for, schedule_for
from latentia.families.supervised.evidence import Evidence
from latentia.families.supervised.likelihood import Likelihood
from latentia.families.supervised.network import Architecture, Member, in_batches
from latentia.families.supervised.reader import Inputs, Reader
from latentia.families.supervised.study import Study
from latentia.families.supervised.targets import log_jacobians
from latentia.inference.splits import Positions
from latentia.inference.training import History, Objective, Schedule, train
from latentia.networks.augmentation import add_noise, augment_pictures, chosen_augmentations
from latentia.networks.devices import start_training
from latentia.runtime import Runtime

FEATURE_NOISE = 0.1
PILOT_SHARE = 0.25
# In standard errors: how much worse mirrored pictures must do to show that left and right matter.
HANDEDNESS = 3.0


@dataclass(frozen=True)
class Trainer:
    study: Study
    reader: Reader
    inputs: Inputs
    labels: Tensor
    likelihood: Likelihood
    generator: torch.Generator
    runtime: Runtime

    def member(
        self,
        architecture: Architecture,
        schedule: Schedule,
        changes: tuple[str, ...],
        withheld: Positions,
        **labels: Any,
    ) -> tuple[Member, History, Tensor]:
        """A trained network, its history, and fair outputs for the withheld rows."""
        trained = np.delete(np.arange(len(self.labels)), withheld)
        rows, (validation, answers) = torch.from_numpy(trained).to(self.generator.device), self.rows(withheld)
        member = Member(architecture, self.reader, self.likelihood.width, self.generator)
        member.start_at(self.likelihood, self.study.labels[self.study.training], schedule.optimizer)
        fair = FairOutputs(len(withheld), self.likelihood.width, self.generator.device)

        def loss(batch: Tensor) -> Tensor:
            chosen = rows.index_select(0, batch)
            outputs = member(self._augmented(self.inputs.take(chosen), changes))
            return -self.likelihood.log_density(outputs, self.labels.index_select(0, chosen)).mean()

        def validate() -> Tensor:
            outputs = in_batches(member, validation, self.runtime)
            losses = -self.likelihood.log_density(outputs, answers)
            fair.offer(outputs, losses)
            return losses.mean()

        objectives = [Objective(member, loss)]
        history = train(
            objectives,
            len(rows),
            schedule,
            self.generator,
            self.runtime,
            validate=validate,
            labels=labels,
            carried=[fair.outputs, fair.best],
        )
        return member.requires_grad_(False), history, fair.outputs

    def rows(self, positions: Positions) -> tuple[Inputs, Tensor]:
        chosen = torch.from_numpy(positions).to(self.generator.device)
        return self.inputs.take(chosen), self.labels.index_select(0, chosen)

    def losses(self, member: Member, inputs: Inputs, labels: Tensor) -> Tensor:
        return -self.likelihood.log_density(in_batches(member, inputs, self.runtime), labels)

    def sides_matter(self, architecture: Architecture, schedule: Schedule, changes: tuple[str, ...]) -> bool:
        """Whether a network that has seen no mirror images does worse on them, as it would for digits or sides."""
        brief = replace(schedule, epochs=max(round(PILOT_SHARE * schedule.epochs), 1))
        unflipped, withheld = tuple(kind for kind in changes if kind != "flip"), self.study.withheld[0]
        pilot, *_ = self.member(architecture, brief, unflipped, withheld, stage="trying mirror images")
        inputs, labels = self.rows(withheld)
        harm = self.losses(pilot, inputs.flipped(), labels) - self.losses(pilot, inputs, labels)
        return bool(harm.mean() > HANDEDNESS * harm.std(correction=0) / len(harm) ** 0.5)

    def _augmented(self, inputs: Inputs, changes: tuple[str, ...]) -> Inputs:
        features = add_noise(inputs.features, FEATURE_NOISE, self.generator) if "noise" in changes else inputs.features
        return Inputs(features, [augment_pictures(pixels, changes, self.generator) for pixels in inputs.pictures])


def fit_ensemble(
    spec: SupervisedSpec, study: Study, seed: int, runtime: Runtime
) -> tuple[Reader, Architecture, list[Member], Evidence | None, dict[str, Any]]:
    """The members come back on the CPU, with the fit's summary."""
    generator = start_training(runtime, seed)
    device, rows = generator.device, len(study.frame) - len(study.withheld[0])
    runtime.report(stage="reading the inputs")
    reader, inputs = Reader.learn(spec, study.sources, study.frame, study.molecules, study.training, runtime)
    labels = torch.tensor(study.labels, dtype=torch.float32, device=device)
    trainer = Trainer(study, reader, inputs.to(device), labels, Likelihood(study.targets, device), generator, runtime)

    architecture, schedule = architecture_for(spec, study.sources, rows), schedule_for(spec, study.sources, rows)
    changes = chosen_augmentations(spec.augment, by_default=bool(reader.shapes))
    if changes and not reader.shapes:
        changes = ("noise",)
    if (
        "flip" in changes
        and not isinstance(spec.augment, list)
        and trainer.sides_matter(architecture, schedule, changes)
    ):
        changes = tuple(kind for kind in changes if kind != "flip")
    architecture = replace(architecture, mirrored="flip" in changes)

    members, histories = [], []
    totals, counts = torch.zeros(len(labels), trainer.likelihood.width), torch.zeros(len(labels), 1)
    for number, withheld in enumerate(study.withheld, 1):
        member, history, fair = trainer.member(
            architecture, schedule, changes, withheld, member=number, members=len(study.withheld)
        )
        totals[withheld] += fair.cpu()
        counts[withheld] += 1
        members.append(member.cpu())
        histories.append(history)

    runtime.report(stage="calibrating")
    likelihood, unseen, outputs, labels = Likelihood(study.targets), counts[:, 0] > 0, totals / counts, labels.cpu()
    gain, shift = calibrate(likelihood, outputs[unseen], labels[unseen])
    for member in members:
        member.rescale(gain, shift)
    pool, blind, evidence = study.pool, likelihood.start(study.labels[study.training])[0], None
    sizes = pool.sizes(unseen)
    outputs, answers = pool.mean(gain * outputs + shift, unseen)[sizes > 0], labels[pool.firsts][sizes > 0]
    if pool.column:
        evidence = Evidence.learn(likelihood, blind, outputs, sizes[sizes > 0], answers)
        outputs = evidence.combined(likelihood, outputs.double(), sizes[sizes > 0])
    losses, blind_losses = (_row_losses(study, likelihood, own, answers) for own in (outputs, blind))
    summary = {
        "rows": {"training": int(study.training.sum()), "withheld": int(unseen.sum())},
        "kept_whole": study.kept_whole,
        "validation_loss": float(losses.mean()),
        "loss_without_inputs": float(blind_losses.mean()),
        "settings": {"ensemble": len(members), "augment": list(changes), "image_shapes": reader.shapes}
        | {name: value for name, value in asdict(architecture).items() if name != "mirrored"}
        | {name: getattr(schedule, name) for name in ("optimizer", "learning_rate", "batch_size", "epochs", "patience")}
        | {name: getattr(schedule, name) for name in ("l1", "l2", "weight_decay")},
        "members": [history.summary() for history in histories],
        "warnings": study.warnings
        + _doubts(blind_losses - losses, schedule, histories)
        + coverage_doubts(likelihood, answers),
    }
    return reader, architecture, members, evidence, summary


def _row_losses(study: Study, likelihood: Likelihood, outputs: Tensor, labels: Tensor) -> Floats:
    """Negative log-likelihoods in the targets' own units."""
    outputs, labels = outputs.double().expand(len(labels), -1), labels.double()
    return -likelihood.log_density(outputs, labels).numpy() - log_jacobians(study.targets, labels.numpy())


def _doubts(gains: Floats, schedule: Schedule, histories: list[History]) -> list[str]:
    doubts = []
    if gains.mean() <= 2 * gains.std() / len(gains) ** 0.5:
        doubts.append(
            "On withheld rows the model does no better, beyond chance, than one that ignores the inputs. "
            "They may say little about the targets; or try more rows, or a lower `learning_rate`."
        )
    if not schedule.anneal and all(history.best_epoch == schedule.epochs for history in histories):
        doubts.append(f"The fit was still improving when it ended at epoch {schedule.epochs}. Raise `epochs`.")
    return doubts
