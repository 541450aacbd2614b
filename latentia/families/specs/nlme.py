import re
from typing import Literal, Self

from pydantic import Field, model_validator

from latentia.families.specs.network import TrainingSpec


class NlmeSpec(TrainingSpec):
    """A nonlinear mixed-effects model."""

    family: Literal["nlme"]
    code: str | None = Field(default=None, description="The model text.")
    library: str | None = Field(default=None, description="A ready model's name, in place of `code`.")
    method: Literal["focei", "laplace", "importance", "variational"] | None = Field(
        default=None, description="How the latents are integrated out."
    )
    start: dict[str, float] = Field(default={}, description="Start values, in place of those in the text.")
    draws: int = Field(default=512, ge=64, le=100_000, description="For each subject, with `importance`.")
    encoder: bool = Field(default=False, description="Train an encoder too, for `amortized` encoding.")

    @property
    def may_use_torch(self) -> bool:
        has_network = re.search(r"^[ \t]*network\s", self.code or "", re.MULTILINE)
        return bool(self.encoder or self.method == "variational" or has_network)

    @model_validator(mode="after")
    def require_one_source(self) -> Self:
        if (self.code is None) == (self.library is None):
            raise ValueError("Give the model as `code` or as `library`, one of the two")
        return self
