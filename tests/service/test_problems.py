import asyncio

import httpx
from fastapi import FastAPI

from app import problems
from tests.service.harness import problem


def test_an_unforeseen_error_quotes_no_data_and_says_that_the_connection_closes():
    app = FastAPI()
    problems.install(app)

    @app.get("/")
    def fail():
        raise KeyError("a patient's name")

    client = httpx.AsyncClient(transport=httpx.ASGITransport(app, raise_app_exceptions=False))
    reply = asyncio.run(client.get("http://localhost/"))
    assert "KeyError" in problem(reply, 500)["detail"]
    assert ("patient" in reply.text, reply.headers["connection"]) == (False, "close")
