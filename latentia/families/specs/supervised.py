from typing import Literal, Self

from pydantic import Field, model_validator

from latentia.families.specs.network import NetworkSpec
from latentia.families.specs.strict import Strict

Response = Literal["normal", "lognormal", "bernoulli", "categorical"]


class Target(Strict):
    distribution: Response = "normal"
    covariance: Literal["fixed", "diagonal", "full"] | None = Field(
        default=None,
        description="fixed: one variance for all rows. diagonal (the default): a variance that depends on the inputs. "
        "full: also correlated with the other `full` targets.",
    )
    sd: float | None = Field(default=None, gt=0, description="A known standard deviation; of the log, if log-normal.")
    output: Literal["linear", "softplus"] = Field(default="linear", description="softplus keeps the mean above 0.")

    @model_validator(mode="after")
    def _fields_suit_the_distribution(self) -> Self:
        if self.distribution in ("bernoulli", "categorical") and (self.covariance or self.sd):
            raise ValueError(f"A {self.distribution} target has no `covariance` or `sd`. Remove it.")
        if self.output == "softplus" and self.distribution != "normal":
            raise ValueError("Only a normal target takes a softplus `output`. Remove it.")
        if self.sd and self.covariance not in (None, "fixed"):
            raise ValueError("A known `sd` is the same for every row. Set `covariance` to fixed, or remove `sd`.")
        return self


class SupervisedSpec(NetworkSpec):
    """Networks that give the distribution of some columns from others."""

    family: Literal["supervised"]
    targets: dict[str, Response | Target] = Field(min_length=1, max_length=1000, description="The columns to predict.")
    inputs: list[str] | None = Field(default=None, description="The ordinary columns to read.")
    molecules: list[str] = Field(default=[], max_length=8, description="Columns of SMILES.")
    images: list[str] = Field(default=[], max_length=8, description="Columns of pictures.")
    picture_size: int | None = Field(default=None, ge=8, le=256, description="The longer side that the CNN reads.")
    encoder: str | None = Field(
        default=None,
        pattern=r"^\w[\w.-]*$",
        max_length=100,
        description="A pretrained timm model that reads the pictures in place of the CNN, such as resnet18.a1_in1k.",
    )
    pool_by: str | None = Field(
        default=None, description="A subject column. Each subject gets one answer, from all of its rows."
    )
    ensemble: int | None = Field(default=None, ge=1, le=20, description="How many networks are averaged.")
