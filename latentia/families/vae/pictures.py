"""The VAE for pictures. The decoder gives each pixel a mean and a scale, and the noise has a learned spectrum.

With independent noise in each pixel, a draw is either a blur or a blur with static. Noise that is correlated between
neighbours has the texture of the real pictures, and its density is just as exact.
"""

import numpy as np
import torch
from scipy.fft import dct
from torch import Tensor, nn
from torch.nn.functional import pad

from latentia.distributions.normal import Normal
from latentia.families.synthesis.cases import Cases, as_tensor
from latentia.families.synthesis.network import Architecture, PictureReader, PictureWriter, silenced
from latentia.families.synthesis.pictures import PictureCoding
from latentia.families.vae.network import Autoencoder, posterior_from
from latentia.inference.variational import Posterior, evidence_bound
from latentia.networks.arithmetic import TENSORS

SKETCH_VARIANCE = 0.2
LEAST_NOISE = 0.3 / 255  # that of rounding to 8 bits; with less, a flat background would have an endless density
MOST_STARTING_NOISE = 0.5  # the largest waves are left to the latents
PICTURE_AXES = (-3, -2, -1)


class PictureAutoencoder(Autoencoder):
    regression: Tensor  # [1 + condition, pixel]

    def __init__(self, coding: PictureCoding, sizes: Architecture, generator: torch.Generator) -> None:
        super().__init__(sizes)
        channels, height, width = coding.shape
        self.shape, self.least_sd = coding.shape, LEAST_NOISE / coding.sd
        self.encoder = PictureReader(coding.shape, 2 * sizes.latent_dim, sizes, generator)
        self.decoder = PictureWriter((2 * channels, height, width), sizes, generator)
        silenced(self.decoder.convolutions)
        # Flat, so that weight penalties pass it by.
        self.log_spectrum = nn.Parameter(torch.zeros(coding.width, device=generator.device))
        self.constant("regression", torch.zeros(1 + sizes.conditions, coding.width), generator)
        for axis, size in enumerate(coding.shape):
            self.constant(f"cosines{axis}", as_tensor(dct(np.eye(size), axis=0, norm="ortho")), generator, stored=False)

    def start_from(self, cases: Cases) -> None:
        """The networks get only what a regression on the conditions leaves, so the latents do not repeat those."""
        inputs = pad(cases.conditions, (1, 0), value=1).double()
        scatter = inputs.T @ inputs + torch.eye(inputs.shape[1], device=inputs.device)
        self.regression.copy_(torch.linalg.solve(scatter, inputs.T @ cases.features.flatten(1).double()))
        waves = self._transformed(cases.features - self._expected(cases.conditions))
        spectrum = waves.square().mean(0).sqrt().flatten()
        self.log_spectrum.data = spectrum.clamp(self.least_sd, MOST_STARTING_NOISE).log()

    def posterior(self, cases: Cases) -> Posterior:
        unexpected = cases.features - self._expected(cases.conditions)
        mean, log_sd = self.encoder(cases.conditions, unexpected).chunk(2, -1)
        return posterior_from(torch.cat([mean, log_sd - 2], -1))

    def log_likelihood(self, cases: Cases, latents: Tensor) -> Tensor:
        return self._log_density(cases, *self._decoded(cases.conditions, latents))

    def objective(self, cases: Cases, posterior: Posterior, latents: Tensor) -> Tensor:
        """Correlated noise could stand in for the latents, so the mean must also be near the picture by itself."""

        def both(latents: Tensor) -> Tensor:
            mean, scale = self._decoded(cases.conditions, latents)
            misses = (mean - cases.features).square().sum(PICTURE_AXES)
            return (self._log_density(cases, mean, scale) - misses / (2 * SKETCH_VARIANCE)) / 2

        return 2 * evidence_bound(both, posterior, latents)

    def draw(self, conditions: Tensor, latents: Tensor, generator: torch.Generator) -> Tensor:
        mean, scale = self._decoded(conditions, latents)
        noise = torch.randn(mean.shape, generator=generator) * self._spectrum()
        return mean + scale * self._transformed(noise, back=True)

    def _decoded(self, conditions: Tensor, latents: Tensor) -> tuple[Tensor, Tensor]:
        mean, outputs = self.decoder(conditions, latents).chunk(2, -3)
        return self._expected(conditions) + mean, 0.05 + 2 * outputs.sigmoid()

    def _expected(self, conditions: Tensor) -> Tensor:
        return (pad(conditions, (1, 0), value=1) @ self.regression).unflatten(-1, self.shape)

    def _spectrum(self) -> Tensor:
        return self.least_sd + self.log_spectrum.exp().view(self.shape)

    def _log_density(self, cases: Cases, mean: Tensor, scale: Tensor) -> Tensor:
        waves = self._transformed((cases.features - mean) / scale)
        each = Normal().log_density(TENSORS, waves, (0.0, self._spectrum() ** 2)) - scale.log()
        return each.sum(PICTURE_AXES) - cases.log_unit

    def _transformed(self, pixels: Tensor, *, back: bool = False) -> Tensor:
        """The cosine transform over channels, rows and columns. It is a rotation, so it changes no volume."""
        across, down, along = (self.get_buffer(f"cosines{axis}") for axis in range(3))
        if back:
            across, down, along = across.T, down.T, along.T
        return torch.einsum("dc,...cyx->...dyx", across, down @ pixels @ along.T)
