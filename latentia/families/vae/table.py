"""The VAE for tables. Its decoder draws the columns in order, each given the latents and the columns before it.

Such a decoder can keep an exact relation between columns. It can also do without the latents, so training adds the
bound of a second, plain decoder, the *sketch*, which has nothing else to go on.
"""

from functools import cached_property, partial

import numpy as np
import torch
from scipy.linalg import solve_triangular
from torch import Tensor, nn
from torch.nn.functional import linear

from latentia.arrays import Floats
from latentia.families.synthesis.cases import Cases, as_tensor, joined
from latentia.families.synthesis.network import Architecture, silenced
from latentia.families.synthesis.table import TableCoding
from latentia.families.vae.logistic_mixture import OUTPUTS, LogisticMixture
from latentia.families.vae.network import Autoencoder, posterior_from
from latentia.families.vae.sampler import LOGIT_LIMIT, Layer, Sampler
from latentia.inference.variational import Posterior, evidence_bound
from latentia.networks.layers import dense

SKETCH_VARIANCE = 0.2  # the latents carry the directions along which the features vary by more than this
SKETCH_WIDTH = 64
MOST_EXCLUSION = 10.0  # logits
LOGIT_GAIN = 3  # levels get no slopes from the copula, so their direct effects must learn fast
LEAST_SD = 0.02


