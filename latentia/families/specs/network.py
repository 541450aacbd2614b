"""The fields that every family of networks shares. What is left unsaid is chosen by the family, from the data."""

from typing import Annotated, Literal

from pydantic import Field

from latentia.families.specs.strict import Strict

Activation = Literal["sigmoid", "tanh", "relu", "selu", "silu", "leaky_relu"]
Augmentation = Literal["flip", "shift", "rotate", "zoom", "contrast", "noise"]
Width = Annotated[int, Field(ge=1, le=4096)]


class NormalPrior(Strict):
    distribution: Literal["normal"]
    sd: float = Field(ge=1e-6, le=1e6)

    @property
    def penalties(self) -> tuple[float, float]:
        """What multiplies sum(|w|) and sum(w^2) in the loss of all the data."""
        return 0.0, 1 / (2 * self.sd**2)


class LaplacePrior(Strict):
    distribution: Literal["laplace"]
    scale: float = Field(ge=1e-6, le=1e6)

    @property
    def penalties(self) -> tuple[float, float]:
        return 1 / self.scale, 0.0


class TrainingSpec(Strict):
    hidden: list[Width] | None = Field(default=None, max_length=8, description="The width of each hidden layer.")
    activation: Activation | None = None
    optimizer: Literal["adam", "sgd"] = "adam"
    learning_rate: float | None = Field(default=None, gt=0, le=1000)
    batch_size: int | None = Field(default=None, ge=2, le=65_536)
    epochs: int | None = Field(default=None, ge=1, le=100_000, description="The most passes over the data.")
    patience: int | None = Field(default=None, ge=1, description="Stop after this many epochs with no gain.")
    l1: float | None = Field(default=None, ge=0, le=1e6, description="Adds l1 * sum(|w|) to the mean loss.")
    l2: float | None = Field(default=None, ge=0, le=1e6, description="Adds l2 * sum(w^2) to the mean loss.")
    weight_prior: Annotated[NormalPrior | LaplacePrior, Field(discriminator="distribution")] | None = Field(
        default=None, description="A prior on each weight: L2 or L1, in a form that weakens as rows are added."
    )


class NetworkSpec(TrainingSpec):
    dropout: float | None = Field(default=None, ge=0, lt=1)
    augment: bool | list[Augmentation] | None = Field(default=None, description="Random changes to training inputs.")
