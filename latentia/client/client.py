from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from latentia.client.address import address_of
from latentia.client.connection import Connection
from latentia.client.resources import Data, Dataset, Job, Model, Source, naming
from latentia.client.results import ARROW, table_of
from latentia.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

# The text of a population model, the file that holds it, or the spec of any family.
Spec = str | Path | Mapping[str, Any]


class Client:
    """Without `url` and `key`, it reads LATENTIA_URL and LATENTIA_API_KEY, and without those finds a local service.

    Progress, and notes on how data were read, go to stderr unless it is `quiet`. Warnings are raised either way.
    """

    def __init__(
        self, url: str | None = None, *, key: str | None = None, timeout: float = 600, quiet: bool = False
    ) -> None:
        self._connection = Connection(address_of(url, key), timeout=timeout, quiet=quiet)

    @property
    def url(self) -> str:
        return self._connection.address.resolve()[0]

    def upload(self, source: Source, *, name: str | None = None) -> Dataset:
        """Store a DataFrame, or a file by its path or its bytes."""
        return Dataset.upload(self._connection, source, name)

    def fit(self, data: Data | None, model: Spec, **options: Any) -> Model:
        """Wait for the fitted model. `options` are `where`, `seed`, `validation`, `search` and `start_from`."""
        with naming(self._connection, data, options | {"model": spec_of(model)}, keep=True) as body:
            job = Job.start(self._connection, "fit", body).wait()
        return job.model()

    def start_fit(self, data: Data | None, model: Spec, **options: Any) -> Job:
        """Queue a fit, and return at once."""
        with naming(self._connection, data, options | {"model": spec_of(model)}, keep=True) as body:
            return Job.start(self._connection, "fit", body)

    def define(self, model: Spec, *, values: Mapping[str, float] | None = None) -> Model:
        """A population model at given values, with no fit."""
        reply = self._connection.post(
            "models", {"model": spec_of(model), "values": dict({} if values is None else values)}
        )
        return Model.of(self._connection, reply.json()).warned()

    def import_model(self, path: str | Path) -> Model:
        reply = self._connection.post_file("models/import", Path(path).read_bytes())
        return Model.of(self._connection, reply.json()).warned()

    def compare(self, models: Sequence[Model]) -> pd.DataFrame:
        """Likelihood ratios, AIC and BIC, each against the first."""
        reply = self._connection.post("models/compare", {"models": list(models)}, accept=ARROW, stores=False)
        return table_of(self._connection, reply)

    def library(self) -> dict[str, str]:
        """The text of each ready population model, by name."""
        return {item["name"]: item["code"] for item in self._connection.get("library").json()["items"]}

    def dataset(self, id: str) -> Dataset:
        return Dataset.fetch(self._connection, id)

    def model(self, id: str) -> Model:
        return Model.fetch(self._connection, id).warned()

    def job(self, id: str) -> Job:
        return Job.fetch(self._connection, id)

    def datasets(self, *, limit: int | None = None) -> list[Dataset]:
        return Dataset.newest(self._connection, limit)

    def models(self, *, limit: int | None = None) -> list[Model]:
        return Model.newest(self._connection, limit)

    def jobs(self, *, limit: int | None = None) -> list[Job]:
        return Job.newest(self._connection, limit)

    def close(self) -> None:
        self._connection.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def spec_of(model: Spec) -> dict[str, Any]:
    if isinstance(model, Path):
        model = model.read_text(encoding="utf-8-sig")
    if not isinstance(model, str | Mapping):
        raise InputError(f"A model cannot be a {type(model).__name__}. Give its text, or a spec with a `family`.")
    return {"family": "nlme", "code": model} if isinstance(model, str) else dict(model)
