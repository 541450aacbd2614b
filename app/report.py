"""A model as one HTML file."""

import json
from base64 import b64encode
from datetime import UTC, datetime
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from latentia.checks.charts import render
from latentia.errors import FitError, InputError
from latentia.families.views import Scene, View
from latentia.store.records import Record


def shown(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        # Objectives are compared by their differences, so large numbers keep their decimals.
        return f"{value:.3f}" if 100 <= abs(value) < 1e9 else f"{value:.4g}"
    return "" if value is None else str(value)


TEMPLATES = Environment(
    loader=PackageLoader("app"), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
TEMPLATES.filters["shown"] = shown


def report_page(record: Record, scene: Scene, asked: dict[str, Any]) -> str:
    summary, spec = record["summary"], scene.model.spec.model_dump(mode="json", exclude_defaults=True)
    parameters = summary["parameters"] if isinstance(summary.get("parameters"), dict) else {}
    provenance = {"dataset": record["dataset"]} | record["provenance"]
    return TEMPLATES.get_template("report.html").render(
        model=record,
        made=datetime.fromtimestamp(record["created_at"], UTC).strftime("%Y-%m-%d %H:%M UTC"),
        warnings=summary.get("warnings", []),
        figures=scalars(summary | {"parameters": None} if parameters else summary),
        parameters=parameters,
        code=spec.pop("code", None),
        spec=json.dumps(spec, indent=2, ensure_ascii=False) if len(spec) > 1 else None,
        charts=[figure(view, scene) for view in scene.model.charts.values() if view.suits(scene)],
        charted=scalars(asked),
        provenance=scalars(provenance),
    )


def scalars(facts: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """The plain values at any depth, such as each latent's shrinkage."""
    found = {}
    for name, value in facts.items():
        label = f"{prefix}: {name}" if prefix else name.replace("_", " ")
        if isinstance(value, str | int | float):
            found[label] = value
        elif isinstance(value, dict):
            found |= scalars(value, label)
    return found


def figure(view: View, scene: Scene) -> dict[str, Any]:
    """A chart that cannot be drawn says why. As an image, an SVG can run nothing and shares no ids with the others."""
    try:
        result = view.make(scene)
    except (InputError, FitError) as error:
        return {"title": view.title, "svg": None, "warnings": [f"This chart could not be drawn. {error}"]}
    scene.runtime.raise_if_cancelled()
    assert result.chart
    svg = b64encode(render(result.chart, "svg")).decode()
    return {"title": view.title, "svg": svg, "warnings": result.facts.get("warnings", [])}
