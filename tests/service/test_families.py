"""The families that take plain tables and pictures, from upload to report."""

import io
import json

import numpy as np
import pytest

from latentia.families.options import VERB_OPTIONS
from latentia.tables.pictures import picture_shapes
from latentia.tables.reading import read_table
from latentia.tables.writing import MEDIA_TYPES
from tests.service.harness import MEASURES, patients, problem, serving, slow

QUICK = {"epochs": 3, "hidden": [8]}
CLASSIFIER = {"family": "supervised", "targets": {"sick": "bernoulli"}, "ensemble": 1}
SPECS = [
    {"family": "ppca"},
    {"family": "gmm"},
    {"family": "vae"} | QUICK,
    {"family": "gan"} | QUICK,
    CLASSIFIER | QUICK,
]


def npz(**arrays):
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


@slow
def test_every_family_gives_the_same_answers_after_a_restart(tmp_path):
    def answers(service):
        given = {}
        for model in models:
            verbs = service.model(model)["verbs"]
            for verb in VERB_OPTIONS.keys() & verbs:
                given[model, verb] = service.table(model, verb, seed=1).to_csv()
        return given

    with serving(tmp_path, workers=1) as service:
        training = service.upload(patients(120, seed=1))
        models = [service.fit(dataset="example"), *(service.fit(dataset=training, model=spec) for spec in SPECS)]
        before = answers(service)
    assert {(model, verb) for model in models[1:] for verb in ("simulate", "encode")} <= before.keys()
    with serving(tmp_path, workers=1) as service:
        assert answers(service) == before


@pytest.mark.parametrize("spec", SPECS, ids=lambda spec: spec["family"])
def test_any_model_can_be_assessed_and_its_embedding_clustered(service, cohort, spec):
    model = service.fit(dataset=cohort, model=spec, seed=1)
    report = service.run(f"/v1/models/{model}/assess", dataset=service.upload(patients(40, seed=2)), seed=1)["report"]
    assert (report["rows_used"], report["seed"]) == (40, 1)
    plain = service.table(model, "encode", seed=1)
    table = service.table(model, "encode", seed=1, clustering={"method": "hierarchical", "clusters": 3})
    added = table.pop("hierarchical_cluster" if spec["family"] == "gmm" else "cluster")
    assert (set(added), table.equals(plain)) == ({1, 2, 3}, True)


def test_warnings_and_notes_reach_every_format_and_a_saved_table(service, cohort):
    model = service.fit(dataset=cohort, model={"family": "ppca"})
    path, rows = f"/v1/models/{model}/encode", [dict.fromkeys(MEASURES, "50,5") | {"sick": "süß\n☃"}]
    told = service.post(path, json={"rows": rows}).json()
    assert "☃" in told["warnings"][0]
    for media_type in MEDIA_TYPES.values():
        headers = service.post(path, json={"rows": rows}, headers={"Accept": media_type}).headers
        assert [json.loads(headers[f"latentia-{name}"]) for name in ("warnings", "notes")] == [
            told["warnings"],
            told["notes"],
        ]
    saved = service.run(path, rows=rows, save_as="embedding")["dataset"]
    assert {*told["warnings"], *told["notes"]} <= set(service.get(f"/v1/datasets/{saved}").json()["notes"])


def embedded(service, model, dataset, **request):
    embedding = service.run(f"/v1/models/{model}/encode", dataset=dataset, save_as="embedding", **request)["dataset"]
    reply = service.post("/v1/datasets/join", json={"left": dataset, "right": embedding, "on": "row"})
    assert reply.status_code == 201, reply.text
    return reply.json()["id"]


def test_an_embedding_of_a_table_with_no_id_is_joined_and_learned_from(service, cohort):
    encoder = service.fit(dataset=cohort, model={"family": "ppca", "latent_dim": 1, "columns": MEASURES})
    joined = embedded(service, encoder, cohort, where="a > 42")
    rows, direct = service.rows(joined), service.table(encoder, "encode")
    assert rows["z1"].to_numpy() == pytest.approx(direct["z1"].where(rows["a"] > 42).to_numpy(), nan_ok=True)

    model = service.fit(dataset=joined, where="not missing(z1)", model=CLASSIFIER | {"inputs": ["z1"]}, seed=1)
    new = embedded(service, encoder, service.upload(patients(200, seed=2)))
    assert (service.table(model, "predict", dataset=new)["sick"] == service.rows(new)["sick"]).mean() > 0.85


def test_an_embedding_that_saw_the_label_is_refused_as_its_input(service, cohort):
    encoder = service.fit(dataset=cohort, model={"family": "vae", "latent_dim": 2} | QUICK)
    request = {"dataset": embedded(service, encoder, cohort), "model": CLASSIFIER | QUICK}
    assert "computed from the target sick" in problem(service.post("/v1/fit", json=request))["detail"]
    assert service.fit(**request | {"model": CLASSIFIER | QUICK | {"inputs": MEASURES}})


def test_assess_needs_held_out_rows_and_says_when_they_are_not(service, cohort):
    model = service.fit(dataset=cohort, where="a > 50", model={"family": "gmm", "components": 1})
    path = f"/v1/models/{model}/assess"
    assert "not fitted to" in problem(service.post(path, json={}))["detail"]
    assert "column a" in problem(service.post(path, json={"dataset": "example-people"}))["detail"]
    shared = int((service.rows(cohort)["a"] > 50).sum())
    assert f"fitted to {shared} of these rows" in service.run(path, dataset=cohort)["report"]["warnings"][-1]
    assert "these rows" not in str(service.run(path, dataset=cohort, where="a <= 50")["report"]["warnings"])


@pytest.fixture(scope="module")
def scans():
    """Bright scans are labelled 1, on a scale like a CT's."""
    rng = np.random.default_rng(0)
    labels = np.arange(120) % 2
    return rng.normal(1500 * labels[:, None, None], 100, (120, 12, 12)).astype(np.float32), labels


def test_scans_are_classified_alike_from_any_upload(service, scans):
    x, y = scans
    dataset = service.upload(npz(x_train=x[:80], y_train=y[:80], x_val=x[80:], y_val=y[80:]))
    spec = {"family": "supervised", "targets": {"label": "bernoulli"}, "images": ["image"], "ensemble": 1, "epochs": 15}
    validation = {"dataset": dataset, "where": 'split == "val"'}
    model = service.fit(dataset=dataset, where='split == "train"', model=spec, validation=validation, seed=1)
    whole = service.table(model, "predict", dataset=dataset)
    assert (whole["label"] == y).all()

    # By themselves, the dark scans would be stretched to look bright.
    dark = service.upload(npz(x=x[::2]))
    inline = service.rows(dark).to_dict("records")
    for data in ({"dataset": dark}, {"rows": inline}):
        probabilities = service.table(model, "predict", **data)["label_prob_1"].to_numpy()
        assert probabilities == pytest.approx(whole["label_prob_1"][::2].to_numpy(), abs=1e-3)


@pytest.mark.parametrize("family", ["vae", "gan"])
def test_made_up_pictures_come_as_urls_and_can_be_saved(service, scans, family):
    model = service.fit(dataset=service.upload(npz(x=scans[0])), model={"family": family, "epochs": 1})
    reply = service.post(f"/v1/models/{model}/simulate", json={"n": 3, "seed": 1})
    assert picture_shapes(read_table(reply.content).frame["image"]).tolist() == [[1, 12, 12]] * 3
    saved = service.run(f"/v1/models/{model}/simulate", n=3, seed=1, save_as="samples")["dataset"]
    assert service.rows(saved).to_dict("records") == reply.json()["rows"]
