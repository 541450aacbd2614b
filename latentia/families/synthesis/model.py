"""A prior over latents and a network that decodes them: all that `simulate`, `assess` and storage need to know."""

import hashlib
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, Self, cast

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from latentia.checks.synthetic import held_out_columns, synthetic_report
from latentia.errors import InputError
from latentia.families import family
from latentia.families.base import Artifact, Holdout, Model, Result
from latentia.families.generative_charts import LATENT_SPACE, REAL_VS_SYNTHETIC, SAMPLES
from latentia.families.options import EncodeOptions, SimulateOptions
from latentia.families.specs.generative import SynthesisSpec, VaeSpec
from latentia.families.synthesis.cases import Cases, as_tensor, blocks
from latentia.families.synthesis.copula import Matrix
from latentia.families.synthesis.intervals import Interval
from latentia.families.synthesis.network import Architecture, Decoder
from latentia.families.synthesis.pictures import PictureCoding
from latentia.families.synthesis.preparation import Coding, Material, Plan, require_modest_data, varying
from latentia.families.synthesis.table import TableCoding
from latentia.families.views import View, learning_curve
from latentia.features.column import Column
from latentia.features.inputs import InputCoding
from latentia.features.results import require_data, restored_cells, row_table
from latentia.features.selection import require_rows
from latentia.networks.devices import seeded, start_training
from latentia.networks.weights import load_weights, weights_of
from latentia.runtime import Runtime
from latentia.tables.frames import Cells, cells_of, frame_of

PIXELS_A_ROW = 100  # a picture counts against the limit on rows as about this many pixels to a row
MOST_ASSESSED_ROWS = 20_000
POPULATION = "population."
POPULATION_SPEC = VaeSpec(family="vae")
COPIED_CONDITIONS = (
    "The conditions are copied from real rows. For made-up ones, give `n` with no data, `where` or `keep`."
)


