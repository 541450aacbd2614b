import base64
import json
import pickle

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from sqlalchemy import update

from latentia.errors import InputError
from latentia.families.options import VERB_OPTIONS
from latentia.runtime import Runtime
from latentia.store import keys, model_files, models, schema
from latentia.tables.pictures import encode_pictures
from tests.fixtures.opening import FOLDERS, expected_in, restored
from tests.service.harness import problem

FOLDER = FOLDERS[-1]
EXPECTED = expected_in(FOLDER)
NAMES = list(EXPECTED["models"])


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with restored(FOLDER, tmp_path_factory.mktemp("files")) as client:
        yield client


def file_of(name):
    return (FOLDER / f"{name}.latentia").read_bytes()


def parts_of(name):
    parts = json.loads(file_of(name))["model"]
    return parts | {
        "state": json.loads(parts["state"]),
        "arrays": safetensors.numpy.load(base64.b64decode(parts["arrays"])),
    }


def sealed(parts):
    """With a checksum that matches, as a tool that edits models would write it."""
    arrays = safetensors.numpy.save({name: np.array(array, order="C") for name, array in parts["arrays"].items()})
    return model_files.write(parts | {"format_version": 1, "state": json.dumps(parts["state"]), "arrays": arrays})


def edited(name, path, value):
    holder = parts = parts_of(name)
    for step in path[:-1]:
        holder = holder[step]
    holder[path[-1]] = value
    return sealed(parts)


def refusal(client, file):
    before = client.get("/v1/models").json()["total"]
    detail = problem(client.post("/v1/models/import", content=file))["detail"]
    assert client.get("/v1/models").json()["total"] == before
    return detail


def test_an_imported_model_is_the_same_but_has_no_dataset(client):
    id = EXPECTED["models"]["nlme"]["id"]
    exported = client.get(f"/v1/models/{id}/export")
    assert exported.headers["content-disposition"] == f'attachment; filename="{id}.latentia"'
    reply = client.post("/v1/models/import", files={"file": ("model.latentia", exported.content)})
    first, copy = client.get(f"/v1/models/{id}").json(), client.get(reply.headers["location"]).json()
    assert copy["dataset"] is None
    assert copy["provenance"].pop("imported")["sha256"] == json.loads(exported.content)["sha256"]
    for field in ("spec", "summary", "columns", "provenance"):
        assert copy[field] == first[field]
    assert client.post("/v1/models/compare", json={"models": [id, copy["id"]]}).json()["rows"][1]["delta_aic"] == 0


@pytest.mark.parametrize("name", NAMES)
def test_with_no_data_each_verb_of_an_imported_model_answers_or_says_what_it_needs(client, name):
    model = client.post("/v1/models/import", content=file_of(name)).json()
    for verb in VERB_OPTIONS.keys() & model["verbs"]:
        reply = client.post(f"/v1/models/{model['id']}/{verb}", json={})
        if verb == "simulate" and model["family"] not in ("nlme", "supervised"):
            assert len(reply.json()["rows"]) == 120
        else:
            assert "`dataset` or `rows`" in problem(reply)["detail"]
    problem(client.post(f"/v1/models/{model['id']}/bootstrap", json={"samples": 10}))
    if model["family"] != "nlme":
        held_out = {"dataset": EXPECTED["models"][name]["dataset"]}
        assert "imported" in problem(client.post(f"/v1/models/{model['id']}/assess", json=held_out))["detail"]


@pytest.mark.parametrize("name", ["ppca", "gmm", "vae", "gan", "supervised"])
def test_a_file_holds_no_identifier_and_of_a_measure_only_its_extremes(client, name):
    rows = pd.DataFrame(client.get(f"/v1/datasets/{EXPECTED['models'][name]['dataset']}/rows").json()["rows"])
    parts = parts_of(name)
    text, numbers = json.dumps(parts | {"arrays": None}), np.concatenate([a.ravel() for a in parts["arrays"].values()])
    assert "patient-" not in text
    held = {value for value in rows["c"] if f" {value}," in text or f"{value}]" in text or value in numbers}
    assert held == {rows["c"].min(), rows["c"].max()}


