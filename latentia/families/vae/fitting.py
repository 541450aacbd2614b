"""A VAE's defaults, and its training."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from latentia.families.specs.generative import VaeSpec
from latentia.families.synthesis.cases import blocks
from latentia.families.synthesis.network import Architecture
from latentia.families.synthesis.preparation import Coding, Material
from latentia.families.synthesis.table import TableCoding
from latentia.families.vae.network import Autoencoder
from latentia.families.vae.pictures import PictureAutoencoder
from latentia.families.vae.table import SKETCH_VARIANCE, TableAutoencoder
from latentia.inference.training import Objective, Schedule, train
from latentia.inference.variational import evidence_bound
from latentia.networks.augmentation import add_noise, augment_pictures, chosen_augmentations
from latentia.networks.devices import seeded
from latentia.runtime import Runtime

MOST_CHOSEN_LATENTS = 32
FEATURE_NOISE = 0.05
ACTIVE_DIVERGENCE = 0.05  # nats


def build(coding: Coding, architecture: Architecture, generator: torch.Generator) -> Autoencoder:
    if isinstance(coding, TableCoding):
        return TableAutoencoder(coding, architecture, generator)
    return PictureAutoencoder(coding, architecture, generator)


def trained(
    spec: VaeSpec, material: Material, generator: torch.Generator, runtime: Runtime
) -> tuple[Autoencoder, dict[str, Any]]:
    training, validation = material.training, material.validation
    architecture, schedule = _defaults(spec, material)
    network = build(material.coding, architecture, generator)
    if isinstance(network, PictureAutoencoder):
        network.start_from(training[:: 1 + len(training) // 2000])
    augmentations = chosen_augmentations(spec.augment, by_default=False)

    def loss(batch: Tensor) -> Tensor:
        cases = seen = training[batch]
        if augmentations and isinstance(network, PictureAutoencoder):
            cases = seen = replace(cases, features=augment_pictures(cases.features, augmentations, generator))
        elif augmentations:
            seen = replace(cases, features=add_noise(cases.features, FEATURE_NOISE, generator))
        posterior = network.posterior(seen)
        return -network.objective(cases, posterior, posterior.draw(1, generator)).mean()

    def validation_loss() -> Tensor:
        # The same noise at every epoch, so that only the weights change the loss.
        noise, draws = seeded(0, runtime.device), int(np.clip(200 // len(validation), 1, 8))
        bounds = []
        for block in blocks(len(validation), material.coding.width, draws):
            posterior = network.posterior(cases := validation[block])
            bounds.append(
                evidence_bound(partial(network.log_likelihood, cases), posterior, posterior.draw(draws, noise))
            )
        return -torch.cat(bounds).mean()

    schedule = schedule.overridden_by(spec, len(training))
    objectives = [Objective(network, loss)]
    history = train(objectives, len(training), schedule, generator, runtime, validate=validation_loss, carried=[])
    with torch.no_grad():
        divergence = network.posterior(validation[next(blocks(len(validation), material.coding.width))]).divergence()
    active = int((divergence.mean(0) > ACTIVE_DIVERGENCE).sum())
    return network, {"validation_loss": history.validation_loss, "active_latents": active, **history.summary()}


def _defaults(spec: VaeSpec, material: Material) -> tuple[Architecture, Schedule]:
    rows = len(material.training)
    if isinstance(material.coding, TableCoding):
        variances = material.coding.copula.given(material.conditions.width).variances
        latents = int(np.clip((variances > 1.25 * SKETCH_VARIANCE).sum(), min(2, len(variances)), MOST_CHOSEN_LATENTS))
        # Sharp corners fit exact relations best, once there are rows enough to place them.
        activation = "relu" if rows > 2000 else "silu"
        sizes = Architecture.of(
            spec, material, latent_dim=latents, hidden=[192, 192], activation=activation, dropout=0.15
        )
        batch_size = spec.batch_size or int(np.clip(rows // 10, 32, 256 if rows < 100_000 else 1024))
        epochs = material.epochs_for(2000, batch_size, 10, 200)
        # Adam moves every weight alike, so a step that suits a narrow table would undo a wide one's start.
        rate = 1e-2 * min(1, 20 / max(len(material.coding.margins), 1))
        return sizes, Schedule(epochs, batch_size, rate, patience=50, weight_decay=0.05, anneal=True, averaging=50)
    sizes = Architecture.of(spec, material, latent_dim=24, hidden=[128], activation="silu", dropout=0.0)
    batch_size = spec.batch_size or 32
    epochs = material.epochs_for(1500, batch_size, 10, 200)
    return sizes, Schedule(epochs, batch_size, 2e-3, patience=30, weight_decay=0.05, anneal=True, averaging=50)
