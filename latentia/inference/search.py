"""Which settings to try next. Trials come in rounds of a fixed size, so the workers that share them do not matter."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, Discriminator, Field, Tag, ValidationError, model_validator

from latentia.errors import InputError, LimitError
from latentia.families.specs import Strict

Settings = dict[str, Any]
MOST_TRIALS = 500
USUAL_TRIALS = 20
GRID_POINTS = 3  # to a range
REDRAWS = 20
# Losses on different data cannot be compared.
FIXED_FIELDS = ("family", "columns", "condition_on", "targets", "inputs", "molecules", "images", "picture_size")


class Range(Strict):
    low: float
    high: float
    log: bool = False

    @model_validator(mode="after")
    def require_order(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("`low` must be below `high`, and above 0 with `log`")
        return self


Dimension = Annotated[
    Annotated[list[Any], Field(min_length=1, max_length=30), Tag("choices")] | Annotated[Range, Tag("range")],
    Discriminator(lambda given: "range" if isinstance(given, dict | Range) else "choices"),
]


class Search(Strict):
    method: Literal["grid", "random", "bayesian"] = "bayesian"
    trials: int | None = Field(None, ge=1, le=MOST_TRIALS, description=f"By default {USUAL_TRIALS}, or a whole grid.")
    space: dict[str, Dimension] | None = Field(
        None,
        min_length=1,
        max_length=12,
        description="For fields of the model, a list of choices or a range. By default, the family's own.",
    )


@dataclass(frozen=True)
class Trial:
    settings: Settings
    loss: float | None  # None if it failed


def with_settings(spec: BaseModel, settings: Settings) -> Any:
    try:
        return type(spec).model_validate(spec.model_dump(exclude_unset=True) | settings)
    except ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise InputError(f"The search cannot try {settings}: {reason}. Change `search.space`.") from error


@dataclass(frozen=True)
class Plan:
    method: str
    trials: int
    space: dict[str, list[Any] | Range]
    whole_numbers: frozenset[str]  # the fields whose ranges hold integers
    tries_spec_first: bool
    seed: int

    @classmethod
    def of(cls, search: Search, spec: BaseModel, usual_space: dict[str, Any], seed: int) -> Self:
        """The family's space leaves alone what the spec sets, and the spec as it stands is then the trial to beat."""
        given = spec.model_dump(exclude_unset=True, exclude_none=True)
        unset = {name: dimension for name, dimension in usual_space.items() if name not in given}
        if search.space is None and not unset:
            raise InputError(
                "This model leaves nothing that is searched by default. Say what to try in `search.space`."
            )
        space = search.space or Search.model_validate({"space": unset}).space or {}
        for name, dimension in space.items():
            if name in FIXED_FIELDS or name not in type(spec).model_fields:
                fields = ", ".join(field for field in type(spec).model_fields if field not in FIXED_FIELDS)
                raise InputError(f"`search.space.{name}` cannot be searched. Choose among {fields}.")
            for value in dimension if isinstance(dimension, list) else (dimension.low, dimension.high):
                with_settings(spec, {name: value})
        whole = frozenset(name for name, values in space.items() if _takes_integers(spec, name, values))
        plan = cls(search.method, 0, space, whole, search.space is None, seed)
        usual = plan._grid_size if search.method == "grid" else USUAL_TRIALS
        if search.trials is None and usual > MOST_TRIALS:
            raise LimitError(
                f"The grid has {usual:,} points, and the limit is {MOST_TRIALS} trials. "
                "Make `search.space` smaller, or set `search.trials` to try a sample of the points."
            )
        return replace(plan, trials=search.trials or usual)

    @property
    def length(self) -> int:
        """How many trials there will be, unless Optuna runs out of new settings."""
        return min(self.trials, self._grid_size) if self.method == "grid" or self._is_finite else self.trials

    def next_round(self, done: Sequence[Trial]) -> list[Settings]:
        """Empty when the search is over."""
        first: list[Settings] = [{}] if self.tries_spec_first and not done else []
        left = self.length - len(done) - len(first)
        if self.method == "grid" or (self._is_finite and (self.method == "random" or self._grid_size <= self.trials)):
            return first + self._grid_points(left)
        if self.method == "bayesian":
            left = min(left, max(2, self.trials // 8) if done else self._random_trials)
        return first + (self._suggestions(done, left) if left else [])

    @property
    def _grid_size(self) -> int:
        return self.tries_spec_first + math.prod(map(len, self._axes.values()))

    @property
    def _is_finite(self) -> bool:
        return all(isinstance(dimension, list) for dimension in self.space.values())

    @property
    def _random_trials(self) -> int:
        return max(4, self.trials // 3)

    @property
    def _axes(self) -> dict[str, list[Any]]:
        axes = {}
        for name, dimension in self.space.items():
            if isinstance(dimension, Range):
                points = (np.geomspace if dimension.log else np.linspace)(dimension.low, dimension.high, GRID_POINTS)
                dimension = (np.rint(points).astype(int) if name in self.whole_numbers else points).tolist()
            axes[name] = [value for at, value in enumerate(dimension) if value not in dimension[:at]]
        return axes

    def _grid_points(self, count: int) -> list[Settings]:
        axes = list(self._axes.values())
        shape = tuple(map(len, axes))
        chosen = sorted(random.Random(self.seed).sample(range(math.prod(shape)), count))
        places = (np.unravel_index(point, shape) for point in chosen)
        return [{name: axis[at] for name, axis, at in zip(self.space, axes, place, strict=True)} for place in places]

    def _suggestions(self, done: Sequence[Trial], count: int) -> list[Settings]:
        """Optuna's study is built anew from the finished trials, so that any worker can carry a search on."""
        import optuna
        from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        # Optuna's choices must be scalars, so it is given their positions.
        choices = {name: axis for name, axis in self._axes.items() if isinstance(self.space[name], list)}
        distributions: dict[str, BaseDistribution] = {}
        for name, dimension in self.space.items():
            if isinstance(dimension, list):
                distributions[name] = CategoricalDistribution(range(len(choices[name])))
            elif name in self.whole_numbers:
                distributions[name] = IntDistribution(int(dimension.low), int(dimension.high), dimension.log)
            else:
                distributions[name] = FloatDistribution(dimension.low, dimension.high, dimension.log)
        seed = int(np.random.SeedSequence([self.seed, len(done)]).generate_state(1)[0])
        at_random = optuna.samplers.RandomSampler(seed)
        guided = optuna.samplers.TPESampler(seed=seed, n_startup_trials=self._random_trials)
        study = optuna.create_study(sampler=guided if self.method == "bayesian" else at_random)
        tried = [trial.settings for trial in done]
        for trial in (trial for trial in done if trial.settings):
            params = {name: choices[name].index(v) if name in choices else v for name, v in trial.settings.items()}
            # A failure counts as the worst loss, which steers later trials away from it.
            loss = math.inf if trial.loss is None else trial.loss
            study.add_trial(optuna.trial.create_trial(params=params, distributions=distributions, value=loss))
        for _ in range(count * REDRAWS):
            params = study.ask(distributions).params
            settings = {name: choices[name][value] if name in choices else value for name, value in params.items()}
            # Trials share a seed, so a repeat would give the same model again.
            if settings in tried:
                study.sampler = at_random
            elif len(tried := [*tried, settings]) == len(done) + count:
                break
        return tried[len(done) :]


def _takes_integers(spec: BaseModel, name: str, dimension: list[Any] | Range) -> bool:
    if isinstance(dimension, list):
        return False
    try:
        with_settings(spec, {name: dimension.low + min(0.5, (dimension.high - dimension.low) / 2)})
    except InputError:
        return True
    return False
