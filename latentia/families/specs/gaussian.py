from typing import Literal

from pydantic import Field

from latentia.families.specs.strict import Strict

MOST_COMPONENTS = 200
MOST_LATENTS = 200


class GaussianSpec(Strict):
    columns: list[str] | None = Field(
        default=None, min_length=1, description="The columns to model. By default, all but identifiers and free text."
    )
    tolerance: float = Field(default=1e-6, ge=0, description="EM ends when a step gains less log-likelihood a row.")
    max_iterations: int = Field(default=1_000, ge=1, le=100_000, description="The most steps of EM.")


class PpcaSpec(GaussianSpec):
    """Probabilistic principal components, or factor analysis."""

    family: Literal["ppca"]
    latent_dim: int | None = Field(default=None, ge=1, le=MOST_LATENTS, description="Chosen by BIC if not given.")
    noise: Literal["isotropic", "diagonal"] = Field(
        default="isotropic", description="One noise variance, or one for each column."
    )
    standardize: bool | None = Field(
        default=None,
        description="Isotropic noise: measure each column in its standard deviations. "
        "By default, only if they differ more than tenfold.",
    )


class GmmSpec(GaussianSpec):
    """A Gaussian mixture."""

    family: Literal["gmm"]
    components: int | None = Field(default=None, ge=1, le=MOST_COMPONENTS, description="Chosen by BIC if not given.")
    covariance: Literal["full", "diagonal"] = "full"
    restarts: int = Field(default=6, ge=1, le=100, description="How many starting points are tried.")
