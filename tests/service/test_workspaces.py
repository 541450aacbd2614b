"""These walk the OpenAPI schema, so that a new route is tested as soon as it exists."""

from dataclasses import replace

import pytest

from app import examples
from latentia.families.options import VERB_OPTIONS
from latentia.store import parts, records, schema, workspaces
from tests.service.callers import caller, engine_of
from tests.service.harness import problem, until
from tests.service.walking import Example, examples_of, variants

NOWHERE = "0123456789abcdef"
TRIAL = {"n": 2, "times": [1], "regimens": {"low": {"amount": 100}}}
# The ids that no example of the page holds.
OTHER_IDS = [
    Example("post", path, {"id": examples.FITTED}, {}, body)
    for path, body in [
        ("/v1/fit", {"dataset": examples.ID, "model": {"family": "ppca"}, "validation": {"dataset": examples.PEOPLE}}),
        ("/v1/models/{id}/simulate", TRIAL | {"covariates": {"dataset": examples.PEOPLE}}),
        ("/v1/models/{id}/simulate", TRIAL | {"covariates": {"model": examples.PEOPLE}}),
        ("/v1/models/{id}/encode", {"dataset": examples.ID, "save_as": "saved"}),
        ("/v1/models/{id}/encoder", {"dataset": examples.ID}),
    ]
]


@pytest.fixture(scope="module")
def owner(service):
    return caller(service, "owner")


@pytest.fixture(scope="module")
def private(service, owner):
    """The owner's copy of each example, by its resource and the example's id, and a job of the owner's."""
    for id in examples.LATE_MODELS:
        owner.model(id)
    copies = {("jobs", None): owner.run("/v1/models/example-fit/encode", save_as="private")["id"]}
    with engine_of(service) as engine:
        for table in (schema.datasets, schema.models):
            with engine.connect() as connection:
                shared = connection.execute(table.select().where(table.c.workspace == workspaces.SHARED)).all()
            for row in shared:
                copy = row._asdict() | records.new(workspace="owner")
                records.insert(engine, table, copy)
                copies[table.name, row.id] = copy["id"]
    return copies


def test_anothers_id_is_answered_exactly_as_one_that_never_existed(service, owner, private):
    stranger, before, tried = caller(service), owner.totals(), 0
    # So that the owner's models are in the API's cache.
    for (resource, _), id in private.items():
        assert owner.get(f"/v1/{resource}/{id}").status_code == 200
        assert resource != "models" or owner.post(f"/v1/models/{id}/encode").status_code in (200, 422)
    for example in [*examples_of(service), *OTHER_IDS]:
        for which, with_id in variants(example):
            for client in (stranger, service):
                theirs, unknown = with_id(private[which]).send(client), with_id(NOWHERE).send(client)
                assert NOWHERE in problem(unknown, 404)["detail"], example
                assert theirs.text.replace(private[which], NOWHERE) == unknown.text, example
            tried += 1
    assert tried > 45
    assert (owner.totals(), stranger.totals()) == (before, [0, 0, 0])


def test_nothing_that_a_stranger_can_read_changes_with_anothers_data(service, owner):
    stranger = caller(service)
    looks = [example for example in examples_of(service) if example.method == "get" and not example.lacks_id]
    before = [example.send(stranger).text for example in looks]
    owner.fit(dataset=owner.upload(examples.TABLE))
    assert [example.send(stranger).text for example in looks] == before


def test_the_parts_of_a_job_are_its_workspaces_alone(service, owner):
    job = owner.post("/v1/models/example-fit/bootstrap", json={"samples": 10_000}).json()
    try:
        with engine_of(service) as engine:
            part = until(lambda: parts.of(engine, job["id"]))[-1].id
        assert job["id"] in problem(owner.get(f"/v1/jobs/{part}"), 404)["detail"]
        assert service.get(f"/v1/jobs/{part}").text.replace(part, NOWHERE) == service.get(f"/v1/jobs/{NOWHERE}").text
        problem(service.post(f"/v1/jobs/{job['id']}/cancel"), 404)
    finally:
        assert owner.cancel(job)["status"] == "cancelled"


@pytest.mark.parametrize("path", ["/v1/datasets/example-people", "/v1/models/example"])
def test_nobody_deletes_an_example_or_learns_who_uses_it(service, owner, path):
    for client in (owner, service):
        assert problem(client.delete(path), 409)["detail"].endswith("cannot be deleted.")
        assert client.get(path).status_code == 200


def test_a_read_only_key_looks_and_runs_the_direct_verbs_and_nothing_else(service, owner, private):
    reader, before, ran = caller(service, "owner", read_only=True), owner.totals(), set()
    for example in examples_of(service):
        if example.lacks_id:
            example = next(with_id(private[which]) for which, with_id in variants(example))
        if not example.path.startswith("/v1"):
            continue
        reply, name = example.send(reader), example.path.rpartition("/")[2]
        if example.method == "get" or name in (*VERB_OPTIONS, "compare", "check"):
            assert reply.status_code == 200, (example.path, reply.text)
            ran.add(name)
        else:
            assert "read-only" in problem(reply, 403)["detail"]
        if name in VERB_OPTIONS:
            saving = replace(example, body=example.body | {"save_as": "kept"})
            assert "save_as" in problem(saving.send(reader), 403)["detail"]
    assert ran > {*VERB_OPTIONS, "compare", "events", "rows"}
    assert reader.totals() == before
