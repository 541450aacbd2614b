"""Schemathesis hooks. Random text would be refused at the door, so most requests get real ids, names and models."""

import json
import re
from importlib.resources import files
from random import Random

import schemathesis

DOSED = ["ID", "TIME", "DV", "AMT", "WT", "EVID", "row", "cp", "ka", "central", "eta_v", "tvv", "sigma", "var(eta_v)"]
PEOPLE = ["ID", "AGE", "HEIGHT", "WEIGHT", "CRCL", "row", "z1"]
MODELS = ["example", "example-fit", "example-fit", "example-people", "example-network"]
CONDITIONS = ["ID < 5", "TIME > 2", "WT > 1000", "AGE > 50", "ID == 1", "cp > 1"]
CODE = (files("latentia") / "examples" / "theophylline.model").read_text()
schema_words = set()


@schemathesis.hook
def before_load_schema(context, raw_schema):
    schema_words.update(re.findall(r'"([\w-]+)"', json.dumps(raw_schema)))


@schemathesis.hook
def before_call(context, case, kwargs):
    case.headers.pop("prefer", None)
    # Seeded by the request, so that a failure can be replayed.
    random = Random(repr((case.path_parameters, case.query, case.body)))
    if random.random() < 0.15:
        return
    case.headers.pop("Idempotency-Key", None)
    model = random.choice(MODELS)
    dataset, names = ("example-people", PEOPLE) if model == "example-people" else ("example", DOSED)
    if case.path.startswith(("/v1/models/{id}", "/v1/datasets/{id}")) and case.method != "DELETE":
        case.path_parameters["id"] = model if "models" in case.path else dataset
    choices = dict.fromkeys(("dataset", "left"), (dataset,)) | {"right": ["example-people"], "library": ["oral-1cmt"]}
    choices |= {"code": [CODE], "models": ["example-fit", "example-rival", "example-network", model]}
    choices |= dict.fromkeys(("model", "start_from"), MODELS) | dict.fromkeys(("where", "given"), CONDITIONS)

    def plausible(value, field=None):
        if isinstance(value, dict):
            return {plausible(name): plausible(inner, name) for name, inner in value.items()}
        if isinstance(value, list):
            return [plausible(inner, field) for inner in value]
        is_noise = isinstance(value, str) and (value not in schema_words or field in choices)
        return random.choice(choices.get(field, names)) if is_noise else value

    if isinstance(case.body, dict) and case.media_type == "application/json":
        # One bad field hides what the others would do, so some are left out.
        kept = {"model", "models", "left", "right", "on", "samples"}
        case.body = plausible(
            {name: value for name, value in case.body.items() if name in kept or random.random() < 0.6}
        )
        if case.path == "/v1/models" and isinstance(spec := case.body.get("model"), dict) and random.random() < 0.7:
            case.body["model"] = (spec if spec.get("family") == "nlme" else {"family": "nlme"}) | {"code": CODE}
        if case.path.endswith(("/fit", "/assess")) and not case.body.get("rows"):
            case.body |= {"dataset": dataset, "rows": None}
