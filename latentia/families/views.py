"""The charts and tables of a model, by name, each with settings that need no choosing."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from latentia.checks.charts import captioned
from latentia.checks.learning_chart import learning_chart
from latentia.families.base import Result
from latentia.families.options import VERB_OPTIONS
from latentia.features.results import require_data
from latentia.runtime import Runtime

if TYPE_CHECKING:
    from latentia.families.base import Model

TABLES_OF_VERBS = {"predict": "Predictions", "encode": "Latents", "score": "Log-likelihoods", "simulate": "Simulation"}


@dataclass(frozen=True)
class Scene:
    """A model and the rows to show it on. `training` is None for a model that was not fitted here."""

    model: Any
    data: pd.DataFrame | None
    training: pd.DataFrame | None
    seed: int
    runtime: Runtime

    @property
    def rows(self) -> pd.DataFrame:
        return require_data(self.data, [])

    def run(self, verb: str, **options: Any) -> Result:
        return self.model.run(verb, self.data, VERB_OPTIONS[verb](seed=self.seed, **options), self.runtime)


def has_data(scene: Scene) -> bool:
    return scene.data is not None


@dataclass(frozen=True)
class View:
    """One that does not suit a scene is left out of lists. Asked for by name, it says what it lacks."""

    title: str
    make: Callable[[Scene], Result]
    suits: Callable[[Scene], bool] = has_data


def of_verb(verb: str, title: str, suits: Callable[[Scene], bool] = has_data) -> View:
    return View(title, lambda scene: scene.run(verb), suits)


def tables_of(model: "Model") -> dict[str, View]:
    tables = {verb: of_verb(verb, title) for verb, title in TABLES_OF_VERBS.items() if verb in model.verbs}
    if "picture_shape" in model.summary:
        tables.pop("predict", None)  # it fills empty cells, and a picture has none
    if isinstance(model.summary.get("parameters"), dict):
        tables = {"parameters": View("Estimates", _parameters, lambda _: True)} | tables
    return tables | model.charts


def learning_curve(histories: list[dict[str, Any]]) -> dict[str, View]:
    """From the summary of each network's training. Empty if there was none."""
    curves = [pd.DataFrame(history["learning_curve"]) for history in histories if history.get("learning_curve")]

    def make(_: Scene) -> Result:
        table = pd.concat([curve.assign(member=number) for number, curve in enumerate(curves, 1)])
        table = table.melt(["member", "epoch"], var_name="measure").dropna()
        return Result(table, chart=learning_chart(table))

    return {"learning_curve": View("Learning curve", make, lambda _: True)} if curves else {}


def with_cautions(result: Result, cautions: list[str]) -> Result:
    """In the chart itself, since a picture travels without its headers."""
    if not cautions or result.chart is None:
        return result
    warnings = cautions + result.facts.get("warnings", [])
    return Result(result.table, result.facts | {"warnings": warnings}, captioned(result.chart, cautions))


def _parameters(scene: Scene) -> Result:
    summary = scene.model.summary
    table = pd.DataFrame([{"parameter": name} | entry for name, entry in summary["parameters"].items()])
    return Result(table, {"warnings": summary["warnings"]})
