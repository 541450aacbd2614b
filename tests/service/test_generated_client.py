"""The OpenAPI schema, as a generator of clients needs it."""

import json

import pytest

from tests.service.callers import caller
from tests.service.extras import extra, output_of
from tests.service.harness import SPEC, THEOPHYLLINE

USE_THE_CLIENT = """
import json, os, pathlib
from generated import AuthenticatedClient
from generated.api.datasets import upload_dataset_v1_datasets_post as upload
from generated.api.fit import fit_model_v1_fit_post as fit
from generated.api.models import get_model_v1_models_id_get as get_model
from generated.api.verbs import predict_v1_models_id_predict_post as predict
from generated.models import FitRequest, NlmeSpec, PredictRequest
from generated.types import File

client = AuthenticatedClient(os.environ["LATENTIA_URL"], os.environ["LATENTIA_API_KEY"], timeout=240)
dataset = upload.sync(client=client, body=File(open("data.csv", "rb")))
spec = NlmeSpec(family="nlme", code=pathlib.Path("model.txt").read_text())
job = fit.sync(client=client, body=FitRequest(dataset=dataset.id, model=spec), prefer="wait=200")
model = get_model.sync(job.model, client=client)
predicted = predict.sync_detailed(model.id, client=client, body=PredictRequest(outputs=["ka"]))
refusal = fit.sync(client=client, body=FitRequest(dataset=dataset.id, model=NlmeSpec(family="nlme", code="\\nx = (")))
rows = json.loads(predicted.content)["rows"]
print(json.dumps({"model": model.id, "ofv": model.summary["ofv"], "rows": rows, "line": refusal.line}))
"""


@pytest.fixture(scope="module")
def operations(service):
    paths = service.get("/openapi.json").json()["paths"]
    return {f"{method} {path}": operation for path in paths for method, operation in paths[path].items()}


def is_typed(reply):
    formats = reply.get("content", {}).values()
    return bool(formats) and all(format.get("schema") or format.get("itemSchema") for format in formats)


def test_every_route_has_a_summary(operations):
    assert [route for route, operation in operations.items() if not operation.get("summary")] == []


def test_every_reply_is_typed(operations):
    untyped = [
        (route, status)
        for route, operation in operations.items()
        for status, reply in operation["responses"].items()
        if status != "204" and not is_typed(reply)
    ]
    assert untyped == []


def test_every_error_is_a_problem(operations):
    for route, operation in operations.items():
        errors = [reply for status, reply in operation["responses"].items() if not status.startswith(("2", "3"))]
        assert {name for reply in errors for name in reply["content"]} == {"application/problem+json"}, route


def test_a_generated_client_uploads_fits_predicts_and_reads_a_refusal(service, operations, tmp_path):
    generator, user = extra("openapi-python-client"), caller(service)
    (tmp_path / "data.csv").write_bytes(THEOPHYLLINE)
    (tmp_path / "model.txt").write_text(SPEC["code"])
    # The hooks only reformat the code.
    (tmp_path / "config.json").write_text('{"post_hooks": []}')
    options = ["--meta", "none", "--config", "config.json", "--output-path", "generated"]
    output_of([generator, "generate", "--url", str(service.base_url.join("/openapi.json")), *options], user, tmp_path)
    assert len(list(tmp_path.glob("generated/api/*/[!_]*.py"))) == len(operations)

    got = json.loads(output_of([generator.with_name("python"), "-c", USE_THE_CLIENT], user, tmp_path))
    assert got["ofv"] == pytest.approx(109.3686, abs=0.01)  # nlmixr2 5.0, FOCEI
    assert got["rows"] == user.post(f"/v1/models/{got['model']}/predict", json={"outputs": ["ka"]}).json()["rows"]
    assert got["line"] == 2
