import asyncio

import httpx
from fastapi import FastAPI
from sqlalchemy import exc

from app import problems
from tests.service.harness import problem


def reply_to(error):
    app = FastAPI()
    problems.install(app)

    @app.get("/")
    def fail():
        raise error

    client = httpx.AsyncClient(transport=httpx.ASGITransport(app, raise_app_exceptions=False))
    return asyncio.run(client.get("http://localhost/"))


def test_a_database_with_no_free_connection_is_a_503():
    assert "Try again" in problem(reply_to(exc.TimeoutError()), 503)["detail"]


def test_an_unforeseen_error_quotes_no_data_and_says_that_the_connection_closes():
    reply = reply_to(KeyError("a patient's name"))
    assert "KeyError" in problem(reply, 500)["detail"]
    assert ("patient" in reply.text, reply.headers["connection"]) == (False, "close")
