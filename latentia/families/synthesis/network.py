"""The sizes of a generative network, and the parts that both families build from them."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

from latentia.families.specs.generative import SynthesisSpec
from latentia.families.synthesis.cases import joined
from latentia.families.synthesis.preparation import Material
from latentia.networks.layers import ACTIVATIONS, PictureShape, dense, picture_decoder, picture_encoder

PICTURE_SUMMARY = 128  # the width at which dense layers meet convolutions


@dataclass(frozen=True)
class Architecture:
    conditions: int
    latent_dim: int
    hidden: list[int]
    activation: str
    dropout: float

    @classmethod
    def of(cls, spec: SynthesisSpec, material: Material, **defaults: Any) -> Self:
        """The defaults, with whatever the user has set."""
        return cls(material.conditions.width, **defaults | spec.model_dump(include=set(defaults), exclude_none=True))

    def dense(self, inputs: int, outputs: int, generator: torch.Generator, *, dropout: bool = True) -> nn.Sequential:
        share = self.dropout * dropout
        return dense(inputs, self.hidden, outputs, activation=self.activation, generator=generator, dropout=share)


class Decoder(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture

    @abstractmethod
    def draw(self, conditions: Tensor, latents: Tensor, generator: torch.Generator) -> Tensor:
        """The features of a new case for each row of latents. On the CPU."""

    def constant(self, name: str, value: Tensor, generator: torch.Generator, *, stored: bool = True) -> None:
        self.register_buffer(name, value.to(generator.device), persistent=stored)


def silenced(network: nn.Sequential) -> nn.Sequential:
    """With an output of zero until it learns otherwise."""
    for parameter in network[-1].parameters():
        nn.init.zeros_(parameter)
    return network


class PictureReader(nn.Module):
    """Convolutions, then dense layers that also see the conditions."""

    def __init__(self, shape: PictureShape, outputs: int, sizes: Architecture, generator: torch.Generator) -> None:
        super().__init__()
        self.convolutions = picture_encoder(shape, PICTURE_SUMMARY, activation=sizes.activation, generator=generator)
        self.convolutions.append(ACTIVATIONS[sizes.activation]())
        self.head = sizes.dense(PICTURE_SUMMARY + sizes.conditions, outputs, generator)

    def forward(self, conditions: Tensor, pixels: Tensor) -> Tensor:
        return self.head(joined(conditions, self.convolutions(pixels)))


class PictureWriter(nn.Module):
    """Dense layers from conditions and latents [..., latent], then convolutions to [..., *shape]."""

    def __init__(self, shape: PictureShape, sizes: Architecture, generator: torch.Generator) -> None:
        super().__init__()
        self.head = sizes.dense(sizes.conditions + sizes.latent_dim, PICTURE_SUMMARY, generator, dropout=False)
        self.convolutions = picture_decoder(PICTURE_SUMMARY, shape, activation=sizes.activation, generator=generator)

    def forward(self, conditions: Tensor, latents: Tensor) -> Tensor:
        summary = self.head(joined(conditions, latents))
        return self.convolutions(summary.flatten(0, -2)).unflatten(0, summary.shape[:-1])
