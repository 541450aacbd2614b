"""A short, seeded run of Schemathesis. `FUZZED_REQUESTS` raises the number for each route."""

import os
import subprocess
import sys
from pathlib import Path

from tests.service.callers import caller
from tests.service.harness import slow

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


@slow
def test_no_request_gets_a_server_error_or_a_reply_that_breaks_the_schema(service, tmp_path):
    client = caller(service)
    arguments = [
        *(Path(sys.executable).parent / "schemathesis", "run", str(service.base_url.join("/openapi.json"))),
        *("--header", f"Authorization: {client.headers['Authorization']}", "--checks", CHECKS, "--phases", "fuzzing"),
        *("--max-examples", os.environ.get("FUZZED_REQUESTS", "5"), "--seed", "1", "--no-shrink"),
        *("--include-path-regex", "^/v1", "--request-timeout", "240", "--suppress-health-check", "all"),
    ]
    hooks = {"SCHEMATHESIS_HOOKS": str(Path(__file__).with_name("fuzzing.py")), "NO_PROXY": "127.0.0.1"}
    try:
        run = subprocess.run(arguments, cwd=tmp_path, env=os.environ | hooks, capture_output=True, text=True)
    finally:
        jobs = [client.cancel(job) for job in client.get("/v1/jobs?limit=1000").json()["items"]]
    assert run.returncode == 0, run.stdout + run.stderr
    assert jobs, run.stdout
    assert [job for job in jobs if job["error"] and job["error"]["status"] == 500] == []
