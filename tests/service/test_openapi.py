import re

from latentia.families.options import VERB_OPTIONS
from latentia.store import records, schema
from tests.service.callers import caller, engine_of
from tests.service.harness import problem
from tests.service.walking import examples_of, variants


def test_the_page_loads_nothing_from_elsewhere(service):
    links = re.findall(r'(?:src|href)="([^"]+)"', service.get("/docs").text)
    assert len(links) >= 2
    for link in links:
        assert re.match("/[^/]", link)
        assert service.get(link).status_code == 200


def test_every_example_runs_as_it_stands_in_a_new_workspace(service):
    ran, newcomer, before = [], caller(service), service.totals()
    for example in examples_of(service):
        if example.lacks_id:
            assert example.method == "delete" or example.path.startswith("/v1/jobs")
            continue
        reply = example.send(newcomer if example.path.startswith("/v1") else service)
        assert reply.is_success, (example.path, reply.text)
        if reply.headers.get("location", "").startswith("/v1/jobs"):
            job = newcomer.finish(reply.json())
            assert job["status"] == "succeeded", (example.path, job)
            assert job["model"] is None or newcomer.model(job["model"])["id"] == job["model"]
        ran.append(example.path.rpartition("/")[2])
    assert {"datasets", "join", "fit", "models", "compare", "assess", "bootstrap", "library", *VERB_OPTIONS} <= set(ran)
    assert service.totals() == before


def test_a_stored_spec_that_this_version_rejects_is_a_conflict_and_can_be_read_and_deleted(service):
    with engine_of(service) as engine:
        stale = records.fetch(engine, schema.models, "example-fit", schema.models.c.keys())
        stale |= records.new(workspace="default", spec=stale["spec"] | {"retired": True})
        records.insert(engine, schema.models, stale)
    for example in sorted(examples_of(service), key=lambda example: example.method == "delete"):
        for (resource, _), with_id in variants(example):
            if resource == "models":
                reply = with_id(stale["id"]).send(service)
                if example.method == "post" or re.search("/(charts|tables|report|explorer)", example.path):
                    assert "retired" in problem(reply, 409)["detail"]
                else:
                    assert reply.is_success, (example.path, reply.text)
