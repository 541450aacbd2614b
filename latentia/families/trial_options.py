"""How a request describes a new trial: its regimens, its subjects, and the exposure to measure."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from latentia.families.specs import Strict

Positive = Annotated[float, Field(gt=0)]


class Dose(Strict):
    amount: Annotated[float, Field(ge=0)] | str = Field(
        description="A number, 0 for a placebo, or an expression of covariates such as `5 * WT`."
    )
    time: float = Field(default=0, ge=0)
    interval: Positive | None = Field(default=None, description="Between repeats, and at steady state.")
    count: int = Field(default=1, ge=1, le=100_000, description="How many times it is given.")
    steady_state: bool = Field(default=False, description="It has been given at this interval for ever.")
    state: str | None = Field(default=None, description="Where it goes; by default, the first state.")
    rate: Positive | None = Field(default=None, description="Of an infusion.")
    duration: Positive | None = Field(default=None, description="Of an infusion, in place of `rate`.")

    @model_validator(mode="after")
    def refuse_contradictions(self) -> Self:
        if self.rate and self.duration:
            raise ValueError("Give `rate` or `duration`, not both")
        if (self.count > 1 or self.steady_state) and not self.interval:
            raise ValueError("Repeats and steady state need an `interval`")
        if self.interval and not (self.steady_state or "count" in self.model_fields_set):
            raise ValueError("Say how long `interval` goes on, with `count` or `steady_state`")
        return self


Regimen = Dose | Annotated[list[Dose], Field(max_length=1000)]


class Covariates(Strict):
    """With neither `dataset` nor `model`, those not in `values` are drawn from the subjects in the request's data."""

    values: dict[str, float | str] = Field(default={}, description="Values that every subject has.")
    dataset: str | None = Field(default=None, description="The id of a dataset of people to draw from.")
    model: str | None = Field(default=None, description="The id of a generative model to draw from.")

    @model_validator(mode="after")
    def refuse_two_sources(self) -> Self:
        if self.dataset is not None and self.model is not None:
            raise ValueError("Give `dataset` or `model`, not both")
        return self


class Metrics(Strict):
    variable: str = Field(description="A model variable, such as `cp`.")
    window: tuple[float, float] = Field(description="From and to.")
    target: str | None = Field(default=None, description="A condition such as `auc > 400 and trough < 20`.")
    per: Literal["regimen", "subject"] = Field(default="regimen", description="What a row of the result stands for.")

    @model_validator(mode="after")
    def refuse_empty_window(self) -> Self:
        if self.window[1] - self.window[0] <= 1e-6 * abs(self.window[1]):
            raise ValueError("`window` must end well after it starts")
        return self
