from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from fastapi import HTTPException

from app.keyring import Keyring
from latentia.errors import InputError, NotFoundError
from latentia.store import keys, workspaces
from latentia.store.settings import Settings
from tests.service.callers import Caller, caller, engine_of, second_api
from tests.service.harness import command, problem

DASHBOARD = "https://dashboard.example"
PREFLIGHT = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}


def test_a_key_is_made_listed_and_revoked_from_the_command_line(service, tmp_path):
    def run(*arguments):
        done = command(tmp_path, "keys", *arguments, data=service.settings.data)
        assert done.returncode == 0, done.stderr
        return done.stdout

    secret = run("create", "--workspace", "oncology", "--name", "the dashboard", "--read-only").strip()
    client = Caller(service.base_url, secret)
    assert client.totals() == [0, 0, 0]
    problem(client.post("/v1/datasets", content=b"x\n1"), 403)
    run("revoke", client.key_id)
    problem(client.get("/v1/models"), 401)
    id, workspace, rights, created, revoked, name = run("list").splitlines()[-1].split("\t")
    assert (id, workspace, rights, name) == (client.key_id, "oncology", "read-only", "the dashboard")
    assert created <= revoked
    with engine_of(service) as engine:
        assert secret.partition(".")[2] not in repr(keys.every(engine))


def test_no_key_is_made_for_the_examples_and_a_mistaken_id_is_not_echoed(service):
    with engine_of(service) as engine:
        for workspace in (workspaces.SHARED, "", "Default", "a b"):
            with pytest.raises(InputError, match="small letters"):
                keys.create(engine, workspace)
        with pytest.raises(NotFoundError) as refusal:
            keys.revoke(engine, "a.whole-key")
    assert "whole-key" not in str(refusal.value)


def test_a_key_of_the_default_workspace_shares_the_data_of_the_services_own(service, dataset):
    assert caller(service, "default").get(f"/v1/datasets/{dataset}").status_code == 200


def test_revoking_holds_at_once_in_every_api_and_ends_streams_and_waits(service):
    leaver, colleague = caller(service, "team"), caller(service, "team")
    job = leaver.start_long_job()
    path = f"/v1/jobs/{job['id']}"
    with second_api(service) as url, engine_of(service) as engine, ThreadPoolExecutor() as pool:
        elsewhere = Caller(url, leaver.secret)
        try:
            waiting = pool.submit(elsewhere.get, path, headers={"Prefer": "wait=600"})
            with leaver.stream("GET", f"{path}/events") as stream:
                lines = stream.iter_lines()
                assert next(lines) == "event: progress"
                assert elsewhere.get(path).status_code == 200
                keys.revoke(engine, leaver.key_id)
                for client in (leaver, elsewhere):
                    assert "revoked" in problem(client.get(path), 401)["detail"]
                assert "event: end" not in list(lines)
            problem(waiting.result(), 401)
        finally:
            assert colleague.cancel(job)["status"] == "cancelled"


def test_a_key_past_its_rate_is_told_when_to_return_and_holds_up_no_other(service):
    hasty, other = caller(service, "team"), caller(service, "team")
    with second_api(service, max_requests_per_minute=3) as url:
        for guess in ("wrong", f"{other.key_id}.wrong") * 5:
            problem(Caller(url, guess).get("/v1/models"), 401)
        replies = [Caller(url, hasty.secret).get("/v1/models") for _ in range(5)]
        assert [reply.status_code for reply in replies[:3]] == [200] * 3
        assert "3 requests a minute" in problem(replies[-1], 429)["detail"]
        assert 1 <= int(replies[-1].headers["retry-after"]) <= 20
        assert Caller(url, other.secret).get("/v1/models").status_code == 200


def test_the_allowance_refills_steadily_and_holds_one_minutes_worth():
    settings = Settings(max_requests_per_minute=120)
    keyring = Keyring(SimpleNamespace(engine=None, settings=settings, key="own"))

    def admitted(now):
        for count in range(1000):
            try:
                keyring.count_request(keyring.own, now)
            except HTTPException:
                return count
        return None

    assert [admitted(now) for now in (0, 0.25, 1, 11, 5000)] == [120, 0, 2, 20, 120]


def test_cors_is_off_unless_an_origin_is_listed(service):
    def allowed(client, origin):
        asked = client.options("/v1/fit", headers={"Origin": origin} | PREFLIGHT)
        answered = client.get("/v1/models/nope", headers={"Origin": origin})
        return [reply.headers.get("access-control-allow-origin") for reply in (asked, answered)]

    assert allowed(service, DASHBOARD) == [None, None]
    with second_api(service, cors_origins=[DASHBOARD]) as url:
        client = Caller(url, service.settings.key())
        assert allowed(client, DASHBOARD) == [DASHBOARD, DASHBOARD]
        assert allowed(client, f"{DASHBOARD}.org") == [None, None]


def test_origins_are_listed_with_commas_and_written_in_full(monkeypatch):
    monkeypatch.setenv("LATENTIA_CORS_ORIGINS", f"{DASHBOARD}, http://localhost:5173")
    assert Settings().cors_origins == [DASHBOARD, "http://localhost:5173"]
    for origin in ("*", f"{DASHBOARD}/", "dashboard.example"):
        monkeypatch.setenv("LATENTIA_CORS_ORIGINS", origin)
        with pytest.raises(ValueError, match="cors_origins"):
            Settings()
