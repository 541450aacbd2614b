"""The GAN's generator of pictures."""

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from latentia.families.gan.network import Generator
from latentia.families.synthesis.cases import Cases, joined
from latentia.families.synthesis.network import Architecture, PictureWriter
from latentia.families.synthesis.pictures import PictureCoding
from latentia.inference.variational import LogLikelihood

TOLERANCE = 0.5  # in standard deviations of the pixels
STARTS = 2
COARSE_SIDE = 7
TEXTURE_WEIGHT = 4


class PictureGenerator(Generator):
    def __init__(self, coding: PictureCoding, sizes: Architecture, generator: torch.Generator) -> None:
        super().__init__(sizes)
        self.mean, self.sd = coding.mean, coding.sd
        self.writer = PictureWriter(coding.shape, sizes, generator)

    def forward(self, conditions: Tensor, latents: Tensor) -> Tensor:
        # A little beyond black and white, so that both can be reached.
        pixels = 0.5 + 0.55 * self.writer(conditions, latents).tanh()
        return (pixels - self.mean) / self.sd

    def draw(self, conditions: Tensor, latents: Tensor, generator: torch.Generator) -> Tensor:
        return self(conditions, latents)

    def closeness(self, cases: Cases) -> LogLikelihood:
        def of(latents: Tensor) -> Tensor:
            return -(self(cases.conditions, latents) - cases.features).square().sum((-3, -2, -1)) / (2 * TOLERANCE**2)

        return of

    def starts(self, cases: Cases, generator: torch.Generator) -> Tensor:
        latents = torch.randn(STARTS, 1, self.architecture.latent_dim, generator=generator)
        latents[0] = 0
        return latents.repeat(1, len(cases), 1)

    def description(self, conditions: Tensor, features: Tensor) -> Tensor:
        """A coarse picture, and how rough each part of it is, since a blur would otherwise do well."""
        roughness = (TEXTURE_WEIGHT * features.diff(dim=axis).abs() for axis in (-2, -1))
        return joined(
            conditions, *(adaptive_avg_pool2d(part, COARSE_SIDE).flatten(1) for part in (features, *roughness))
        )
