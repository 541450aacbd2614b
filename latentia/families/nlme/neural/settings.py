"""What a spec changes of the networks in its model text."""

from dataclasses import replace
from typing import Any

from latentia.errors import InputError
from latentia.families.specs import NlmeSpec
from latentia.language.model import Definition, check_size
from latentia.language.statements import Network
from latentia.solver.design import Design

OF_NETWORKS = ("hidden", "activation", "l1", "l2", "weight_prior")
OF_TRAINING = ("epochs", "patience")
OF_MINIBATCHES = ("batch_size", "learning_rate", "optimizer")
SUBJECTS_FOR_A_COVARIATE, FEWEST_TO_SPLIT = 25, 5
SEARCH_SPACE: dict[str, Any] = {
    "hidden": [[4], [8, 8], [16, 16]],
    "weight_prior": [{"distribution": "normal", "sd": sd} for sd in (0.3, 1.0, 3.0)],
}


def require_applicable(spec: NlmeSpec, model: Definition, method: str) -> None:
    given = spec.model_dump(exclude_defaults=True)
    for names, applies, remedy in (
        (OF_NETWORKS, model.networks, "a model with a `network`"),
        (OF_TRAINING, model.networks or method == "variational", "networks and to the method `variational`"),
        (OF_MINIBATCHES, method == "variational", "the method `variational`"),
    ):
        if not applies and (idle := [name for name in names if name in given]):
            raise InputError(f"`{idle[0]}` applies only to {remedy}. Remove it.")
    if model.networks and method == "importance":
        raise InputError("Networks are fitted by variational, focei or laplace. Then `score` by `importance`.")


def could_memorise(design: Design) -> bool:
    """With this many covariates a network can tell the subjects apart, and would take over their latents."""
    model = design.model
    read = model.reads(argument for call in model.network_calls for argument in call.arguments)
    covariates = read & {covariate.name for covariate in model.covariates}
    return len(covariates) * SUBJECTS_FOR_A_COVARIATE > design.subject_count >= FEWEST_TO_SPLIT


def with_settings(model: Definition, spec: NlmeSpec, subjects: int = 1) -> Definition:
    """`l1` and `l2` add to the loss of the mean subject, so their weight as a prior needs the number of `subjects`."""

    def changed(network: Network) -> Network:
        hidden = network.widths[1:-1] if spec.hidden is None else spec.hidden
        widths = (network.widths[0], *hidden, network.widths[-1])
        network = replace(network, widths=widths, activation=spec.activation or network.activation)
        if spec.weight_prior is None and spec.l1 is None and spec.l2 is None:
            return network
        l1, l2 = spec.weight_prior.penalties if spec.weight_prior else (0.0, 0.0)
        return replace(network, l1=l1 + (spec.l1 or 0) * subjects, l2=l2 + (spec.l2 or 0) * subjects)

    if model.networks:
        check_size(model := replace(model, networks=tuple(map(changed, model.networks))))
    return model
