"""The same call by each of the three ways in. A table arrives as Arrow in all of them, so that their times compare."""

import json
import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import httpx
import pandas as pd
import pyarrow as pa

from benchmarks.serving import LATENTIA
from latentia.client import Client
from latentia.client.results import ARROW

REPORTS = ("assess", "bootstrap")


@dataclass(frozen=True)
class Call:
    verb: str  # of a model, or `upload` or `fit`
    subject: Any  # the file to upload, the spec to fit, or the model's id
    dataset: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)


class Http:
    def __init__(self, api: httpx.Client, folder: Path) -> None:
        self.api = api

    def __call__(self, call: Call) -> Any:
        if call.verb == "upload":
            return self._post("datasets", content=call.subject.read_bytes()).json()
        body = {**call.options, **({"dataset": call.dataset} if call.dataset else {})}
        if call.verb == "fit":
            return self.api.get(f"/v1/models/{self._job('fit', body | {'model': call.subject})['model']}").json()
        path = f"models/{call.subject}/{call.verb}"
        if call.verb in REPORTS:
            return self._job(path, body)["report"]
        return self._post(path, json=body, headers={"Accept": ARROW}).content

    def _job(self, path: str, body: dict[str, Any]) -> dict[str, Any]:
        if (job := self._post(path, json=body).json())["status"] != "succeeded":
            raise RuntimeError(f"The job did not succeed: {job['error'] or job['status']}")
        return job

    def _post(self, path: str, **request: Any) -> httpx.Response:
        if not (reply := self.api.post(f"/v1/{path}", **request)).is_success:
            raise RuntimeError(reply.text)
        return reply


class Python:
    def __init__(self, api: httpx.Client, folder: Path) -> None:
        self.client = Client(str(api.base_url), key=key_of(api), quiet=True)
        # A script keeps its datasets and models in hand.
        self.dataset, self.model = cache(self.client.dataset), cache(self.client.model)

    def __call__(self, call: Call) -> Any:
        if call.verb == "upload":
            return self.client.upload(call.subject).record
        data = [self.dataset(call.dataset)] if call.dataset else []
        if call.verb == "fit":
            return self.client.fit(*data, call.subject, **call.options).record
        return getattr(self.model(call.subject), call.verb)(*data, **call.options)


class CommandLine:
    def __init__(self, api: httpx.Client, folder: Path) -> None:
        self.folder = folder
        self.environment = os.environ | {"LATENTIA_URL": str(api.base_url), "LATENTIA_API_KEY": key_of(api)}

    def __call__(self, call: Call) -> Any:
        subject = call.subject
        if call.verb == "fit":
            (subject := self.folder / "spec.json").write_text(json.dumps(call.subject))
        arguments = [call.verb, str(subject), *([f"dataset:{call.dataset}"] if call.dataset else []), "--quiet"]
        for name, value in call.options.items():
            arguments += [f"--{name}={value}"] if call.verb in REPORTS else ["--set", f"{name}={json.dumps(value)}"]
        if call.verb in ("upload", "fit", *REPORTS):
            return json.loads(self.run(*arguments, "--json"))
        self.run(*arguments, "--output", str(table := self.folder / "table.arrow"))
        return table

    def run(self, *arguments: str) -> str:
        ran = subprocess.run([LATENTIA, *arguments], env=self.environment, capture_output=True, text=True)
        if ran.returncode:
            raise RuntimeError(f"The command ended with {ran.returncode}: {ran.stderr}")
        return ran.stdout


INTERFACES = {"http": Http, "client": Python, "cli": CommandLine}


def key_of(api: httpx.Client) -> str:
    return api.headers["Authorization"].removeprefix("Bearer ")


def opened(answer: Any) -> Any:
    """A table as a DataFrame, however it arrived. This is for the checks, and is not timed."""
    content = answer.read_bytes() if isinstance(answer, Path) else answer
    if not isinstance(content, bytes):
        return content
    frame: pd.DataFrame = pa.ipc.open_stream(content).read_all().to_pandas()
    return frame
