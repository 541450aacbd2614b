"""Deleting a dataset is refused, or else it changes nothing for what remains."""

import pandas as pd
import pytest

from latentia.runtime import Runtime
from latentia.store import datasets, records, schema
from tests.fixtures.opening import FOLDERS, expected_in, restored
from tests.service.harness import THEOPHYLLINE, patients, problem
from worker.kinds.fit import FitRequest, fitted

MODELS = expected_in(FOLDERS[-1])["models"]
NLME, PPCA = MODELS["nlme"]["id"], MODELS["ppca"]["id"]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with restored(FOLDERS[-1], tmp_path_factory.mktemp("deleting")) as client:
        yield client


def upload(client, content):
    return client.post("/v1/datasets", content=content).json()["id"]


def test_the_training_data_of_a_model_stay(client):
    assert PPCA in problem(client.delete(f"/v1/datasets/{MODELS['ppca']['dataset']}"), 409)["detail"]


@pytest.mark.parametrize("use", ["validation", "encoder", "assess", "verb", "covariates"])
def test_what_a_job_reads_stays_until_the_job_ends(client, use):
    id = upload(client, patients(30, seed=2) if use == "validation" else THEOPHYLLINE)
    trial = {"n": 2, "times": [1], "regimens": {"one": {"amount": 100}}, "covariates": {"dataset": id}}
    fit = {"dataset": upload(client, patients(30, seed=1)), "model": {"family": "ppca"}, "validation": {"dataset": id}}
    path, body = {
        "validation": ("fit", fit),
        "encoder": (f"models/{NLME}/encoder", {"dataset": id}),
        "assess": (f"models/{NLME}/assess", {"dataset": id}),
        "verb": (f"models/{NLME}/predict", {"dataset": id, "save_as": "predictions"}),
        "covariates": (f"models/{NLME}/simulate", trial | {"save_as": "trial"}),
    }[use]
    reply = client.post(f"/v1/{path}", json=body)
    assert reply.status_code == 202, reply.text
    assert reply.json()["id"] in problem(client.delete(f"/v1/datasets/{id}"), 409)["detail"]
    client.post(f"/v1/jobs/{reply.json()['id']}/cancel")
    assert client.delete(f"/v1/datasets/{id}").status_code == 204


def test_a_fitted_model_no_longer_needs_its_validation_data(client):
    training, validation = (upload(client, patients(30, seed)) for seed in (1, 2))
    queued = {"dataset": training, "model": {"family": "ppca"}, "validation": {"dataset": validation}, "seed": 1}
    record = fitted(client.engine, queued, FitRequest.model_validate(queued).model, Runtime())
    records.insert(client.engine, schema.models, record)
    before = client.post(f"/v1/models/{record['id']}/score", json={"seed": 1}).raise_for_status().json()
    assert client.delete(f"/v1/datasets/{validation}").status_code == 204
    assert client.post(f"/v1/models/{record['id']}/score", json={"seed": 1}).json() == before


def test_an_embedding_of_later_rows_is_still_refused_once_they_are_deleted(client):
    early, late = (upload(client, f"ID,TIME,x\n1,{time},2\n2,{time},3\n") for time in (0, 9))
    frame = pd.DataFrame({"row": [1, 2], "ID": ["1", "2"], "z1": [0.1, 0.2]}, index=pd.RangeIndex(1, 3))
    embedding = datasets.pack(frame, None, [], datasets.Origin(late, {"z1": ["x"]}))
    records.insert(client.engine, schema.datasets, embedding)
    join = {"left": early, "right": embedding["id"], "on": ["ID"]}
    assert "later TIME" in problem(client.post("/v1/datasets/join", json=join))["detail"]
    assert client.delete(f"/v1/datasets/{late}").status_code == 204
    assert "deleted" in problem(client.post("/v1/datasets/join", json=join))["detail"]
