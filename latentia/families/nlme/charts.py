"""The charts of a population model, best first."""

from typing import Any

from latentia.errors import InputError
from latentia.families.nlme.diagnostics import baseline_covariates
from latentia.families.views import Scene, View, learning_curve, of_verb
from latentia.solver.design import bind


def charts_of(summary: dict[str, Any], has_networks: bool) -> dict[str, View]:
    charts = [
        ("vpc", "Visual predictive check"),
        ("gof", "Goodness of fit"),
        ("individual_fits", "Individual fits"),
        ("npde", "Prediction errors (NPDE)"),
    ]
    views = {verb: of_verb(verb, title) for verb, title in charts}
    views["covariate_effects"] = of_verb("covariate_effects", "Latents against covariates", _has_covariates)
    if has_networks:
        views["network_curves"] = of_verb("network_curves", "Networks against their inputs")
    return views | learning_curve([summary])


def _has_covariates(scene: Scene) -> bool:
    try:
        baseline_covariates(bind(scene.model.definition, scene.rows), [])
    except InputError:
        return False
    return True
