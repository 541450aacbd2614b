"""The GAN for tables. The generator starts as the copula, and both networks work where the copula is round."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.special import ndtr, ndtri

from latentia.families.gan.network import Generator
from latentia.families.synthesis.cases import Cases, as_tensor, joined
from latentia.families.synthesis.network import Architecture, silenced
from latentia.families.synthesis.table import TableCoding
from latentia.inference.variational import LogLikelihood

# Added to variances, so that an exact relation or a rare level does not take all of the critic's attention.
SCORE_FLOOR = 0.01
LEVEL_FLOOR = 0.2
SHARPNESS = 2.0  # the spread of the logits through which gradients pass
TOLERANCE = 0.1  # the distance in scores that counts as one standard deviation when inverting
LEVEL_WEIGHT = 4
SURE_EXCLUSION = 6  # a pair of levels is never drawn if chance would have given it this many rows, and it has none
CALIBRATION_CELLS = 4_000_000
CALIBRATION_ROUNDS = 60
SCORE_GRID = np.linspace(-3.5, 3.5, 57)


class TableGenerator(Generator):
    offset: Tensor
    loadings: Tensor  # from conditions and latents
    colouring: Tensor
    whitening: Tensor
    slopes: Tensor
    gains: Tensor
    level_shifts: Tensor
    quantiles: Tensor  # [column, point]: the raw outputs that become the scores of SCORE_GRID

    def __init__(self, coding: TableCoding, sizes: Architecture, generator: torch.Generator) -> None:
        super().__init__(sizes)
        self.coding = coding
        self.numbers = len(coding.margins)
        self.correction = silenced(
            sizes.dense(sizes.conditions + sizes.latent_dim, coding.width, generator, dropout=False)
        )
        parts = coding.copula.given(sizes.conditions)
        factors = (parts.axes * np.sqrt(parts.variances)[:, None])[: sizes.latent_dim]
        floors = np.where(np.arange(coding.width) < self.numbers, SCORE_FLOOR, LEVEL_FLOOR)
        variances, axes = np.linalg.eigh((parts.axes.T * parts.variances) @ parts.axes + np.diag(floors))
        level_sd = np.sqrt(coding.copula.covariance.diagonal()[sizes.conditions + self.numbers :])
        constants = {
            "offset": parts.offset,
            "slopes": parts.slopes,
            "loadings": np.vstack([parts.slopes, np.pad(factors, ((0, sizes.latent_dim - len(factors)), (0, 0)))]),
            "colouring": (axes * np.sqrt(variances)) @ axes.T,
            "whitening": (axes / np.sqrt(variances)) @ axes.T,
            "gains": 1 / level_sd,
            "level_shifts": np.zeros(coding.width - self.numbers),
            "quantiles": np.tile(SCORE_GRID, (self.numbers, 1)),
        }
        for name, value in constants.items():
            self.constant(name, as_tensor(value), generator)
        # Choices of one size are handled together.
        self.sizes = sorted({choice.size for choice in coding.choices})
        groups = [
            [np.arange(choice.features.start, choice.features.stop) for choice in coding.choices if choice.size == size]
            for size in self.sizes
        ]
        self.counts = [len(group) * size for group, size in zip(groups, self.sizes, strict=True)]
        grouped = np.array([place - self.numbers for group in groups for own in group for place in own], np.int64)
        self.constant("grouped", torch.tensor(grouped), generator, stored=False)
        self.constant("ungrouped", torch.tensor(np.argsort(grouped)), generator, stored=False)

    def forward(self, conditions: Tensor, latents: Tensor) -> Tensor:
        scores, logits = self._raw(conditions, latents)
        soft = self._by_choice(logits, _softened)
        # The critic sees a definite level, and the gradient passes through its probability.
        return torch.cat([scores, self._chosen(logits.detach()) + soft - soft.detach()], -1)

    def draw(self, conditions: Tensor, latents: Tensor, generator: torch.Generator) -> Tensor:
        scores, logits = self._raw(conditions, latents)
        drawn = joined(conditions, scores, torch.zeros_like(logits)).numpy()
        features, all_logits = drawn[:, conditions.shape[1] :], logits.numpy()
        for at, quantiles in enumerate(self.quantiles.numpy()):
            features[:, at] = _extended(features[:, at], quantiles, SCORE_GRID)
        for choice in self.coding.choices:
            own = slice(choice.features.start - self.numbers, choice.features.stop - self.numbers)
            allowed = all_logits[:, own] - 1e4 * (drawn @ (self.coding.exclusions[:, own] >= SURE_EXCLUSION))
            features[:, choice.features] = allowed.argmax(axis=1)[:, None] == np.arange(choice.size)
        return torch.from_numpy(features)

    def closeness(self, cases: Cases) -> LogLikelihood:
        lower, width = cases.cells.unbind(-1)
        ends = self._uncalibrated(lower), self._uncalibrated(lower + width)

        def of(latents: Tensor) -> Tensor:
            scores, logits = self._raw(cases.conditions, latents)
            # Anywhere within a value's cell is a match.
            misses = scores - scores.detach().clamp(*ends)
            of_levels = self._by_choice(logits, lambda own: own.log_softmax(-1)) * cases.features[:, self.numbers :]
            return LEVEL_WEIGHT * of_levels.sum(-1) - misses.square().sum(-1) / (2 * TOLERANCE**2)

        return of

    def starts(self, cases: Cases, generator: torch.Generator) -> Tensor:
        factors = self.loadings[self.architecture.conditions :]
        unexplained = cases.features - self.offset - cases.conditions @ self.slopes
        linear = (unexplained @ factors.T / (factors.square().sum(1) + TOLERANCE**2)).clamp(-4, 4)
        return torch.stack([linear, 0 * linear])

    def description(self, conditions: Tensor, features: Tensor) -> Tensor:
        return joined(conditions, (features - self.offset - conditions @ self.slopes) @ self.whitening)

    def real(self, cases: Cases, generator: torch.Generator) -> Tensor:
        """Each score is spread over its cell, or the critic would know real rows by their ties."""
        lower, width = cases.cells.unbind(-1)
        shares = torch.rand(lower.shape, generator=generator, device=lower.device)
        scores = ndtri(ndtr(lower).lerp(ndtr(lower + width), shares).clamp(1e-5, 1 - 1e-5))
        return torch.cat([scores, cases.features[:, self.numbers :]], -1)

    @torch.no_grad()
    def calibrate(self, conditions: Tensor, features: Tensor, generator: torch.Generator) -> None:
        """Make every column's own distribution that of the data. A critic hardly notices a level of 1 row in 1,000."""
        count = min(40_000, CALIBRATION_CELLS // self.coding.width)
        places = torch.randint(len(features), (count,), generator=generator, device=features.device)
        latents = torch.randn(count, self.architecture.latent_dim, generator=generator, device=features.device)
        scores, logits = self._raw(conditions[places], latents)
        if self.numbers:
            self.quantiles.copy_(scores.quantile(ndtr(as_tensor(SCORE_GRID)).to(scores.device), 0).T)
        # Rprop on each level's shift. A level seen only in withheld rows counts as one row.
        wanted = features[:, self.numbers :].mean(0).clamp(min=1 / len(features))
        wanted = self._by_choice(wanted, lambda own: own / own.sum(-1, keepdim=True))
        shifts, steps, last = torch.zeros_like(wanted), torch.ones_like(wanted), torch.zeros_like(wanted)
        for _ in range(CALIBRATION_ROUNDS):
            direction = (wanted - self._chosen(logits + shifts).mean(0)).sign()
            steps *= torch.where(direction * last < 0, 0.5, 1.2)
            shifts, last = shifts + steps.clamp_(max=4) * direction, direction
        self.level_shifts += shifts

    def _raw(self, conditions: Tensor, latents: Tensor) -> tuple[Tensor, Tensor]:
        context = joined(conditions, latents)
        outputs = self.offset + context @ self.loadings + self.correction(context) @ self.colouring
        return outputs[..., : self.numbers], outputs[..., self.numbers :] * self.gains + self.level_shifts

    def _by_choice(self, levels: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
        groups = levels[..., self.get_buffer("grouped")].split(self.counts, -1) if self.counts else ()
        done = [
            function(group.unflatten(-1, (-1, size))).flatten(-2)
            for group, size in zip(groups, self.sizes, strict=True)
        ]
        return torch.cat(done, -1)[..., self.get_buffer("ungrouped")] if done else levels

    def _chosen(self, logits: Tensor) -> Tensor:
        return self._by_choice(logits, lambda own: torch.zeros_like(own).scatter_(-1, own.argmax(-1, keepdim=True), 1))

    def _uncalibrated(self, scores: Tensor) -> Tensor:
        raw = scores.clone()
        for at, quantiles in enumerate(self.quantiles.numpy()):
            raw[:, at] = as_tensor(_extended(scores[:, at].numpy(), SCORE_GRID, quantiles))
        return raw


def _extended(x: NDArray[Any], knots: NDArray[Any], values: NDArray[Any]) -> NDArray[Any]:
    """Interpolation that goes on at a slope of one beyond its ends."""
    return np.interp(x, knots, values) + x - x.clip(knots[0], knots[-1])


def _softened(logits: Tensor) -> Tensor:
    """Probabilities [case, choice, level]. At a fixed spread, or the logits would grow until no gradient passed."""
    spread = (logits - logits.mean(-1, keepdim=True)).detach().var(0, correction=0).mean(-1, keepdim=True).sqrt()
    return (SHARPNESS * logits / spread.clamp(min=1)).softmax(-1)
