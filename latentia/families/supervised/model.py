"""The supervised family's verbs."""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from latentia.errors import DataError
from latentia.families.base import Artifact, Holdout, Model, Result
from latentia.families.options import EncodeOptions, PredictOptions, ScoreOptions, SimulateOptions
from latentia.families.specs.supervised import SupervisedSpec
from latentia.families.supervised import defaults
from latentia.families.supervised.fitting import fit_ensemble
from latentia.families.supervised.likelihood import Likelihood
from latentia.families.supervised.network import Architecture, Member, in_batches
from latentia.families.supervised.reader import Inputs, Reader, require_room, shapes_for
from latentia.families.supervised.study import Study
from latentia.families.supervised.targets import TargetCoding, label_matrix, log_jacobians
from latentia.features.inputs import InputCoding
from latentia.features.results import require_data, row_table
from latentia.inference.training import warm_up_training
from latentia.networks.devices import seeded
from latentia.networks.layers import require_modest_size
from latentia.networks.weights import load_weights, weights_of
from latentia.runtime import Runtime
from latentia.tables.columns import find_column

INTERVAL = 0.9
THUMBNAIL_SIDE = 16


@dataclass(frozen=True)
class SupervisedModel(Model):
    spec: SupervisedSpec
    summary: dict[str, Any]
    reader: Reader
    targets: list[TargetCoding]
    architecture: Architecture
    members: list[Member]

    accepts: ClassVar[dict[str, set[str]]] = {
        "simulate": {"replicates", "keep"},
        "encode": {"keep"},
        "predict": {"interval", "keep"},
        "score": {"keep"},
    }

    @classmethod
    def check(cls, spec: SupervisedSpec, data: pd.DataFrame, holdout: Holdout | None = None) -> None:
        _checked_study(spec, data, holdout, seed=0)

    @classmethod
    def fit(
        cls, spec: SupervisedSpec, data: pd.DataFrame, seed: int, runtime: Runtime, holdout: Holdout | None = None
    ) -> Self:
        study = _checked_study(spec, data, holdout, seed)
        reader, architecture, members, summary = fit_ensemble(spec, study, seed, runtime)
        return cls(spec, summary, reader, study.targets, architecture, members)

    @classmethod
    def warm_up(cls) -> None:
        warm_up_training()

    @classmethod
    def search_space(cls, spec: SupervisedSpec) -> dict[str, Any]:
        return defaults.search_space(spec)

    @classmethod
    def from_artifact(cls, spec: SupervisedSpec, artifact: Artifact) -> Self:
        state, reader = artifact.state, Reader.from_artifact(artifact)
        targets = [TargetCoding.from_json(target) for target in state["targets"]]
        architecture, outputs = Architecture(**state["architecture"]), Likelihood(targets).width
        members = [Member(architecture, reader, outputs, seeded(0)) for _ in range(state["members"])]
        for number, member in enumerate(members):
            load_weights(member, artifact.arrays, f"member{number}.")
        return cls(spec, state["summary"], reader, targets, architecture, members)

    def to_artifact(self) -> Artifact:
        artifact = self.reader.to_artifact()
        artifact.state.update(
            summary=self.summary,
            targets=[target.to_json() for target in self.targets],
            architecture=asdict(self.architecture),
            members=len(self.members),
        )
        for number, member in enumerate(self.members):
            artifact.arrays.update(weights_of(member, f"member{number}."))
        return artifact

    @property
    def columns(self) -> list[str]:
        return self.reader.sources.names

    def predict(self, data: pd.DataFrame | None, options: PredictOptions, runtime: Runtime) -> Result:
        data, warnings, interval = require_data(data, options.keep), list[str](), options.interval or INTERVAL
        inputs, readable = self._read(data, runtime, warnings)
        predictions = self._predictions(inputs, readable, interval, runtime)
        facts = {"interval": interval} if any(target.is_numeric for target in self.targets) else {}
        return Result(row_table(data, predictions, options.keep), facts | {"warnings": warnings})

    def simulate(self, data: pd.DataFrame | None, options: SimulateOptions, runtime: Runtime) -> Result:
        data, warnings = require_data(data, options.keep), list[str]()
        runtime.require_room_for(len(data) * options.replicates)
        inputs, readable = self._read(data, runtime, warnings)
        rng = np.random.default_rng(options.drawn_seed)
        labels = Likelihood(self.targets).draw(self._outputs(inputs, runtime), options.replicates, rng)
        labels[:, ~readable] = np.nan
        replicates, positions = np.divmod(np.arange(len(data) * options.replicates), len(data))
        drawn = {target.name: target.cells(labels[..., at].ravel()) for at, target in enumerate(self.targets)}
        table = row_table(data, {"replicate": replicates + 1} | drawn, options.keep, positions)
        return Result(table, {"warnings": warnings})

    def encode(self, data: pd.DataFrame | None, options: EncodeOptions, runtime: Runtime) -> Result:
        data, warnings = require_data(data, options.keep), list[str]()
        inputs, readable = self._read(data, runtime, warnings)
        hidden = in_batches(self.members[0].last_hidden, inputs, runtime).double().numpy()
        hidden[~readable] = np.nan
        embedding = {f"z{number}": values for number, values in enumerate(hidden.T, 1)}
        return Result(row_table(data, embedding, options.keep), {"embedding": list(embedding), "warnings": warnings})

    def score(self, data: pd.DataFrame | None, options: ScoreOptions, runtime: Runtime) -> Result:
        data, warnings = require_data(data, options.keep), list[str]()
        labels = label_matrix(self.targets, self._labelled(data))
        inputs, readable = self._read(data, runtime, warnings)
        density = Likelihood(self.targets).log_density(self._outputs(inputs, runtime), torch.tensor(labels)).numpy()
        density += log_jacobians(self.targets, labels)
        density[~readable | np.isnan(labels).all(axis=1)] = np.nan
        table = row_table(data, {"log_likelihood": density}, options.keep)
        return Result(table, {"method": "exact", "warnings": warnings})

    def assess(self, data: pd.DataFrame, training: pd.DataFrame, seed: int, runtime: Runtime) -> dict[str, Any]:
        from latentia.checks.predictive import INTERVAL as ASSESSED_INTERVAL
        from latentia.checks.predictive import predictive_report

        held_out, warnings = self._labelled(data), list[str]()
        for target in self.targets:
            if target.is_numeric:
                target.labels(held_out)  # refuses a bad label before any work is done
        inputs, readable = self._read(data, runtime, warnings)
        if not readable.any():
            raise DataError(f"No held-out row can be read. {warnings[0]}")
        runtime.report(stage="predicting")
        predicted = pd.DataFrame(self._predictions(inputs, readable, ASSESSED_INTERVAL, runtime))
        training_inputs, trained = self.reader.read(training, runtime, [])
        report = predictive_report(
            targets={target.name: target.distribution for target in self.targets},
            predicted=predicted[readable],
            held_out=held_out[readable],
            training_labels=self._labelled(training)[trained],
            training_features=_flattened(training_inputs)[trained],
            held_out_features=_flattened(inputs)[readable],
            seed=seed,
            runtime=runtime,
        )
        return report | {"warnings": warnings + report["warnings"]}

    def _read(self, data: pd.DataFrame, runtime: Runtime, warnings: list[str]) -> tuple[Inputs, NDArray[np.bool_]]:
        runtime.require_room_for(len(data))
        return self.reader.read(data, runtime, warnings)

    def _outputs(self, inputs: Inputs, runtime: Runtime) -> Tensor:
        total = sum((in_batches(member, inputs, runtime).double() for member in self.members), torch.zeros(()))
        return total / len(self.members)

    def _predictions(
        self, inputs: Inputs, readable: NDArray[np.bool_], interval: float, runtime: Runtime
    ) -> dict[str, Any]:
        likelihood, outputs = Likelihood(self.targets), self._outputs(inputs, runtime)
        outputs[torch.from_numpy(~readable)] = torch.nan
        normals, probabilities = likelihood.normals(outputs), likelihood.probabilities(outputs)
        columns: dict[str, Any] = {}
        for at, target in enumerate(self.targets):
            if target.is_numeric:
                columns |= target.numeric_prediction(*normals[at], interval)
            else:
                columns |= target.class_prediction(probabilities[at])
        correlations = likelihood.correlations(outputs).numpy()
        for second, first in likelihood.pairs.T.tolist():
            names = (self.targets[likelihood.numeric[at]].name for at in (first, second))
            columns[f"corr({','.join(names)})"] = correlations[:, first, second]
        return columns

    def _labelled(self, data: pd.DataFrame) -> pd.DataFrame:
        """The target columns. One that the table lacks counts as empty."""
        found = {target.name: find_column(data, target.name) for target in self.targets}
        if not any(found.values()):
            raise DataError(f"The table has none of the target columns: {', '.join(found)}. Add the known answers.")
        return pd.DataFrame({name: data[own] if own else np.nan for name, own in found.items()}, index=data.index)


def _checked_study(spec: SupervisedSpec, data: pd.DataFrame, holdout: Holdout | None, seed: int) -> Study:
    study = Study.prepare(spec, data, holdout, seed)
    sources, training = study.sources, study.frame[study.training]
    width = InputCoding.learn(training, sources.learn_columns(training)).width
    require_room(len(study.frame), sources, width, shapes_for(spec, sources, training))
    hidden = defaults.architecture_for(spec, sources, len(training)).hidden
    require_modest_size([width, *hidden, Likelihood(study.targets).width])
    return study


def _flattened(inputs: Inputs) -> NDArray[np.float32]:
    """Features for the baselines, which see each picture as a thumbnail."""
    thumbnails = (functional.adaptive_avg_pool2d(pixels, THUMBNAIL_SIDE).flatten(1) for pixels in inputs.pictures)
    return torch.cat([inputs.features, *thumbnails], dim=1).numpy()
