"""The one protocol behind every family."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import pandas as pd
from numpy.typing import NDArray

from latentia.errors import InputError
from latentia.families.options import VERB_OPTIONS, EncodeOptions, Options
from latentia.runtime import Runtime

if TYPE_CHECKING:
    from latentia.families.views import View

# The verbs that give a report and not a table, each with the method that shows that a family has it.
REPORT_METHODS = {"assess": "assess", "bootstrap": "bootstrap_report"}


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
    # The options that each verb understands, besides `seed` and `clustering`. Any other is refused.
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
        methods = {verb: verb for verb in VERB_OPTIONS} | REPORT_METHODS
        return [verb for verb, method in methods.items() if hasattr(self, method)]

    @property
    def charts(self) -> dict[str, "View"]:
        """By name, best first."""
        return {}

    def require_verb(self, verb: str) -> None:
        if verb not in self.verbs:
            raise InputError(f"This {self.spec.family} model cannot {verb}. Its verbs are {', '.join(self.verbs)}.")

    def run(self, verb: str, data: pd.DataFrame | None, options: Options, runtime: Runtime) -> Result:
        self.require_verb(verb)
        accepted = {"seed", *self.accepts[verb], *(["clustering"] if verb == "encode" else [])}
        if unknown := sorted(options.model_dump(exclude_defaults=True).keys() - accepted):
            known = ", ".join(sorted(accepted))
            raise InputError(
                f"`{unknown[0]}` does not apply to {verb} with this {self.spec.family} model. Use {known}."
            )
        result = getattr(self, verb)(data, options, runtime)
        return _clustered(result, options) if isinstance(options, EncodeOptions) else result


def _clustered(result: Result, options: EncodeOptions) -> Result:
    if options.clustering is None:
        return result
    # Here, since scikit-learn takes a second to load.
    from latentia.checks.clustering import cluster_embedding

    embedding = result.table[result.facts["embedding"]].to_numpy(float)
    labels = cluster_embedding(embedding, options.clustering, options.drawn_seed)
    # A mixture has a `cluster` of its own.
    column = "cluster"
    while column in result.table:
        column = f"{options.clustering.method}_{column}"
    facts = result.facts | {"clusters": int(labels.max()), "cluster_column": column}
    return replace(result, table=result.table.assign(**{column: labels}), facts=facts)
