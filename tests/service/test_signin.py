import re

import httpx
import pytest

from app.routes import signin
from tests.service.callers import Caller, second_api
from tests.service.harness import command, problem


@pytest.fixture(scope="module")
def browser(service):
    """With no key, at an API in this process, which therefore knows the tokens that a test makes."""
    with second_api(service) as url, httpx.Client(base_url=url, trust_env=False) as client:
        yield client


def printed(capsys, url):
    signin.offer_link(url)
    return capsys.readouterr().out


def test_the_link_works_once_and_gives_a_key_that_can_be_revoked(service, dataset, browser, capsys):
    url = str(browser.base_url)
    token = re.search(f"{url}/#signin=(\\S+)", printed(capsys, url))[1]
    problem(Caller(url, token).get("/v1/datasets"), 401)
    signed_in = Caller(url, browser.post("/signin", json={"token": token}).json()["key"])
    assert signed_in.secret != service.settings.key()
    assert signed_in.get(f"/v1/datasets/{dataset}").status_code == 200
    assert "latentia key" in problem(browser.post("/signin", json={"token": token}), 401)["detail"]
    assert command(service.settings.data.parent, "keys", "revoke", signed_in.key_id).returncode == 0
    problem(signed_in.get("/v1/datasets"), 401)


def test_a_wrong_or_late_token_is_refused(browser, monkeypatch):
    monkeypatch.setattr(signin, "LIFE_MINUTES", -1)
    for token in ("", "wrong", signin.new_token()):
        problem(browser.post("/signin", json={"token": token}), 401)
    problem(browser.post("/signin", json={"token": "x" * 2000}), 413)


@pytest.mark.parametrize("headers", [{"Host": "latentia.example.org"}, {"X-Forwarded-For": "192.0.2.1"}])
def test_a_token_that_comes_through_a_proxy_is_refused(browser, headers):
    problem(browser.post("/signin", json={"token": signin.new_token()}, headers=headers), 401)


def test_a_service_on_the_network_prints_no_link(capsys):
    before = dict(signin.deadlines)
    assert "signin" not in printed(capsys, "http://0.0.0.0:8000")
    assert signin.deadlines == before
