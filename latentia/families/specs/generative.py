from typing import Literal

from pydantic import Field

from latentia.families.specs.network import NetworkSpec

MAX_LATENTS = 512


class SynthesisSpec(NetworkSpec):
    latent_dim: int | None = Field(default=None, ge=1, le=MAX_LATENTS, description="Chosen from the data if not given.")
    columns: list[str] | None = Field(default=None, min_length=1, description="The columns to model.")
    condition_on: list[str] = Field(default=[], description="Columns that are given to the model, and not modelled.")
    picture_size: int | None = Field(default=None, ge=8, le=128, description="The longer side of pictures, in pixels.")


class VaeSpec(SynthesisSpec):
    """A variational autoencoder."""

    family: Literal["vae"]


class GanSpec(SynthesisSpec):
    """A generative adversarial network."""

    family: Literal["gan"]
