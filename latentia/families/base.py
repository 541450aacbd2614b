"""The one protocol behind every family."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import pandas as pd
from numpy.typing import NDArray

from latentia.errors import InputError
from latentia.families.options import VERB_OPTIONS, Options
from latentia.runtime import Runtime


@dataclass(frozen=True)
class Artifact:
    """All that a model stores beside its spec: JSON and plain arrays, so that nothing is ever pickled."""

    state: dict[str, Any]
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class Result:
    """A verb's table, with JSON-ready facts about it (such as `method`) and a Vega-Lite chart if it has one."""

    table: pd.DataFrame
    facts: dict[str, Any] = field(default_factory=dict)
    chart: dict[str, Any] | None = None


@dataclass(frozen=True)
class Holdout:
    """The rows that a fit withholds for validation: a table of their own, or a share of the data.

    A share never splits the rows that have one value of the column `by`. What is left unsaid is the family's choice.
    """

    table: pd.DataFrame | None = None
    fraction: float | None = None
    by: str | None = None


class Model(ABC):
    """An immutable model with values. A family supports a verb by having a method of that name.

    A table's index holds its row numbers, counted from 1, which survive filtering.
    """

    spec: Any
    summary: dict[str, Any]
    # The options that each verb understands, besides `seed`. Any other is refused.
    accepts: ClassVar[dict[str, set[str]]]

    @classmethod
    @abstractmethod
    def check(cls, spec: Any, data: pd.DataFrame, holdout: Holdout | None = None) -> None:
        """Raise every `InputError` that can be known without fitting. Quick, since it runs before queueing."""

    @classmethod
    @abstractmethod
    def fit(
        cls, spec: Any, data: pd.DataFrame, seed: int, runtime: Runtime, holdout: Holdout | None = None
    ) -> Self: ...

    @classmethod
    @abstractmethod
    def from_artifact(cls, spec: Any, artifact: Artifact) -> Self: ...

    @abstractmethod
    def to_artifact(self) -> Artifact: ...

    @property
    @abstractmethod
    def columns(self) -> list[str]:
        """The columns that the model needs."""

    @classmethod  # noqa: B027
    def warm_up(cls) -> None:
        """Load and compile whatever the first request would otherwise wait for."""

    @property
    def verbs(self) -> list[str]:
        return [verb for verb in VERB_OPTIONS if hasattr(self, verb)]

    def run(self, verb: str, data: pd.DataFrame | None, options: Options, runtime: Runtime) -> Result:
        if verb not in self.verbs:
            raise InputError(f"A {self.spec.family} model cannot {verb}. Its verbs are {', '.join(self.verbs)}.")
        if unknown := sorted(options.model_dump(exclude_defaults=True).keys() - self.accepts[verb] - {"seed"}):
            known = ", ".join(sorted({"seed", *self.accepts[verb]}))
            raise InputError(
                f"`{unknown[0]}` does not apply to {verb} with this {self.spec.family} model. Use {known}."
            )
        return getattr(self, verb)(data, options, runtime)
