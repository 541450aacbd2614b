"""A GAN's defaults, and its training: the non-saturating loss, with a penalty on the critic's slope at real cases."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from latentia.families.gan.network import Generator
from latentia.families.gan.pictures import PictureGenerator
from latentia.families.gan.table import TableGenerator
from latentia.families.specs.generative import MAX_LATENTS, GanSpec
from latentia.families.synthesis.cases import Cases, blocks
from latentia.families.synthesis.network import Architecture, PictureReader
from latentia.families.synthesis.pictures import PictureCoding
from latentia.families.synthesis.preparation import Coding, Material
from latentia.families.synthesis.table import TableCoding
from latentia.inference.training import Objective, Schedule, train
from latentia.networks.augmentation import add_noise, augment_pictures, chosen_augmentations
from latentia.networks.devices import seeded
from latentia.runtime import Runtime

FEATURE_NOISE = 0.25
PICTURE_AUGMENTATIONS = ("shift", "contrast")
COMPARED_CASES = 1_000
SLOPE_PENALTY = 0.1
PENALTY_EVERY = 4
CRITIC_RATE = 2.0


def build(coding: Coding, architecture: Architecture, generator: torch.Generator) -> Generator:
    if isinstance(coding, TableCoding):
        return TableGenerator(coding, architecture, generator)
    return PictureGenerator(coding, architecture, generator)


class Game:
    """The two losses. The generator's step uses the cases that it made for the critic's."""

    def __init__(self, spec: GanSpec, material: Material, network: Generator, generator: torch.Generator) -> None:
        self.network, self.training, self.generator = network, material.training, generator
        sizes, coding = network.architecture, material.coding
        self.critic: nn.Module
        if isinstance(coding, PictureCoding):
            self.critic = PictureReader(coding.shape, 1, sizes, generator)
            self.augmentations = chosen_augmentations(
                PICTURE_AUGMENTATIONS if spec.augment is None else spec.augment, by_default=False
            )
        else:
            self.critic = sizes.dense(sizes.conditions + coding.width, 1, generator)
            self.augmentations = chosen_augmentations(spec.augment, by_default=True)
        self.steps = torch.tensor(0)

    def critic_loss(self, batch: Tensor) -> Tensor:
        cases = self.training[batch]
        self.conditions = cases.conditions
        self.made = self.network(cases.conditions, _latents(self.network, len(cases), self.generator))
        real = self.network.real(cases, self.generator) if isinstance(self.network, TableGenerator) else cases.features
        real, made = self._shown(real), self._shown(self.made.detach())
        self.steps += 1
        is_penalised = int(self.steps) % PENALTY_EVERY == 0
        of_real = self._judged(real.requires_grad_(is_penalised))
        loss = softplus(-of_real).mean() + softplus(self._judged(made)).mean()
        if is_penalised:
            (slope,) = torch.autograd.grad(of_real.sum(), real, create_graph=True)
            penalty = PENALTY_EVERY * SLOPE_PENALTY / 2 * slope.square().sum() / len(cases)
            # It steers the step, and stays out of the learning curve.
            loss = loss + penalty - penalty.detach()
        return loss

    def generator_loss(self, batch: Tensor) -> Tensor:
        return softplus(-self._judged(self._shown(self.made))).mean()

    def _shown(self, features: Tensor) -> Tensor:
        """Real and made cases are changed alike, so the generator has no reason to copy the changes."""
        if isinstance(self.network, PictureGenerator):
            return augment_pictures(features, self.augmentations, self.generator)
        shown = self.network.description(self.conditions, features)
        return add_noise(shown, FEATURE_NOISE, self.generator) if self.augmentations else shown

    def _judged(self, shown: Tensor) -> Tensor:
        return self.critic(self.conditions, shown) if isinstance(self.critic, PictureReader) else self.critic(shown)


def trained(
    spec: GanSpec, material: Material, generator: torch.Generator, runtime: Runtime
) -> tuple[Generator, dict[str, Any]]:
    training = material.training
    architecture, schedule = _defaults(spec, material)
    schedule = schedule.overridden_by(spec, len(training))
    network = build(material.coding, architecture, generator)
    network.calibrate(training.conditions, training.features, generator)
    game = Game(spec, material, network, generator)
    objectives = [
        Objective(game.critic, game.critic_loss, "critic_loss", CRITIC_RATE),
        Objective(network, game.generator_loss, "generator_loss"),
    ]

    @torch.no_grad()
    def validation_loss() -> float:
        return _energy_distance(network, material.validation, seeded(0, runtime.device))

    # The distance is too noisy to pick the best epoch by, so it stops training only when asked to.
    validate = validation_loss if spec.patience else None
    history = train(objectives, len(training), schedule, generator, runtime, validate=validate, carried=[game.steps])
    network.calibrate(training.conditions, training.features, generator)
    return network, {"validation_loss": validation_loss(), **history.summary()}


def _latents(network: Generator, count: int, generator: torch.Generator) -> Tensor:
    return torch.randn(count, network.architecture.latent_dim, generator=generator, device=generator.device)


def _energy_distance(network: Generator, withheld: Cases, generator: torch.Generator) -> float:
    """Zero on average if the generated and withheld cases have one distribution, and above zero otherwise."""
    withheld = withheld[:: 1 + len(withheld) // COMPARED_CASES]
    features = network.real(withheld, generator) if isinstance(network, TableGenerator) else withheld.features
    real = network.description(withheld.conditions, features)
    conditions = withheld.conditions[torch.arange(COMPARED_CASES, device=real.device) % len(withheld)]
    parts = (conditions[block] for block in blocks(COMPARED_CASES, features[0].numel()))
    made = torch.cat([network.description(own, network(own, _latents(network, len(own), generator))) for own in parts])
    within = sum(torch.cdist(part, part).sum() / max(len(part) * (len(part) - 1), 1) for part in (real, made))
    return float(2 * torch.cdist(real, made).mean() - within)


def _defaults(spec: GanSpec, material: Material) -> tuple[Architecture, Schedule]:
    rows = len(material.training)
    common = {"activation": "leaky_relu", "dropout": 0.0}
    if isinstance(material.coding, TableCoding):
        latents = min(material.coding.width, MAX_LATENTS)
        sizes = Architecture.of(spec, material, latent_dim=latents, hidden=[128, 128], **common)
        batch_size = spec.batch_size or int(np.clip(rows // 10, 32, 256 if rows < 100_000 else 1024))
        # A critic that has seen a small table too often rewards copies of it.
        epochs = material.epochs_for(5000, batch_size, 10, int(np.clip(rows // 3, 100, 300)))
        rate = 2.5e-3 * float(np.clip(rows / 1000, 0.3, 1))
        return sizes, Schedule(epochs, batch_size, rate, betas=(0.5, 0.99), anneal=True, averaging=200)
    sizes = Architecture.of(spec, material, latent_dim=32, hidden=[128], **common)
    batch_size = spec.batch_size or 32
    epochs = material.epochs_for(3000, batch_size, 5, 500)
    return sizes, Schedule(epochs, batch_size, 1.5e-3, betas=(0.5, 0.99), anneal=True, averaging=200)
