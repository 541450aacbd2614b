"""The options of each verb, apart from its data."""

import secrets
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from latentia.families.specs import Strict
from latentia.families.trial_options import Covariates, Metrics, Regimen

Seed = Annotated[int, Field(ge=0, lt=2**63, description="The same request and seed give the same result.")]
# One name may stand for a list of one.
Names = Annotated[list[str], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]
Share = Annotated[float, Field(gt=0, lt=1)]


def seed_or_draw(seed: int | None) -> int:
    # Small enough to be an exact integer in R and JavaScript.
    return secrets.randbits(31) if seed is None else seed


class Options(Strict):
    seed: Seed | None = None
    values: dict[str, float] = Field(default={}, description="Parameter values to use in place of the model's own.")

    @cached_property
    def drawn_seed(self) -> int:
        return seed_or_draw(self.seed)


class RowOptions(Options):
    keep: Names = Field(default=[], description="Input columns to copy to the result.")


class SimulateOptions(RowOptions):
    n: int | None = Field(default=None, ge=1, description="How many new rows or subjects to make.")
    replicates: int = Field(default=1, ge=1, description="How many times the design is simulated.")
    latents: dict[str, float] | None = Field(default=None, description="Latents to fix; the others are drawn.")
    outputs: Names = Field(default=[], description="Model variables to add to the result.")
    regimens: dict[str, Regimen] = Field(default={}, max_length=100, description="For `n` new subjects, by name.")
    times: list[float] = Field(default=[], max_length=100_000, description="When the new subjects are sampled.")
    covariates: Covariates | None = Field(default=None, description="Of the new subjects.")
    dose_rows: bool = Field(default=False, description="Include the doses, so that the new trial can be fitted.")
    uncertainty: bool = Field(default=False, description="Draw the population parameters too.")
    metrics: Metrics | None = Field(default=None, description="Give exposure, in place of samples.")


class Clustering(Strict):
    method: Literal["hierarchical", "dbscan"]
    clusters: int | None = Field(default=None, ge=2, description="Hierarchical: how many. Chosen if not given.")
    radius: float | None = Field(default=None, gt=0, description="DBSCAN: a neighbourhood. Chosen if not given.")
    min_size: int | None = Field(default=None, ge=2, description="DBSCAN: the neighbours that make a core point.")

    @model_validator(mode="after")
    def refuse_idle_fields(self) -> Self:
        for name in ("radius", "min_size") if self.method == "hierarchical" else ("clusters",):
            if getattr(self, name) is not None:
                raise ValueError(f"`{name}` does not apply to {self.method} clustering. Leave it out")
        return self


class EncodeOptions(RowOptions):
    method: Literal["exact", "amortized", "variational"] | None = Field(
        default=None, description="How the latents are found."
    )
    draws: int | None = Field(
        default=None, ge=1, le=100_000, description="With `variational`, give this many draws from each posterior."
    )
    clustering: Clustering | None = Field(default=None, description="Also group the embeddings.")


class PredictOptions(RowOptions):
    given: str | None = Field(default=None, description="The samples that inform the latents, as `TIME <= 24`.")
    interval: Share | None = Field(default=None, description="Adds limits that hold this share, such as 0.9.")
    outputs: Names = Field(default=[], description="Model variables to add to the result.")


class ScoreOptions(RowOptions):
    method: Literal["focei", "laplace", "importance", "variational", "exact"] | None = Field(
        default=None, description="How the latents are integrated out."
    )
    draws: int | None = Field(default=None, ge=10, le=100_000, description="For importance sampling.")


class VpcOptions(Options):
    replicates: int = Field(default=500, ge=20, le=100_000)
    quantiles: list[Share] = Field(default=[0.1, 0.5, 0.9], min_length=1, max_length=20)
    x: str = Field(default="TIME", description="The column or model variable on the horizontal axis.")
    bins: Annotated[int, Field(ge=1, le=200)] | Annotated[list[float], Field(min_length=2, max_length=201)] | None = (
        Field(default=None, description="A number of bins, or their edges.")
    )
    stratify: Names = Field(default=[], max_length=3, description="Columns that split the check into panels.")
    prediction_corrected: bool = False

    @model_validator(mode="after")
    def require_rising_edges(self) -> Self:
        if isinstance(self.bins, list) and any(low >= high for low, high in pairwise(self.bins)):
            raise ValueError("The edges in `bins` must rise from each to the next")
        return self


class IndividualFitsOptions(Options):
    subjects: Names = Field(default=[], max_length=36, description="IDs; by default, the first 12.")


class NpdeOptions(Options):
    replicates: int = Field(default=1000, ge=100, le=100_000)


class CovariateEffectsOptions(Options):
    covariates: Names = Field(
        default=[], max_length=20, description="Columns; by default, those that are constant within each subject."
    )


class NetworkCurvesOptions(Options):
    network: str | None = Field(default=None, description="Its name; by default, every network.")
    input: str | None = Field(
        default=None, description="As written in the call; by default, all but latents and vectors."
    )


VERB_OPTIONS: dict[str, type[Options]] = {
    "simulate": SimulateOptions,
    "encode": EncodeOptions,
    "predict": PredictOptions,
    "score": ScoreOptions,
    "vpc": VpcOptions,
    "gof": Options,
    "individual_fits": IndividualFitsOptions,
    "npde": NpdeOptions,
    "covariate_effects": CovariateEffectsOptions,
    "network_curves": NetworkCurvesOptions,
}
