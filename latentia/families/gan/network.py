"""What the fit and the verbs ask of a GAN's generator."""

from abc import abstractmethod

import torch
from torch import Tensor

from latentia.families.synthesis.cases import Cases
from latentia.families.synthesis.network import Decoder
from latentia.inference.variational import LogLikelihood


class Generator(Decoder):
    """A function of its conditions and latents alone. Calling it gives the features that the critic sees."""

    @abstractmethod
    def closeness(self, cases: Cases) -> LogLikelihood:
        """How near the outputs for latents [start, case, latent] are to the cases, on the scale of a log density."""

    @abstractmethod
    def starts(self, cases: Cases, generator: torch.Generator) -> Tensor:
        """Latents [start, case, latent] from which to search for the cases' own."""

    @abstractmethod
    def description(self, conditions: Tensor, features: Tensor) -> Tensor:
        """The vectors by which real and generated cases are compared for the validation loss."""

    def calibrate(self, conditions: Tensor, features: Tensor, generator: torch.Generator) -> None:
        """Correct what can be corrected without a critic, given the training cases."""
