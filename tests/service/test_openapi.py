import re

from latentia.families.options import VERB_OPTIONS
from tests.service.callers import caller, examples_of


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