@dataclass(frozen=True, eq=False)
class SynthesisModel(Model):
    spec: SynthesisSpec
    summary: dict[str, Any]
    modelled: list[Column]
    given: list[Column]
    conditions: InputCoding
    coding: Coding
    architecture: Architecture
    network: Any
    population: "SynthesisModel | None"  # of the conditions alone, so that new people need not borrow real ones'
    training_digest: str  # of the conditions that were fitted

    accepts: ClassVar[dict[str, set[str]]] = {
        "simulate": {"n", "replicates", "latents", "keep"},
        "encode": {"method", "keep"},
    }

    @staticmethod
    @abstractmethod
    def build(coding: Coding, architecture: Architecture, generator: torch.Generator) -> Decoder: ...

    @staticmethod
    @abstractmethod
    def trained(
        spec: Any, material: Material, generator: torch.Generator, runtime: Runtime
    ) -> tuple[Decoder, dict[str, Any]]:
        """The network, and what its training adds to the summary."""

    @classmethod
    def check(cls, spec: SynthesisSpec, data: pd.DataFrame, holdout: Holdout | None = None) -> None:
        Plan.of(spec, data, holdout, seed=0)

    @classmethod
    def fit(
        cls, spec: SynthesisSpec, data: pd.DataFrame, seed: int, runtime: Runtime, holdout: Holdout | None = None
    ) -> Self:
        plan = Plan.of(spec, data, holdout, seed)
        runtime.report(stage="preparing")
        population = None
        if names := [column.name for column in varying(plan.given)]:
            own = VaeSpec(family="vae", columns=names, epochs=spec.epochs)
            # Its epochs are no part of the learning curve.
            quiet = replace(runtime, on_progress=lambda _: None)
            population = cast(SynthesisModel, family("vae").fit(own, data, seed, quiet, holdout))
        generator = start_training(runtime, seed)
        material = Material.of(spec, plan, seed, runtime)
        network, facts = cls.trained(spec, material, generator, runtime)
        summary = {
            "columns": {column.name: column.kind for column in plan.modelled},
            "training_rows": len(material.training),
            "validation_rows": len(material.validation),
            "validation_by": plan.split.by,
            **{name: getattr(network.architecture, name) for name in ("latent_dim", "hidden", "activation")},
            **({"picture_shape": list(material.coding.shape)} if isinstance(material.coding, PictureCoding) else {}),
            **facts,
            "warnings": plan.warnings,
        }
        parts = plan.modelled, plan.given, material.conditions, material.coding, network.architecture, network
        digest = _digest(material.conditions.matrix(data))
        # The copy is on the CPU and frozen.
        return cls.from_artifact(spec, cls(spec, summary, *parts, population, digest).to_artifact())

    def to_artifact(self) -> Artifact:
        state = {
            "summary": self.summary,
            "modelled": [column.to_json() for column in self.modelled],
            "given": [column.to_json() for column in self.given],
            "conditions": self.conditions.to_json(),
            "architecture": asdict(self.architecture),
            "training_digest": self.training_digest,
        }
        if isinstance(self.coding, TableCoding):
            state["intervals"] = [asdict(interval) for interval in self.coding.intervals]
        arrays = self.coding.to_arrays() | weights_of(self.network, "network.")
        if self.population:
            inner = self.population.to_artifact()
            state["population"] = inner.state
            arrays |= {POPULATION + name: array for name, array in inner.arrays.items()}
        return Artifact(state, arrays)

    @classmethod
    def from_artifact(cls, spec: SynthesisSpec, artifact: Artifact) -> Self:
        state = artifact.state
        modelled, given = ([Column.from_json(column) for column in state[role]] for role in ("modelled", "given"))
        coding = (
            PictureCoding.from_arrays(modelled[0], artifact.arrays)
            if modelled[0].kind == "picture"
            else TableCoding.from_arrays(
                varying(modelled), [*map(Interval.from_json, state["intervals"])], artifact.arrays
            )
        )
        architecture = Architecture(**state["architecture"])
        network = cls.build(coding, architecture, seeded(0))
        load_weights(network, artifact.arrays, "network.")
        conditions = InputCoding.from_json(state["conditions"])
        population = None
        if "population" in state:
            arrays = {
                key.removeprefix(POPULATION): v for key, v in artifact.arrays.items() if key.startswith(POPULATION)
            }
            inner = Artifact(state["population"], arrays)
            population = cast(SynthesisModel, family("vae").from_artifact(POPULATION_SPEC, inner))
        parts = modelled, given, conditions, coding, architecture, network
        return cls(spec, state["summary"], *parts, population, state["training_digest"])

    @property
    def columns(self) -> list[str]:
        return [column.name for column in varying(self.given + self.modelled)]

    @property
    def latent_names(self) -> list[str]:
        return [f"z{number}" for number in range(1, self.architecture.latent_dim + 1)]

    @property
    def charts(self) -> dict[str, View]:
        likeness = SAMPLES if isinstance(self.coding, PictureCoding) else REAL_VS_SYNTHETIC
        return likeness | LATENT_SPACE | learning_curve([self.summary])

    def simulate(self, data: pd.DataFrame | None, options: SimulateOptions, runtime: Runtime) -> Result:
        fixed = self._fixed_latents(options.latents or {})
        fitted_rows = self.summary["training_rows"] + self.summary["validation_rows"]
        count = options.n or (fitted_rows if data is None else len(self._rows(data, [])))
        self._require_room(count * options.replicates, runtime)
        places, generator = np.tile(np.arange(count), options.replicates), seeded(options.drawn_seed)
        facts = {}
        if data is not None and self._copies_conditions(data, options):
            source = self._rows(data, options.keep)
            if options.n:
                # Each row of the data is used once before any is used twice.
                places = np.resize(np.random.default_rng(options.drawn_seed).permutation(len(source)), count)[places]
            drawn = self._drawn(self.conditions.matrix(source), places, fixed, generator, runtime)
            given = {own.name: cells_of(source, own.found_in(source)).take(places) for own in self.conditions.columns}
            table = row_table(source, given | drawn, options.keep, places)
            if all(name in source for name in self.columns):
                facts["warnings"] = [COPIED_CONDITIONS]
        elif options.keep:
            raise InputError("With no conditions from data, new rows owe nothing to the input. Remove `keep`.")
        else:
            drawn = self._made_up(len(places), fixed, generator, runtime)
            table = (
                frame_of(drawn, count) if options.replicates == 1 else row_table(_numbered(count), drawn, [], places)
            )
        if options.replicates > 1:
            replicates = pd.Series(np.repeat(np.arange(1, options.replicates + 1), count), name="replicate")
            table = pd.concat([replicates, table.rename(columns={"replicate": "replicate_input"})], axis=1)
        return Result(table, facts)

    def assess(self, data: pd.DataFrame, training: pd.DataFrame, seed: int, runtime: Runtime) -> dict[str, Any]:
        held_out = held_out_columns(data, self.columns)
        for column in varying(self.given + self.modelled):
            if column.kind != "picture":
                column.values(held_out, [])
        self.coding.is_blank(held_out)
        count = min(len(training), MOST_ASSESSED_ROWS)
        drawn = frame_of(self._made_up(count, {}, seeded(seed), runtime), count)
        return synthetic_report(
            training=training, held_out=held_out, synthetic=drawn[self.columns], seed=seed, runtime=runtime
        )

    def _encoded(
        self,
        data: pd.DataFrame | None,
        options: EncodeOptions,
        method: str,
        find: Callable[[Cases], tuple[Tensor, Tensor | None]],
        runtime: Runtime,
    ) -> Result:
        """`find` gives the latents of some cases, and their standard deviations if it has them."""
        data = self._rows(data, options.keep)
        runtime.require_room_for(len(data))
        warnings: list[str] = []
        cases = self.coding.read(data, self.conditions.matrix(data), warnings)
        found = []
        for block in blocks(len(cases), self.coding.width):
            runtime.report(stage="encoding", rows=block.start)
            found.append(find(cases[block]))
        # With nothing to go on, the posterior is the prior.
        is_blank = self.coding.is_blank(data)[:, None]
        means = np.where(is_blank, 0.0, torch.cat([mean for mean, _ in found]).double().numpy())
        own = dict(zip(self.latent_names, means.T, strict=True))
        if spreads := [sd for _, sd in found if sd is not None]:
            sds = np.where(is_blank, 1.0, torch.cat(spreads).double().numpy())
            own |= {f"{name}_sd": sd for name, sd in zip(self.latent_names, sds.T, strict=True)}
        facts = {"method": method, "embedding": self.latent_names, **({"warnings": warnings} if warnings else {})}
        return Result(row_table(data, own, options.keep), facts)

    def _rows(self, data: pd.DataFrame | None, keep: list[str]) -> pd.DataFrame:
        data = require_data(data, keep)
        require_rows(data, 1, "this request")
        require_modest_data(len(data), self.coding.width, "Use fewer rows at a time.")
        return data

    def _require_room(self, rows: int, runtime: Runtime) -> None:
        pixels = self.coding.width * isinstance(self.coding, PictureCoding)
        runtime.require_room_for(rows * max(1, pixels // PIXELS_A_ROW))
        require_modest_data(rows, len(self.modelled) + len(self.given), "Ask for fewer rows.")

    def _fixed_latents(self, latents: dict[str, float]) -> dict[int, float]:
        names = self.latent_names
        if unknown := sorted(latents.keys() - set(names)):
            raise InputError(f"The model has no latent {unknown[0]}. Its latents are {names[0]} to {names[-1]}.")
        if wild := [name for name, value in latents.items() if abs(value) > 100]:
            raise InputError(f"Latent {wild[0]} is beyond 100. Latents are standard normal, so try -3 to 3.")
        return {names.index(name): value for name, value in latents.items()}

    def _copies_conditions(self, data: pd.DataFrame, options: SimulateOptions) -> bool:
        """`n` alone asks for new people, though it arrives with the training rows."""
        if not self.population:
            return False
        return not options.n or bool(options.keep) or _digest(self.conditions.matrix(data)) != self.training_digest

    def _made_up(
        self, count: int, fixed: dict[int, float], generator: torch.Generator, runtime: Runtime
    ) -> dict[str, Cells]:
        """Rows whose conditions, if they have any, are new too."""
        given, conditions = {}, np.empty((count, 0), np.float32)
        if self.population:
            given = self.population._made_up(count, {}, generator, runtime)
            conditions = self.conditions.matrix(frame_of(given, count))
        return given | self._drawn(conditions, np.arange(count), fixed, generator, runtime)

    @torch.inference_mode()
    def _drawn(
        self,
        conditions: Matrix,
        places: NDArray[np.intp],
        fixed: dict[int, float],
        generator: torch.Generator,
        runtime: Runtime,
    ) -> dict[str, Cells]:
        parts = []
        for block in blocks(len(places), self.coding.width):
            runtime.report(stage="simulating", rows=block.start)
            latents = torch.randn(block.stop - block.start, self.architecture.latent_dim, generator=generator)
            for at, value in fixed.items():
                latents[:, at] = value
            features = self.network.draw(as_tensor(conditions[places[block]]), latents, generator)
            parts.append(self.coding.values(features.numpy()))
        values = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return restored_cells(self.modelled, values, len(places))


def _digest(conditions: Matrix) -> str:
    return hashlib.sha256(conditions.tobytes()).hexdigest()


def _numbered(count: int) -> pd.DataFrame:
    return pd.DataFrame(index=pd.RangeIndex(1, count + 1))
