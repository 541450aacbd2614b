"""The verbs of a family that has an exact density."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from latentia.arrays import Floats
from latentia.errors import InputError, LimitError
from latentia.families.base import Artifact, Holdout, Model, Result
from latentia.families.gaussian.density import Density, Fit
from latentia.families.gaussian.filling import best_guesses, filled_columns
from latentia.families.gaussian.gaps import Gaps
from latentia.families.gaussian.layout import MOST_CELLS, Layout, Rows, blank_rows, outline_columns
from latentia.families.gaussian.summary import summarise
from latentia.families.generative_charts import LATENT_SPACE, REAL_VS_SYNTHETIC
from latentia.families.options import EncodeOptions, PredictOptions, ScoreOptions, SimulateOptions
from latentia.families.views import View
from latentia.features.column import Column, value_matrix
from latentia.features.results import require_data, restored_cells, row_table
from latentia.inference.splits import split_rows
from latentia.runtime import Runtime
from latentia.tables.columns import require_column
from latentia.tables.frames import frame_of

CELLS_AT_ONCE = 1_000_000
MOST_ASSESSED_ROWS = 20_000


@dataclass(frozen=True)
class Estimate:
    fit: Fit
    bic_by_size: dict[int, float]  # empty if the size was given
    warnings: list[str]


@dataclass(frozen=True)
class Plan:
    """The columns and rows of a fit. Making one is quick, and finds every fault in the request."""

    columns: list[Column]
    training: pd.DataFrame
    is_blank: NDArray[np.bool_]
    validation: pd.DataFrame | None
    warnings: list[str]


@dataclass(frozen=True)
class GaussianModel(Model):
    spec: Any
    summary: dict[str, Any]
    layout: Layout
    density: Density
    gaps: Gaps

    accepts: ClassVar[dict[str, set[str]]] = {
        "simulate": {"n", "latents"},
        "encode": {"keep", "method"},
        "predict": {"keep", "interval"},
        "score": {"keep", "method"},
    }

    @classmethod
    @abstractmethod
    def check_size(cls, spec: Any, numeric: list[Column], rows: int) -> None: ...

    @classmethod
    @abstractmethod
    def estimate(
        cls, spec: Any, layout: Layout, rows: Rows, rng: np.random.Generator, runtime: Runtime
    ) -> Estimate: ...

    @classmethod
    @abstractmethod
    def density_from(cls, tensors: dict[str, Tensor], layout: Layout) -> Density: ...

    @property
    @abstractmethod
    def embedding(self) -> list[str]:
        """The columns of `encode` that place a row."""

    @abstractmethod
    def check_latents(self, latents: dict[str, float]) -> None: ...

    def score_method(self, rows: Rows) -> str:
        return "exact"

    @classmethod
    def check(cls, spec: Any, data: pd.DataFrame, holdout: Holdout | None = None) -> None:
        cls._plan(spec, data, holdout, seed=0)

    @classmethod
    def fit(cls, spec: Any, data: pd.DataFrame, seed: int, runtime: Runtime, holdout: Holdout | None = None) -> Self:
        # torch's own threads meet after each small step, which is many times slower when the cores are busy.
        torch.set_num_threads(1)
        plan, rng = cls._plan(spec, data, holdout, seed), np.random.default_rng(seed)
        layout, rows = Layout.learn(plan.training, plan.columns, runtime)
        if plan.is_blank.any():
            rows = rows[torch.from_numpy(~plan.is_blank)]
        estimate = cls.estimate(spec, layout, rows, rng, runtime)
        summary = summarise(layout, rows, estimate.fit, estimate.bic_by_size, plan.warnings + estimate.warnings, rng)
        gaps = Gaps.learn(_cells(rows if layout.has_gaps else rows[:1]), rng)
        model = cls(spec, summary, layout, estimate.fit.density, gaps)
        if plan.validation is None:
            return model
        loss = -float(model._log_likelihood(layout.rows(plan.validation, []), runtime).mean())
        return replace(model, summary=summary | {"validation_rows": len(plan.validation), "validation_loss": loss})

    @classmethod
    def _plan(cls, spec: Any, data: pd.DataFrame, holdout: Holdout | None, seed: int) -> Plan:
        (columns, warnings), validation = outline_columns(data, spec.columns), None
        # Nothing here stops early, so rows are withheld only on request.
        if holdout and (holdout.table is not None or holdout.fraction or holdout.by):
            split = split_rows(data, holdout, [column.name for column in columns], seed)
            data, validation = split.training, split.validation
            if holdout.table is None:
                columns, warnings = outline_columns(data, spec.columns)
            value_matrix([column for column in columns if column.kind != "constant"], validation, warnings)
        is_blank = blank_rows(data, columns)
        cls.check_size(spec, [column for column in columns if not column.has_levels], int((~is_blank).sum()))
        return Plan(columns, data, is_blank, validation, warnings)

    @classmethod
    def from_artifact(cls, spec: Any, artifact: Artifact) -> Self:
        def part(prefix: str) -> dict[str, Any]:
            return {key.removeprefix(prefix): array for key, array in artifact.arrays.items() if key.startswith(prefix)}

        layout = Layout.from_json(artifact.state["layout"])
        density = cls.density_from({name: torch.tensor(array) for name, array in part("density.").items()}, layout)
        return cls(spec, artifact.state["summary"], layout, density, Gaps(**part("gaps.")))

    def to_artifact(self) -> Artifact:
        arrays = {f"density.{name}": tensor.contiguous().numpy() for name, tensor in self.density.tensors().items()}
        arrays |= {f"gaps.{name}": np.ascontiguousarray(array) for name, array in self.gaps.arrays().items()}
        return Artifact({"summary": self.summary, "layout": self.layout.to_json()}, arrays)

    @property
    def columns(self) -> list[str]:
        return [column.name for column in self.layout.columns if column.kind != "constant"]

    @property
    def charts(self) -> dict[str, View]:
        return LATENT_SPACE | REAL_VS_SYNTHETIC

    def simulate(self, data: pd.DataFrame | None, options: SimulateOptions, runtime: Runtime) -> Result:
        count = options.n or (self.summary["rows"] if data is None else len(data))
        self.check_latents(options.latents or {})
        _require_room(count, len(self.layout.columns), runtime)
        layout, rng = self.layout, np.random.default_rng(options.drawn_seed)
        drawn = layout.numeric + layout.categories
        values = np.empty((len(drawn), count))
        for start in range(0, count, self._rows_at_once):
            runtime.raise_if_cancelled()
            rows = self.density.draw(min(self._rows_at_once, count - start), options.latents or {}, rng)
            cells = np.hstack([layout.in_units(rows.numbers), rows.codes.numpy()])
            cells[self.gaps.draw(_cells(rows), rng)] = np.nan
            values[:, start : start + len(rows)] = cells.T
        by_name = {column.name: own for column, own in zip(drawn, values, strict=True)}
        return Result(frame_of(restored_cells(layout.columns, by_name, count), count))

    def encode(self, data: pd.DataFrame | None, options: EncodeOptions, runtime: Runtime) -> Result:
        _require_exact(options.method, self.spec.family)
        data = require_data(data, options.keep)
        warnings: list[str] = []
        rows = self.layout.rows(data, warnings)
        _require_room(len(rows), len(self.embedding), runtime)
        columns = self._in_blocks(self.density.embed, rows, runtime)
        facts = {"method": "exact", "embedding": self.embedding} | _noted(warnings)
        return Result(row_table(data, columns, options.keep), facts)

    def predict(self, data: pd.DataFrame | None, options: PredictOptions, runtime: Runtime) -> Result:
        data = require_data(data, options.keep)
        for name in self.columns:
            require_column(data, name, "to predict all of it, send it with empty cells")
        warnings: list[str] = []
        _require_room(len(data), len(self.columns), runtime)
        values = value_matrix(self.layout.numeric, data)
        rows = self.layout.standardised(values, value_matrix(self.layout.categories, data, warnings))
        guesses = self._in_blocks(
            lambda own: best_guesses(self.density.fill(own), own, options.interval), rows, runtime
        )
        columns = filled_columns(self.layout, data, values, guesses, limits=options.interval is not None)
        return Result(row_table(data, columns, options.keep), _noted(warnings))

    def score(self, data: pd.DataFrame | None, options: ScoreOptions, runtime: Runtime) -> Result:
        _require_exact(options.method, self.spec.family)
        data = require_data(data, options.keep)
        # Skipping a level never seen would make the strangest rows look the likeliest, so it is refused.
        rows = self.layout.rows(data)
        runtime.require_room_for(len(rows))
        table = row_table(data, {"log_likelihood": self._log_likelihood(rows, runtime)}, options.keep)
        return Result(table, {"method": self.score_method(rows)})

    def assess(self, data: pd.DataFrame, training: pd.DataFrame, seed: int, runtime: Runtime) -> dict[str, Any]:
        # Here, since scikit-learn takes longer to load than most fits take to run.
        from latentia.checks.synthetic import held_out_columns, synthetic_report

        self.layout.rows(held_out_columns(data, self.columns), [])
        options = SimulateOptions(n=min(len(training), MOST_ASSESSED_ROWS), seed=seed)
        synthetic = self.simulate(None, options, runtime).table[self.columns]
        return synthetic_report(training=training, held_out=data, synthetic=synthetic, seed=seed, runtime=runtime)

    @property
    def _rows_at_once(self) -> int:
        return max(1, CELLS_AT_ONCE // self.density.cells_a_row)

    @torch.inference_mode()
    def _in_blocks(
        self, work: Callable[[Rows], dict[str, Tensor]], rows: Rows, runtime: Runtime
    ) -> dict[str, NDArray[Any]]:
        parts = []
        for start in range(0, len(rows), self._rows_at_once):
            runtime.raise_if_cancelled()
            parts.append(work(rows[start : start + self._rows_at_once]))
        return {name: np.concatenate([part[name].numpy() for part in parts]) for name in parts[0]}

    def _log_likelihood(self, rows: Rows, runtime: Runtime) -> Floats:
        standardised = self._in_blocks(lambda own: {"log": self.density.log_density(own)}, rows, runtime)["log"]
        return standardised + self.layout.log_jacobian(rows)


def _cells(rows: Rows) -> Floats:
    return np.hstack([rows.numbers.numpy(), np.where(rows.codes.numpy() < 0, np.nan, rows.codes.numpy())])


def _noted(warnings: list[str]) -> dict[str, Any]:
    return {"warnings": warnings} if warnings else {}


def _require_exact(method: str | None, family: str) -> None:
    if method not in (None, "exact"):
        raise InputError(f"A {family} model needs no approximation such as {method}. Use exact, or leave `method` out.")


def _require_room(rows: int, columns: int, runtime: Runtime) -> None:
    runtime.require_room_for(rows)
    if rows * columns > MOST_CELLS:
        raise LimitError(f"The result would pass the limit of {MOST_CELLS:,} cells. Ask for fewer rows.")