@pytest.mark.parametrize(
    "spec",
    [
        {"family": "vae", "columns": ["scan"], "condition_on": ["arm"]},
        {"family": "gan", "columns": ["scan"], "picture_size": 8},
        {"family": "vae", "columns": ["start", "end", "dose", "site"], "condition_on": ["arm"]},
        {"family": "gmm", "columns": ["arm"]},
        {"family": "gmm", "columns": ["start", "dose", "site"], "covariance": "diagonal"},
        {"family": "supervised", "targets": {"arm": "categorical"}, "images": ["scan"], "pool_by": "ID", "ensemble": 1},
        {"family": "supervised", "targets": {"dose": "lognormal"}, "molecules": ["smiles"], "ensemble": 1},
    ],
    ids=lambda spec: spec["family"],
)
def test_models_of_other_kinds_of_columns_come_back_unchanged(spec):
    rng, count = np.random.default_rng(0), np.arange(60)
    start = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 60), "D")
    frame = pd.DataFrame(
        {
            "ID": (count // 2).astype(str),
            "arm": np.array(["a", "b", "c"])[count // 2 % 3],
            "scan": encode_pictures(rng.random((60, 1, 8, 8))),
            "start": start,
            "end": start + pd.to_timedelta(rng.integers(1, 9, 60), "D"),
            "dose": rng.choice([10.0, 50, 200, np.nan], 60),
            "site": "one",
            "smiles": ["C" * (1 + n // 2) + "O" for n in count],
        }
    ).set_axis(count + 1)
    spec = models.SPEC.validate_python(spec | ({} if spec["family"] == "gmm" else {"epochs": 1, "hidden": [4]}))
    record = models.pack(models.model_class(spec.family).fit(spec, frame, 1, Runtime()))
    copy = model_files.read(model_files.write(record))
    assert (copy["state"], copy["arrays"]) == (record["state"], record["arrays"])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: b"", "not a Latentia model file"),
        (lambda file: pickle.dumps({"format": "latentia-model"}), "not a Latentia model file"),
        (lambda file: json.dumps(json.loads(file), indent=1).encode(), "reformatted"),
        (lambda file: file[:-200], "checksum"),
        (lambda file: file.replace(b"tvka", b"tvkb"), "checksum"),
        (lambda file: file.replace(b'"format_version":1', b'"format_version":2'), "Upgrade"),
    ],
)
def test_a_damaged_file_is_refused(client, damage, message):
    assert message in refusal(client, damage(file_of("nlme")))


@pytest.mark.parametrize(
    ("name", "path", "value", "message"),
    [
        ("nlme", ("spec", "novelty"), 1, "novelty"),
        ("nlme", ("spec", "code"), "import os", "line 1"),
        ("nlme", ("state", "values", "tvka"), 123.0, "`values`"),
        ("nlme", ("state", "covariance", "matrix"), [[1.0]], "`covariance`"),
        ("nlme", ("state", "summary", "extra"), json.loads("[" * 50 + "]" * 50), "nests"),
        ("nlme", ("state", "summary", "extra"), [0] * (model_files.MAX_VALUES + 1), "values beside"),
        ("nlme", ("state", "summary", "extra"), 10**30, "does not run"),
        ("nlme", ("provenance", "scan_windows"), {"scan": [1, 1]}, "window"),
        ("nlme-neural", ("spec", "hidden"), [5], "`weights`"),
        ("nlme-neural", ("state", "encoder", "latents"), [["eta_a", 0]], "`latents`"),
        ("gmm", ("arrays", "gaps.children"), np.zeros((1, 2), np.int64), "`children`"),
        ("vae", ("state", "architecture", "hidden"), [4096, 4096], "`architecture`"),
        ("gan", ("state", "architecture", "latent_dim"), 10**9, "`architecture`"),
        ("supervised", ("state", "members"), 10**9, "`architecture`"),
        ("supervised", ("state", "shapes"), [[3, 10**5, 10**5]], "`shapes`"),
    ],
    ids=lambda value: "/".join(value) if isinstance(value, tuple) else "",
)
def test_an_edited_file_is_refused_though_its_checksum_matches(client, name, path, value, message):
    assert message in refusal(client, edited(name, path, value))


@pytest.mark.parametrize("name", NAMES)
def test_no_array_may_be_missing_or_of_another_shape(name):
    parts = parts_of(name)
    model_files.read(sealed(parts))
    for key, array in parts["arrays"].items():
        others = {other: kept for other, kept in parts["arrays"].items() if other != key}
        for arrays in (others, others | {key: np.stack([array, array], -1)}):
            with pytest.raises(InputError):
                model_files.read(sealed(parts | {"arrays": arrays}))


def test_another_workspace_gets_no_model_though_it_is_cached(client):
    id = EXPECTED["models"]["gmm"]["id"]
    other = {"Authorization": f"Bearer {keys.create(client.engine, 'other', None, read_only=False)[1]}"}
    file = client.get(f"/v1/models/{id}/export").content
    assert client.post(f"/v1/models/{id}/simulate", json={"n": 1}).status_code == 200
    problem(client.post(f"/v1/models/{id}/simulate", json={"n": 1}, headers=other), 404)
    problem(client.get(f"/v1/models/{id}/export", headers=other), 404)
    theirs = client.post("/v1/models/import", content=file, headers=other).json()["id"]
    problem(client.get(f"/v1/models/{theirs}"), 404)


def test_a_stored_spec_that_is_no_longer_valid_is_a_conflict(client):
    model = client.post("/v1/models/import", content=file_of("gmm")).json()
    with client.engine.begin() as connection:
        change = update(schema.models).where(schema.models.c.id == model["id"])
        connection.execute(change.values(spec=model["spec"] | {"retired": 1}))
    assert "retired" in problem(client.post(f"/v1/models/{model['id']}/simulate", json={}), 409)["detail"]
    assert client.delete(f"/v1/models/{model['id']}").status_code == 204
