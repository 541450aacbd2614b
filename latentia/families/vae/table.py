"""The VAE for tables. Its decoder draws the columns in order, each given the latents and the columns before it.

Such a decoder can keep an exact relation between columns. It can also do without the latents, so training adds the
bound of a second, plain decoder, the *sketch*, which has nothing else to go on.
"""

from functools import partial

import numpy as np
import torch
from scipy.linalg import solve_triangular
from torch import Tensor, nn
from torch.nn.functional import linear, one_hot

from latentia.arrays import Floats
from latentia.families.synthesis.cases import Cases, as_tensor, joined
from latentia.families.synthesis.network import Architecture, silenced
from latentia.families.synthesis.table import TableCoding
from latentia.families.vae.logistic_mixture import OUTPUTS, LogisticMixture, gumbel
from latentia.families.vae.network import Autoencoder, posterior_from
from latentia.inference.variational import Posterior, evidence_bound
from latentia.networks.layers import ACTIVATIONS, dense

SKETCH_VARIANCE = 0.2  # the latents carry the directions along which the features vary by more than this
SKETCH_WIDTH = 64
LOGIT_LIMIT = 25.0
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
        self.order = np.argsort(places)
        self.turns = np.argsort(self.order)[coding.owners]
        input_turns = np.append(np.full(self.context, -1), self.turns)
        self.output_turns = np.append(np.tile(self.turns[: self.numbers], OUTPUTS), self.turns[self.numbers :])
        self.decoder = silenced(sizes.dense(len(input_turns), len(self.output_turns), generator))
        self.shortcut = silenced(small(len(input_turns), [], width))
        turns = [input_turns + 1, *(np.arange(size) * len(places) // size for size in sizes.hidden), self.output_turns]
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
        scores = self._scores(inputs, for_scores, shortcut, slice(0, self.numbers))
        logits = self._logits(inputs, for_levels, shortcut, slice(self.numbers, self.coding.width))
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
        """Each turn computes only its own outputs, and adds its own features to the first layer's sums."""
        weights, shortcut = self._masked_weights()
        biases = [layer.bias for layer in self.decoder if isinstance(layer, nn.Linear)]
        activation = ACTIVATIONS[self.architecture.activation]()
        inputs = joined(conditions, latents, torch.zeros(len(latents), self.coding.width))
        drawn, sums = torch.zeros(len(latents), self.coding.width), linear(inputs, weights[0], biases[0])
        for turn, code in enumerate(self.order.tolist()):
            own = torch.from_numpy(np.flatnonzero(self.output_turns == turn))
            outputs = sums if self.architecture.hidden else sums[:, own]
            for weight, bias in zip(weights[1:], biases[1:], strict=True):
                rows = own if weight is weights[-1] else slice(None)
                outputs = linear(activation(outputs), weight[rows], bias[rows])
            if code < self.numbers:
                features, margin = slice(code, code + 1), self.coding.margins[code]
                drawn[:, code] = self._scores(inputs, outputs, shortcut, features).draw(generator)[:, 0]
                # Later columns must see the value as it will be written, rounding and all.
                seen = as_tensor(margin.cells(margin.values(drawn[:, code].numpy())).centre[:, None])
            else:
                choice = self.coding.choices[code - self.numbers]
                features = choice.features
                logits = self._logits(inputs, outputs, shortcut, features)
                seen = one_hot((logits + gumbel(logits.shape, generator)).argmax(1), choice.size).float()
                drawn[:, features] = seen
            inputs[:, self.context :][:, features] = seen
            sums.addmm_(seen, weights[0][:, self.context :][:, features].T)
        return drawn

    def _masked_weights(self) -> tuple[list[Tensor], Tensor]:
        """The decoder's and the shortcut's, such that no output depends on its own turn's features or on later ones."""
        layers = (layer for layer in self.decoder if isinstance(layer, nn.Linear))
        weights = [layer.weight * self.get_buffer(f"mask{at}") for at, layer in enumerate(layers)]
        return weights, self.shortcut.get_parameter("0.weight") * self.get_buffer("shortcut_mask")

    def _scores(self, inputs: Tensor, outputs: Tensor, shortcut: Tensor, features: slice) -> LogisticMixture:
        sd = self.residual_sd[features]
        slopes = self.regression[:, features] + shortcut[features].T * sd
        mean = inputs @ slopes + self.regression_offset[features]
        return LogisticMixture.around(mean, sd, outputs.unflatten(-1, (OUTPUTS, len(sd))))

    def _logits(self, inputs: Tensor, outputs: Tensor, shortcut: Tensor, features: slice) -> Tensor:
        levels = slice(features.start - self.numbers, features.stop - self.numbers)
        slopes = LOGIT_GAIN * shortcut[features].T - self.exclusions[:, levels]
        return (self.log_shares[levels] + inputs @ slopes + outputs).clamp(-LOGIT_LIMIT, LOGIT_LIMIT)
