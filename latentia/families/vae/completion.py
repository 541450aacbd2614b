"""Importance sampling over all that is unknown about a case: its latents, and a table's empty cells."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor

from latentia.arithmetic import ARRAYS, Value
from latentia.arrays import Floats
from latentia.distributions.normal import Normal
from latentia.families.synthesis.cases import Cases, blocks
from latentia.families.synthesis.copula import Matrix
from latentia.families.synthesis.table import TableCoding
from latentia.families.vae.network import Autoencoder
from latentia.families.vae.table import TableAutoencoder
from latentia.inference.variational import Posterior, log_weights
from latentia.networks.devices import seeded
from latentia.runtime import Runtime

# Proposals are a little wider than their targets, since one that is too narrow gives weights of endless variance.
WIDENING = 0.5
UNIFORM_SHARE = 0.2


@torch.inference_mode()
def latent_weights(
    network: Autoencoder, cases: Cases, draws: int, generator: torch.Generator, runtime: Runtime
) -> Tensor:
    """Log weights [draw, case] of whole cases."""
    posterior = network.posterior(cases)
    proposal = Posterior(posterior.mean, posterior.sd * _widening(posterior.sd.shape[1]))
    parts = []
    for block in blocks(draws, cases.features[0].numel(), len(cases)):
        runtime.raise_if_cancelled()
        latents = proposal.draw(block.stop - block.start, generator)
        parts.append(log_weights(partial(network.log_likelihood, cases), proposal, latents))
    return torch.cat(parts)


@dataclass(frozen=True)
class Completions:
    rows: slice
    codes: Floats  # [draw, row, code]
    log_weight: Tensor  # [draw, row]


def completions(
    network: TableAutoencoder,
    codes: Floats,
    conditions: Matrix,
    draws: int,
    seed: int,
    runtime: Runtime,
    *,
    may_be_empty: bool,
) -> Iterator[Completions]:
    """Weighted guesses at the codes that are NaN, proposed by the copula. Their mean weight is the row's likelihood."""
    coding, rng, generator = network.coding, np.random.default_rng(seed), seeded(seed)
    for rows in blocks(len(codes), coding.width, draws):
        runtime.report(stage="filling", rows=rows.start)
        guesses, weights = [], []
        for block in blocks(draws, coding.width, rows.stop - rows.start):
            runtime.raise_if_cancelled()
            count = block.stop - block.start
            guessed, scores, log_proposal = _proposed(coding, codes[rows], conditions[rows], count, rng, may_be_empty)
            cases = coding.cases(guessed.reshape(-1, codes.shape[1]), np.tile(conditions[rows], (count, 1)), scores)
            log_weight = latent_weights(network, cases, 1, generator, runtime).view(count, -1)
            guesses.append(guessed)
            weights.append(log_weight.double() - torch.from_numpy(log_proposal))
        yield Completions(rows, np.concatenate(guesses), torch.cat(weights))


def _proposed(
    coding: TableCoding, codes: Floats, conditions: Matrix, draws: int, rng: np.random.Generator, may_be_empty: bool
) -> tuple[Floats, Floats, Floats]:
    """Whole codes [draw, row, code], the scores drawn [draw and row, column], and the log density of each draw."""
    numbers, unknown = len(coding.margins), np.isnan(codes)
    guessed = np.repeat(codes[None], draws, axis=0)
    log_proposal = np.zeros(guessed.shape[:2])
    hidden = unknown[:, coding.owners]
    expected = coding.filled(coding.features(codes), conditions, hidden, np.zeros((1, *hidden.shape)))[0][0]
    for at, choice in enumerate(coding.choices, numbers):
        if not unknown[:, at].any():
            continue
        size = choice.size - (choice.column.missing_share > 0 and not may_be_empty)
        shares = expected[:, choice.features][:, :size].clip(0) + UNIFORM_SHARE / size
        shares /= shares.sum(1, keepdims=True)
        levels = (_strata(draws, len(codes), rng)[..., None] > shares.cumsum(1)[:, :-1]).sum(-1)
        guessed[..., at] = np.where(unknown[:, at], levels, guessed[..., at])
        log_proposal += unknown[:, at] * np.log(shares[np.arange(len(shares)), levels])

    hidden[:, numbers:] = False
    widening = _widening(hidden.sum(1, keepdims=True))
    noise = np.zeros((draws, *hidden.shape))
    noise[:, hidden] = ndtri(_strata(draws, hidden.sum(), rng))
    log_proposal += (hidden * Normal().log_density(ARRAYS, noise * widening, (0.0, widening**2))).sum(-1)
    scores, log_volume = coding.filled(expected, conditions, hidden, noise * widening)
    for at in np.flatnonzero(hidden.any(0)).tolist():
        guessed[:, hidden[:, at], at] = coding.margins[at].values(scores[:, hidden[:, at], at])
    return guessed, np.where(hidden, scores, np.nan).reshape(-1, coding.width), log_proposal - log_volume


def _strata(draws: int, count: int, rng: np.random.Generator) -> Floats:
    """Uniform draws [draw, count], one from each of `draws` equal parts: less noisy than independent ones."""
    parts = rng.permuted(np.repeat(np.arange(draws)[:, None], count, axis=1), axis=0)
    return (parts + rng.uniform(1e-6, 1 - 1e-6, parts.shape)) / draws


def _widening(dimensions: Value) -> Value:
    return 1 + WIDENING / (1 + dimensions)
