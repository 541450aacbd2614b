from typing import Literal

from pydantic import Field

from latentia.families.specs.strict import Strict


class NlmeSpec(Strict):
    """A nonlinear mixed-effects model."""

    family: Literal["nlme"]
    code: str = Field(description="The model text.")
    method: Literal["focei", "laplace"] | None = Field(default=None, description="How the latents are integrated out.")
