"""Each JSON request of the manual, sent as written. One that names a made-up id can only get as far as a 404."""

import json
import os
import re

import pytest

from tests.docs.pages import PAGES, blocks, prose
from tests.service.callers import caller
from tests.service.harness import problem

# The route of a page's JSON blocks, unless they are fits or their models.
ROUTES = {"assess.md": "models/example-fit/encode", "decisions.md": "models/example-fit/simulate"}
IN_SHELL = re.compile(r"\bapi '?([\w/-]+)(?:[^\n]|\\\n)*?--json '(.*?)'", re.DOTALL)
IN_PROSE = re.compile(r"`(?:POST )?/v1/([\w/-]+)` `(\{.*?\})`")


def objects_in(text):
    while text := text.lstrip():
        value, end = json.JSONDecoder().raw_decode(text)
        yield value
        text = text[end:]


def requests_of(page):
    for block in blocks(page, "json"):
        for body in objects_in(block):
            if "family" in body:
                yield "fit", {"dataset": "DATASET", "model": body}
            else:
                yield ROUTES.get(page.name, "fit"), body
    for path, body in IN_SHELL.findall("".join(blocks(page, "sh"))):
        yield path, json.loads(body)
    for path, body in IN_PROSE.findall(prose(page)):
        yield path, json.loads(re.sub(r"(?<=: )([A-Z_]+)(?=[,}])", r'"\1"', body))


REQUESTS = [pytest.param(*sent, id=f"{page.name}:{sent[0]}") for page in PAGES for sent in requests_of(page)]


@pytest.fixture(scope="module")
def reader(service):
    return caller(service)


def test_each_way_of_showing_a_request_is_found():
    found = {request.id for request in REQUESTS}
    assert {"gaussian.md:fit", "api.md:datasets/join", "scans.md:datasets/join"} <= found


@pytest.mark.parametrize(("path", "body"), REQUESTS)
def test_the_request_is_accepted(reader, path, body):
    reply = reader.post(f"/v1/{path}", json=body)
    if re.search(r'models/[A-Z_]+/|"(dataset|left|right)": "([A-Z_]+|\.\.\.)"', path + json.dumps(body)):
        assert "no route" not in problem(reply, 404)["detail"]
        # The body is checked before the id, or the 404 would prove nothing.
        assert "misspelt" in problem(reader.post(f"/v1/{path}", json=body | {"misspelt": 1}))["detail"]
    elif reply.status_code != 202:
        assert reply.is_success, reply.text
    elif os.environ.get("SLOW_TESTS"):
        job = reader.finish(reply.json())
        assert job["status"] == "succeeded", job
    else:
        assert reader.cancel(reply.json())["status"] != "failed"
