"""What a user asks to fit. Importing this loads no numerical library."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class NlmeSpec(Strict):
    """A nonlinear mixed-effects model."""

    family: Literal["nlme"]
    code: str = Field(description="The model text.")
    method: Literal["focei", "laplace"] | None = Field(default=None, description="How the latents are integrated out.")


Spec = NlmeSpec
