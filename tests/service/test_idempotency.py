from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from uuid import uuid4

import pytest

from latentia.families.options import VERB_OPTIONS
from tests.service.callers import Caller, caller, second_api
from tests.service.harness import SPEC, THEOPHYLLINE, problem
from tests.service.walking import examples_of


@pytest.fixture(scope="module")
def client(service):
    return caller(service)


@pytest.fixture
def key():
    return {"Idempotency-Key": str(uuid4())}


def gained(client, before):
    return [now - then for now, then in zip(client.totals(), before, strict=True)]


def test_every_post_that_stores_is_answered_again_by_an_api_that_never_saw_it(service, client):
    repeated = set()
    with second_api(service) as url:
        elsewhere = Caller(url, client.secret)
        for example in examples_of(service):
            name, headers = example.path.rpartition("/")[2], {"Idempotency-Key": str(uuid4()), "prefer": ""}
            if example.method != "post" or name in (*repeated, "check", "compare", "cancel"):
                continue
            if name in VERB_OPTIONS:
                example = replace(example, body={"dataset": "example", "save_as": "kept"})
            first = example.send(client, **headers)
            assert first.status_code in (201, 202), (example.path, first.text)
            made = client.cancel(first.json()) if first.status_code == 202 else first.json()
            before, again = client.totals(), example.send(elsewhere, **headers)
            assert (again.status_code, again.json()) == (200 if first.status_code == 202 else 201, made)
            for header in ("location", "latentia-seed"):
                assert again.headers.get(header) == first.headers.get(header)
            assert (again.headers["idempotent-replayed"], client.totals()) == ("true", before)
            repeated.add(name)
    assert repeated >= {"datasets", "join", "fit", "models", "import", "assess", "bootstrap", "encoder", *VERB_OPTIONS}


def test_retries_at_one_moment_make_one_fit_with_one_seed(client, key):
    body, before = {"rows": client.get("/v1/datasets/example/rows").json()["rows"], "model": SPEC}, client.totals()
    with ThreadPoolExecutor(6) as pool:
        replies = list(
            pool.map(lambda _: client.post("/v1/fit", json=body, headers=key | {"Prefer": "wait=200"}), range(6))
        )
    assert [reply.status_code for reply in replies] == [200] * 6
    assert len({(reply.json()["model"], reply.headers["latentia-seed"]) for reply in replies}) == 1
    assert gained(client, before) == [1, 1, 1]


def test_a_form_is_the_same_request_under_a_new_boundary(client, key):
    first, again, other = (
        client.post("/v1/datasets", files={"file": ("trial.csv", content)}, headers=key)
        for content in (THEOPHYLLINE, THEOPHYLLINE, b"x\n1")
    )
    assert first.request.headers["content-type"] != again.request.headers["content-type"]
    assert (again.status_code, again.json()) == (201, first.json())
    problem(other)


def test_the_key_of_another_request_is_refused(client, key):
    client.post("/v1/datasets", content=b"x\n1", headers=key).raise_for_status()
    before = client.totals()
    for reply in (
        client.post("/v1/datasets", content=b"x\n2", headers=key),
        client.post("/v1/datasets?name=other", content=b"x\n1", headers=key),
        client.post("/v1/models", json={"model": SPEC}, headers=key),
    ):
        assert "another path or body" in problem(reply)["detail"]
    assert client.totals() == before


def test_a_refused_request_does_not_use_up_its_key(client, key):
    problem(client.post("/v1/datasets", content=b"", headers=key))
    assert client.post("/v1/datasets", content=b"x\n1", headers=key).status_code == 201


def test_keys_are_private_to_a_workspace(service, client, key):
    for sender, content in ((client, b"x\n1"), (service, b"x\n2")):
        assert sender.post("/v1/datasets", content=content, headers=key).status_code == 201


def test_a_retry_does_not_bring_back_what_was_deleted(client, key):
    client.delete(client.post("/v1/datasets", content=b"x\n1", headers=key).headers["location"])
    assert "deleted" in problem(client.post("/v1/datasets", content=b"x\n1", headers=key), 409)["detail"]


@pytest.mark.parametrize("text", [b"", b"a b", b"k" * 256, "clé".encode()], ids=len)
def test_a_malformed_key_is_refused(client, text):
    reply = client.post("/v1/datasets", content=b"x\n1", headers={b"Idempotency-Key": text})
    assert "UUID" in problem(reply)["detail"]