class TableAutoencoder(Autoencoder):
    # The copula's answers, to which the networks add. Inputs are in the order conditions, latents, features.
    encoding: Tensor
    encoding_offset: Tensor
    sketching: Tensor
    sketching_offset: Tensor
    regression: Tensor
    regression_offset: Tensor
    residual_sd: Tensor
    log_shares: Tensor
    exclusions: Tensor
    membership: Tensor  # [level, choice]

    def __init__(self, coding: TableCoding, sizes: Architecture, generator: torch.Generator) -> None:
        super().__init__(sizes)
        self.coding = coding
        self.numbers, width, latents = len(coding.margins), coding.width, sizes.latent_dim
        self.context = sizes.conditions + latents
        small = partial(dense, activation=sizes.activation, generator=generator)
        self.encoder = silenced(small(sizes.conditions + width, [SKETCH_WIDTH], 2 * latents))
        self.sketch = silenced(small(self.context, [SKETCH_WIDTH], width))

        # A unit sees only the inputs whose turn is before its own. A numeric column's emptiness precedes its value.
        place = {column.name: 2 * at for at, column in enumerate(coding.columns)}
        places = [place[m.column.name] + 1 for m in coding.margins] + [place[c.column.name] for c in coding.choices]
        self.turns = np.argsort(np.argsort(places))[coding.owners]
        input_turns = np.append(np.full(self.context, -1), self.turns)
        output_turns = np.append(np.tile(self.turns[: self.numbers], OUTPUTS), self.turns[self.numbers :])
        self.decoder = silenced(sizes.dense(len(input_turns), len(output_turns), generator))
        self.shortcut = silenced(small(len(input_turns), [], width))
        turns = [input_turns + 1, *(np.arange(size) * len(places) // size for size in sizes.hidden), output_turns]
        self.unit_turns = turns[1:]
        for at in range(len(turns) - 1):
            self.constant(f"mask{at}", as_tensor(turns[at + 1][:, None] >= turns[at]), generator, stored=False)
        self.constant("shortcut_mask", as_tensor(self.turns[:, None] > input_turns), generator, stored=False)
        choices = np.arange(self.numbers, len(places))
        self.constant("membership", as_tensor(coding.owners[self.numbers :, None] == choices), generator, stored=False)
        for name, value in self._linear_parts().items():
            self.constant(name, as_tensor(value), generator)

    def _linear_parts(self) -> dict[str, Floats]:
        """Probabilistic PCA of the copula, and the regression of each score on the latents and earlier features."""
        copula, given, latents = self.coding.copula, self.architecture.conditions, self.architecture.latent_dim
        parts = copula.given(given)
        spare = max(0, latents - len(parts.variances))
        variances = np.pad(parts.variances[:latents], (0, spare), constant_values=1e-9)
        axes = np.pad(parts.axes[:latents], ((0, spare), (0, 0)))
        signal = (1 - SKETCH_VARIANCE / variances).clip(0.1 * (variances > 0.01))
        reading = axes.T * np.sqrt(signal / variances)
        encoding = np.vstack([-parts.slopes @ reading, reading])
        identity = np.eye(len(copula.mean))
        spread = np.hstack([identity[:, :given], encoding, identity[:, given:]])
        covariance = spread.T @ copula.covariance @ spread
        covariance[given : self.context, given : self.context] += np.diag(1 - signal)
        mean = np.concatenate([copula.mean[:given], np.zeros(latents), copula.mean[given:]])

        order = np.append(np.arange(self.context), self.context + np.argsort(self.turns, kind="stable"))
        root = np.linalg.cholesky(covariance[np.ix_(order, order)])
        slopes = np.eye(len(root)) - root.diagonal()[:, None] * solve_triangular(root, np.eye(len(root)), lower=True)
        back = np.argsort(order)
        scores = slice(self.context, self.context + self.numbers)
        regression = np.tril(slopes, -1)[np.ix_(back[scores], back)].T
        return {
            "encoding": np.pad(encoding, ((0, 0), (0, latents))),
            "encoding_offset": np.append(-parts.offset @ reading, np.log(1 - signal) / 2),
            "sketching": np.vstack([parts.slopes, axes * np.sqrt(signal * variances)[:, None]]),
            "sketching_offset": parts.offset,
            "regression": regression,
            "regression_offset": mean[scores] - mean @ regression,
            "residual_sd": root.diagonal()[back[scores]].clip(LEAST_SD),
            "log_shares": np.log(self._shares()),
            "exclusions": np.insert(self.coding.exclusions.clip(max=MOST_EXCLUSION), [given] * latents, 0, axis=0),
        }

    def _shares(self) -> Floats:
        """A level seen only in withheld rows counts as the rarest of the others."""
        shares = self.coding.copula.mean[self.architecture.conditions + self.numbers :]
        return np.maximum(shares, shares[shares > 0].min(initial=0.01))

    def posterior(self, cases: Cases) -> Posterior:
        inputs = joined(cases.conditions, cases.features)
        return posterior_from(inputs @ self.encoding + self.encoding_offset + self.encoder(inputs))

    def log_likelihood(self, cases: Cases, latents: Tensor) -> Tensor:
        outputs = inputs = joined(cases.conditions, latents, cases.features)
        weights, shortcut = self._masked_weights()
        masked = iter(weights)
        for part in self.decoder:
            outputs = linear(outputs, next(masked), part.bias) if isinstance(part, nn.Linear) else part(outputs)
        for_scores, for_levels = outputs.tensor_split([OUTPUTS * self.numbers], -1)
        (slopes, offsets), (level_slopes, level_offsets) = self._score_terms(shortcut), self._level_terms(shortcut)
        changes = for_scores.unflatten(-1, (OUTPUTS, self.numbers))
        scores = LogisticMixture.around(inputs @ slopes + offsets, self.residual_sd, changes)
        logits = (level_offsets + inputs @ level_slopes + for_levels).clamp(-LOGIT_LIMIT, LOGIT_LIMIT)
        log_totals = (logits.exp() @ self.membership).log()
        of_levels = (logits * cases.features[:, self.numbers :]).sum(-1) - log_totals.sum(-1)
        return scores.log_mass(*cases.cells.unbind(-1)).sum(-1) + of_levels - cases.log_unit

    def objective(self, cases: Cases, posterior: Posterior, latents: Tensor) -> Tensor:
        """The sum of the two decoders' bounds."""

        def both(latents: Tensor) -> Tensor:
            context = joined(cases.conditions, latents)
            misses = context @ self.sketching + self.sketching_offset + self.sketch(context) - cases.features
            return (self.log_likelihood(cases, latents) - misses.square().sum(-1) / (2 * SKETCH_VARIANCE)) / 2

        return 2 * evidence_bound(both, posterior, latents)

    def draw(self, conditions: Tensor, latents: Tensor, generator: torch.Generator) -> Tensor:
        return self._sampler.draw(joined(conditions, latents), generator)

    @cached_property
    def _sampler(self) -> Sampler:
        """Only a trained network draws, so its weights are final."""
        weights, shortcut = self._masked_weights()
        biases = [layer.bias for layer in self.decoder if isinstance(layer, nn.Linear)]
        decoder = [Layer(w.numpy(), b.numpy(), own) for w, b, own in zip(weights, biases, self.unit_turns, strict=True)]
        terms = self._score_terms(shortcut), self._level_terms(shortcut)
        slopes, offsets = (torch.cat(parts, -1).numpy() for parts in zip(*terms, strict=True))
        direct = Layer(slopes.T, offsets, self.turns)
        return Sampler(self.coding, decoder, direct, self.architecture.activation, self.residual_sd)

    def _masked_weights(self) -> tuple[list[Tensor], Tensor]:
        """The decoder's and the shortcut's, such that no output depends on its own turn's features or on later ones."""
        layers = (layer for layer in self.decoder if isinstance(layer, nn.Linear))
        weights = [layer.weight * self.get_buffer(f"mask{at}") for at, layer in enumerate(layers)]
        return weights, self.shortcut.get_parameter("0.weight") * self.get_buffer("shortcut_mask")

    def _score_terms(self, shortcut: Tensor) -> tuple[Tensor, Tensor]:
        """The slopes [input, column] and offsets of the scores' means, which the decoder then changes."""
        return self.regression + shortcut[: self.numbers].T * self.residual_sd, self.regression_offset

    def _level_terms(self, shortcut: Tensor) -> tuple[Tensor, Tensor]:
        return LOGIT_GAIN * shortcut[self.numbers :].T - self.exclusions, self.log_shares
