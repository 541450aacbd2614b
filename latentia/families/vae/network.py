"""What the fit and the verbs ask of a VAE's networks."""

from abc import abstractmethod

from torch import Tensor

from latentia.families.synthesis.cases import Cases
from latentia.families.synthesis.network import Decoder
from latentia.inference.variational import Posterior


class Autoencoder(Decoder):
    """Latents are [draw, case, latent], and results [draw, case]."""

    @abstractmethod
    def posterior(self, cases: Cases) -> Posterior: ...

    @abstractmethod
    def log_likelihood(self, cases: Cases, latents: Tensor) -> Tensor:
        """In the data's own units."""

    @abstractmethod
    def objective(self, cases: Cases, posterior: Posterior, latents: Tensor) -> Tensor:
        """What training raises, for each case: the bound, and whatever keeps the latents in use."""


def posterior_from(outputs: Tensor) -> Posterior:
    mean, log_sd = outputs.chunk(2, -1)
    return Posterior(mean, log_sd.clamp(-7, 2).exp())
