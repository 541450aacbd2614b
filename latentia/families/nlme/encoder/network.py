"""The encoder's network, and its training on plain arrays. It imports no solver.

Each sample gives a direction in the space of the latents, and some readings along it. A ridge regression joins them, as
it would exactly in a linear-Gaussian model, so that any number of samples can be weighed. A second network corrects
the result, and gives the risk that it is far off, which is high where a subject may have two modes.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from latentia.arrays import Floats
from latentia.families.nlme.encoder.layout import NOTES, READINGS, SAMPLE_LAYERS, SUBJECT_LAYERS, Examples
from latentia.inference.training import Objective, Schedule, train
from latentia.networks.devices import start_training
from latentia.networks.layers import dense
from latentia.networks.weights import weights_of
from latentia.runtime import Runtime

BATCHES, LEAST_BATCH = 200, 32
LEARNING_RATE = 6e-3
# A guess is a miss if it is this many posterior standard deviations off, and this many of the prior's.
MISS, PRIOR_MISS = 1.5, 0.5
RISK_WEIGHT = 0.5
LEAST_VARIANCE = 0.01  # of a combination of standardised features, before it is stretched


class SetNetwork(nn.Module):
    def __init__(self, features: int, clusters: int, size: int, generator: torch.Generator) -> None:
        super().__init__()
        self.clusters, self.size = clusters, size
        summary = size * (READINGS + 1) + NOTES + 1
        self.sample = dense(features, SAMPLE_LAYERS, size + READINGS + NOTES, activation="relu", generator=generator)
        self.subject = dense(summary, SUBJECT_LAYERS, clusters * size + 1, activation="relu", generator=generator)

    def forward(self, features: Tensor, is_real: Tensor) -> tuple[Tensor, Tensor]:
        """The guesses, and the log odds of a miss.

        `is_real` [subjects, most samples] has a true cell for each row of `features`.
        """
        said = self.sample(features)
        # Padded, since a GPU adds scattered rows in a varying order.
        padded = said.new_zeros(is_real.numel(), said.shape[1]).index_copy(0, is_real.ravel().nonzero()[:, 0], said)
        sites, notes = padded.unflatten(0, is_real.shape).split([self.size + READINGS, NOTES], dim=2)
        gram, pulls = (sites[..., : self.size].mT @ sites).double().split([self.size, READINGS], dim=2)
        precision = gram + torch.eye(self.size, device=gram.device)
        solved = torch.linalg.solve(precision, pulls).float()
        counts = is_real.sum(dim=1, keepdim=True) + 1.0
        strengths = precision.diagonal(dim1=1, dim2=2).float().log()
        summary = torch.cat([solved.flatten(1), strengths, notes.sum(dim=1) / counts, counts.log()], dim=1)
        out = self.subject(summary)
        return solved[:, None, :, 0] + out[:, :-1].unflatten(1, (self.clusters, self.size)), out[:, -1]


def train_network(examples: Examples, epochs: int, seed: int, runtime: Runtime) -> dict[str, Floats]:
    """The weights, with the scaling of the features folded into the first layer."""
    # One thread, since torch's digits depend on their number, and layers this small gain little from more.
    generator = start_training(replace(runtime, threads=1), seed)
    centre, whitening = _whitening(examples.features)
    features, modes, metrics = (
        torch.tensor(array, dtype=torch.float32, device=generator.device)
        for array in ((examples.features - centre) @ whitening, examples.modes, examples.metrics)
    )
    counts = torch.tensor(examples.counts, device=generator.device)
    first = counts.cumsum(0) - counts
    network = SetNetwork(features.shape[1], *examples.modes.shape[1:], generator)  # type: ignore[call-arg]

    def loss(batch: Tensor) -> Tensor:
        places = torch.arange(int(counts[batch].max()), device=batch.device)
        is_real = places < counts[batch, None]
        guesses, risks = network(features[(first[batch, None] + places)[is_real]], is_real)
        gaps = guesses - modes[batch]
        squares = (metrics[batch] * gaps[..., None, :]).sum(dim=3).square().sum(dim=2)
        misses = ((squares > MISS**2) & (gaps.square().sum(dim=2) > PRIOR_MISS**2)).any(dim=1)
        # Linear in a large error, so that the few subjects with a stray mode do not steer the rest.
        return (1 + squares).sqrt().mean() - 1 + RISK_WEIGHT * binary_cross_entropy_with_logits(risks, misses.float())

    schedule = Schedule(epochs, max(len(counts) // BATCHES, LEAST_BATCH), LEARNING_RATE, anneal=True, betas=(0.9, 0.99))
    labels = {"stage": "training encoder"}
    train([Objective(network, loss)], len(counts), schedule, generator, runtime, labels=labels, carried=[])
    weights = weights_of(network)
    weights["sample.0.weight"] = weights["sample.0.weight"] @ whitening.T
    weights["sample.0.bias"] -= weights["sample.0.weight"] @ centre
    return weights


def _whitening(features: Floats) -> tuple[Floats, Floats]:
    """Values, doses and times go together, and what tells of the latents is their small differences."""
    centre = features.mean(axis=0, dtype=float)
    varies = np.ptp(features, axis=0) > 0
    covariance = np.cov(features[:: math.ceil(len(features) / 200_000)], rowvar=False)
    scales = varies / np.maximum(features.std(axis=0, dtype=float), 1e-2)
    variances, axes = np.linalg.eigh(covariance * np.outer(scales, scales))
    matrix = scales[:, None] * (axes / np.sqrt(variances + LEAST_VARIANCE)) @ axes.T
    return centre.astype(np.float32), matrix.astype(np.float32)
