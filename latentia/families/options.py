"""The options of each verb, apart from its data."""

from typing import Annotated

from pydantic import Field

from latentia.families.specs import Strict

Seed = Annotated[int, Field(ge=0, lt=2**63, description="The same request and seed give the same result.")]
Share = Annotated[float, Field(gt=0, lt=1)]


class Options(Strict):
    seed: Seed | None = None
    values: dict[str, float] = Field({}, description="Parameter values to use in place of the model's own.")


class RowOptions(Options):
    keep: list[str] = Field([], description="Input columns to copy to the result.")


class SimulateOptions(RowOptions):
    replicates: int = Field(1, ge=1, description="How many times the design is simulated.")
    latents: dict[str, float] | None = Field(None, description="Latents to fix; the others are drawn.")
    outputs: list[str] = Field([], description="Model variables to add to the result.")


class EncodeOptions(RowOptions):
    pass


class PredictOptions(RowOptions):
    outputs: list[str] = Field([], description="Model variables to add to the result.")


class ScoreOptions(RowOptions):
    pass


class VpcOptions(Options):
    replicates: int = Field(500, ge=20, le=100_000)
    quantiles: list[Share] = Field([0.1, 0.5, 0.9], min_length=1, max_length=20)
    x: str = Field("TIME", description="The column or model variable on the horizontal axis.")
    bins: Annotated[int, Field(ge=1, le=200)] | Annotated[list[float], Field(min_length=2, max_length=201)] | None = (
        Field(None, description="A number of bins, or their edges.")
    )
    stratify: list[str] = Field([], max_length=3, description="Columns that split the check into panels.")
    prediction_corrected: bool = False


VERB_OPTIONS: dict[str, type[Options]] = {
    "simulate": SimulateOptions,
    "encode": EncodeOptions,
    "predict": PredictOptions,
    "score": ScoreOptions,
    "vpc": VpcOptions,
}
