"""The datasets, jobs and models that a service keeps."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, ClassVar, Self, TypeAlias

import httpx

from latentia.client import downloads
from latentia.client.connection import Connection, new_token, route
from latentia.client.display import Card, Shown, listed
from latentia.client.errors import ServiceError, warn
from latentia.client.progress import ProgressLine
from latentia.client.results import ARROW, VEGA_LITE, Chart, Report, chart_of, parameter_frame, table_of
from latentia.errors import CancelledError, InputError, LatentiaError

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "pd.DataFrame | Path | str | bytes"  # text is a path
Data: TypeAlias = "Dataset | Source"
PAGE = 1000
REDRAW_SECONDS, QUIET_WAIT_SECONDS = 0.25, 30
HEADLINE = ("method", "ofv", "aic", "bic", "subjects", "samples")


@dataclass(frozen=True, repr=False, eq=False)
class Resource(Shown):
    collection: ClassVar[str]
    _connection: Connection
    record: dict[str, Any]  # the whole reply
    id: str
    created_at: str

    @classmethod
    def of(cls, connection: Connection, record: dict[str, Any]) -> Self:
        return cls(connection, record, **{each.name: record[each.name] for each in fields(cls)[2:]})

    @classmethod
    def fetch(cls, connection: Connection, id: str) -> Self:
        return cls.of(connection, connection.get(route(cls.collection, id)).json())

    @classmethod
    def newest(cls, connection: Connection, limit: int | None) -> list[Self]:
        # By id, since a record that is stored meanwhile pushes another onto the next page too.
        found: dict[str, Self] = {}
        offset = 0
        while limit is None or offset < limit:
            size = PAGE if limit is None else min(PAGE, limit - offset)
            page = connection.get(cls.collection, offset=offset, limit=size).json()
            found |= {record["id"]: cls.of(connection, record) for record in page["items"]}
            if (offset := offset + size) >= page["total"]:
                break
        return list(found.values())

    def delete(self) -> None:
        self._connection.send("DELETE", self._route(), {})

    def _route(self, *parts: str) -> str:
        return route(self.collection, self.id, *parts)

    def __repr__(self) -> str:
        return f"<{self.card().text().splitlines()[0]}>"


@dataclass(frozen=True, repr=False, eq=False)
class Charted(Resource):
    def charts(self) -> list[str]:
        return [item["name"] for item in self._connection.get(self._route("charts")).json()["items"]]

    def _chart(self, name: str, query: Mapping[str, Any]) -> Chart:
        return chart_of(self._connection, self._connection.get(self._route("charts", f"{name}.json"), **query))


@dataclass(frozen=True, repr=False, eq=False)
class Dataset(Charted):
    collection = "datasets"
    name: str | None
    row_count: int
    columns: list[str]
    notes: list[str]

    @classmethod
    def upload(cls, connection: Connection, source: Source, name: str | None = None) -> Self:
        if isinstance(source, str | Path):
            content = Path(source).read_bytes()
            name = name or "".join(filter(str.isprintable, Path(source).name))[:200]
        elif isinstance(source, bytes):
            content = source
        else:
            from latentia.client.frames import to_arrow

            content = to_arrow(source)
        dataset = cls.of(connection, connection.post_file("datasets", content, name=name).json())
        connection.tell(dataset.notes)
        return dataset

    def rows(self, *, offset: int = 0, limit: int | None = None) -> pd.DataFrame:
        reply = self._connection.get(self._route("rows"), headers={"Accept": ARROW}, offset=offset, limit=limit)
        return table_of(self._connection, reply)

    def join(self, right: Dataset, *, on: str | list[str], **options: Any) -> Dataset:
        reply = self._connection.post("datasets/join", {"left": self, "right": right, "on": on, **options})
        joined = Dataset.of(self._connection, reply.json())
        self._connection.tell(joined.notes)
        return joined

    def chart(self, name: str, *, where: str | None = None) -> Chart:
        return self._chart(name, {"where": where})

    def card(self) -> Card:
        title = f"Dataset {self.id}{f' ({self.name})' if self.name else ''}: {self.row_count:,} rows"
        return Card(title, [f"Columns: {', '.join(self.columns)}", *self.notes])


@contextmanager
def naming(
    connection: Connection, data: Data | None, options: dict[str, Any], *, keep: bool = False
) -> Iterator[dict[str, Any]]:
    """`options` with `data` named among them. What is uploaded for it is deleted after, unless a result needs it."""
    if data is not None and "dataset" in options:
        raise InputError("The data are given twice. Remove `dataset`.")
    if data is None or isinstance(data, Dataset):
        yield options | ({"dataset": data.id} if data else {})
        return
    dataset, is_needed = Dataset.upload(connection, data), False
    try:
        yield options | {"dataset": dataset.id}
        is_needed = keep
    finally:
        if not is_needed:
            try:
                dataset.delete()
            except LatentiaError as error:
                warn([f"The upload {dataset.id} is still stored. {error}"])


@dataclass(frozen=True, repr=False, eq=False)
class Job(Resource):
    """As it was when it was fetched. `refresh`, `wait` and `cancel` return it as it is then."""

    collection = "jobs"
    kind: str
    status: str
    progress: dict[str, Any]

    @classmethod
    def start(cls, connection: Connection, path: str, body: Mapping[str, Any]) -> Self:
        once = new_token()
        try:
            return cls.of(connection, connection.post(path, body, once=once).json())
        except KeyboardInterrupt:
            # The service may queue it all the same. Asking again is the only way to learn its id.
            with suppress(LatentiaError):
                cls.of(connection, connection.post(path, body, once=once).json()).cancel()
            raise

    @property
    def has_ended(self) -> bool:
        return self.status not in ("queued", "running")

    def refresh(self) -> Job:
        return Job.fetch(self._connection, self.id)

    def cancel(self) -> Job:
        return Job.of(self._connection, self._connection.post(self._route("cancel"), {}).json())

    def wait(self, *, cancel_on_interrupt: bool = True) -> Job:
        """The job once it has succeeded. If it fails or is cancelled, this raises."""
        job: Job = self
        # The service answers as soon as the job ends, so short waits serve only to redraw the progress.
        seconds = min(QUIET_WAIT_SECONDS, self._connection.timeout / 2) if self._connection.quiet else REDRAW_SECONDS
        with closing(ProgressLine(f"Job {self.id}", quiet=self._connection.quiet)) as line:
            try:
                while not job.has_ended:
                    line.show(job.status, job.progress)
                    reply = self._connection.get(self._route(), headers={"Prefer": f"wait={seconds}"})
                    job = Job.of(self._connection, reply.json())
            except KeyboardInterrupt:
                if cancel_on_interrupt:
                    line.show(self.cancel().status, {})
                raise
        if job.status == "cancelled":
            raise CancelledError(f"The job {job.id} was cancelled, and stored nothing.")
        if job.status == "failed":
            raise ServiceError(job.record["error"])
        return job

    def model(self) -> Model:
        """Waits for the model that it makes."""
        return Model.fetch(self._connection, self._made("model")).warned()

    def dataset(self) -> Dataset:
        """Waits for the dataset that it makes."""
        job = self.wait()
        dataset = Dataset.fetch(self._connection, job._made("dataset"))
        warn((job.record["report"] or {}).get("warnings", []), f"Dataset {dataset.id}")
        return dataset

    def report(self) -> Report:
        """Waits for the report that it makes."""
        report = Report(self._made("report"))
        self._connection.pass_on(report)
        return report

    def _made(self, what: str) -> Any:
        if (made := self.wait().record[what]) is None:
            raise InputError(f"The {self.kind} job {self.id} makes no {what}. Its `record` shows what it made.")
        return made

    def card(self) -> Card:
        made = listed({name: self.record[name] for name in ("model", "dataset")})
        state = made if self.has_ended else listed(self.progress)
        error = self.record["error"] or {}
        return Card(f"Job {self.id} ({self.kind}): {self.status}", [state, error.get("detail", "")])


@dataclass(frozen=True, repr=False, eq=False)
class Model(Charted):
    """A verb's `options` are the fields of its request. Without `data`, a fitted model uses its training rows."""

    collection = "models"
    family: str
    spec: dict[str, Any]
    summary: dict[str, Any]
    columns: list[str]
    verbs: list[str]
    provenance: dict[str, Any]

    @property
    def converged(self) -> bool | None:
        """None for a model that was not fitted, or whose family has no test of convergence."""
        return self.summary.get("converged")

    @property
    def parameters(self) -> pd.DataFrame:
        if self.family != "nlme":
            raise InputError(f"A {self.family} model has no table of parameters. See its `summary`.")
        return parameter_frame(self.summary["parameters"])

    @property
    def warnings(self) -> list[str]:
        """Those of the fit, and of a population model's encoder."""
        encoder = self.summary.get("encoder") if self.family == "nlme" else None
        return [*self.summary.get("warnings", []), *(encoder or {}).get("warnings", [])]

    def warned(self) -> Self:
        warn(self.warnings, f"Model {self.id}")
        return self

    def simulate(self, data: Data | None = None, **options: Any) -> pd.DataFrame:
        return self.run("simulate", data, **options)

    def encode(self, data: Data | None = None, **options: Any) -> pd.DataFrame:
        return self.run("encode", data, **options)

    def predict(self, data: Data | None = None, **options: Any) -> pd.DataFrame:
        return self.run("predict", data, **options)

    def score(self, data: Data | None = None, **options: Any) -> pd.DataFrame:
        return self.run("score", data, **options)

    def vpc(self, data: Data | None = None, **options: Any) -> pd.DataFrame:
        return self.run("vpc", data, **options)

    def run(self, verb: str, data: Data | None = None, **options: Any) -> pd.DataFrame:
        """The table of any verb that answers directly, such as `gof` or `npde`."""
        with self._asking(verb, data, options, ARROW) as reply:
            return table_of(self._connection, reply)

    def save_result(self, path: str | Path, verb: str, /, data: Data | None = None, **options: Any) -> dict[str, Any]:
        """Write a verb's table or chart to a file, in the format of its suffix, and give the facts of the reply."""
        format = downloads.format_of(Path(path))
        with downloads.whole_or_not_at_all(Path(path)) as file:
            return self.write_result(file, format, verb, data, **options)

    def write_result(
        self, sink: BinaryIO, format: str, verb: str, /, data: Data | None = None, **options: Any
    ) -> dict[str, Any]:
        """The same to an open file or a pipe, which keeps what had arrived if the reply breaks off."""
        with self._asking(verb, data, options, downloads.MEDIA_TYPES[format], stream=True) as reply:
            facts = downloads.facts_of(reply)
            self._connection.pass_on(facts)  # first, since a pipe's reader may leave early
            downloads.copy(reply, sink)
        return facts

    def chart(self, name: str, data: Data | None = None, **options: Any) -> Chart:
        """The chart of a verb, with that verb's options, or another of those that `charts` lists."""
        if name in self.verbs:
            with self._asking(name, data, options, VEGA_LITE) as reply:
                return chart_of(self._connection, reply)
        with naming(self._connection, data, options) as query:
            return self._chart(name, query)

    def save_as(self, name: str, verb: str, data: Data | None = None, **options: Any) -> Dataset:
        """Run a verb as a job, and keep its table in the service."""
        with naming(self._connection, data, options | {"save_as": name}, keep=True) as body:
            job = self.start(verb, **body).wait()
        return job.dataset()

    def bootstrap(self, *, samples: int, **options: Any) -> Report:
        return self.start("bootstrap", samples=samples, **options).report()

    def assess(self, data: Data | None = None, **options: Any) -> Report:
        with naming(self._connection, data, options) as body:
            return self.start("assess", **body).report()

    def with_encoder(self, data: Data | None = None, **options: Any) -> Model:
        """A copy that can `encode` with `method="amortized"`."""
        with naming(self._connection, data, options, keep=True) as body:
            job = self.start("encoder", **body).wait()
        return job.model()

    def start(self, verb: str, **body: Any) -> Job:
        """Queue `bootstrap`, `assess`, `encoder` or a verb with `save_as`, and return at once."""
        if not is_job(verb, body):
            raise InputError(f"`{verb}` runs as a job only to keep its table. Name that with `save_as`.")
        return Job.start(self._connection, self._route(verb), body)

    def export(self, path: str | Path) -> None:
        """Write the file that `Client.import_model` reads."""
        Path(path).write_bytes(self._connection.get(self._route("export")).content)

    def save_report(self, path: str | Path) -> None:
        """Write the estimates, warnings and charts as one HTML file."""
        Path(path).write_bytes(self._connection.get(self._route("report.html")).content)

    @contextmanager
    def _asking(
        self, verb: str, data: Data | None, options: dict[str, Any], accept: str, *, stream: bool = False
    ) -> Iterator[httpx.Response]:
        if is_job(verb, options):
            raise InputError("This request is a job, and gives no table. Use the model's `save_as` or `start`.")
        with naming(self._connection, data, options) as body:
            reply = self._connection.post(self._route(verb), body, accept=accept, stores=False, stream=stream)
            with closing(reply):
                yield reply

    def card(self) -> Card:
        state = {True: ": converged", False: ": DID NOT CONVERGE", None: ""}[self.converged]
        title = f"Model {self.id} ({self.family}){state}"
        if self.family != "nlme":
            facts = {name: value for name, value in self.summary.items() if name != "converged"}
            return Card(title, [listed({name: value}) for name, value in facts.items()], [], self.warnings)
        rows = [estimate_row(name, entry) for name, entry in self.summary["parameters"].items()]
        facts = {name: self.summary.get(name) for name in HEADLINE}
        rounded = {name: f"{value:.2f}" if isinstance(value, float) else value for name, value in facts.items()}
        return Card(title, [listed(rounded)], rows, self.warnings)


def is_job(verb: str, body: Mapping[str, Any]) -> bool:
    return verb in ("bootstrap", "assess", "encoder") or body.get("save_as") is not None


def estimate_row(name: str, entry: dict[str, Any]) -> dict[str, Any]:
    percent = None if entry.get("rse") is None else round(100 * entry["rse"], 1)
    label = f"{name} (fixed)" if entry.get("fixed") else name
    return {"parameter": label, "estimate": entry["estimate"], "se": entry.get("se"), "rse %": percent}
