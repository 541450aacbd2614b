"""The supervised family's verbs."""

from dataclasses import asdict, dataclass
from functools import cached_property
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
from latentia.families.supervised.charts import charts_of
from latentia.families.supervised.evidence import Evidence
from latentia.families.supervised.fitting import fit_ensemble
from latentia.families.supervised.likelihood import Likelihood
from latentia.families.supervised.network import Architecture, Ensemble, Member, in_batches
from latentia.families.supervised.pooling import Cases, Pool
from latentia.families.supervised.reader import Reader, require_room, shapes_for
from latentia.families.supervised.study import Study
from latentia.families.supervised.targets import TargetCoding, label_matrix, log_jacobians
from latentia.families.views import View
from latentia.features.inputs import coded_width
from latentia.features.results import require_data
from latentia.inference.splits import shared_subjects, subject_column
from latentia.inference.training import warm_up_training
from latentia.networks.devices import seeded
from latentia.networks.layers import require_modest_size
from latentia.networks.weights import load_weights, weights_of
from latentia.runtime import Runtime
from latentia.tables.columns import find_column
from latentia.tables.frames import cells_of, frame_of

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
    evidence: Evidence | None  # with `pool_by`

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
        reader, architecture, members, evidence, summary = fit_ensemble(spec, study, seed, runtime)
        return cls(spec, summary, reader, study.targets, architecture, members, evidence)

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
        evidence = None
        if spec.pool_by:
            evidence = Evidence(torch.tensor(artifact.arrays["baseline"]), torch.tensor(artifact.arrays["overlap"]))
        return cls(spec, state["summary"], reader, targets, architecture, members, evidence)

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
        if self.evidence:
            artifact.arrays.update(baseline=self.evidence.baseline.numpy(), overlap=self.evidence.overlap.numpy())
        return artifact

    @property
    def columns(self) -> list[str]:
        pooled_by = [self.spec.pool_by] if self.spec.pool_by else []
        return list(dict.fromkeys([*pooled_by, *self.reader.sources.names]))

    @property
    def charts(self) -> dict[str, View]:
        return charts_of(self.targets, self.summary)

    def predict(self, data: pd.DataFrame | None, options: PredictOptions, runtime: Runtime) -> Result:
        cases, interval = self._read(require_data(data, options.keep), runtime), options.interval or INTERVAL
        predictions = self._predictions(self._outputs(cases, runtime), cases.answered, interval)
        facts = {"interval": interval} if any(target.is_numeric for target in self.targets) else {}
        return Result(cases.table(predictions, options.keep), facts | {"warnings": cases.warnings})

    def simulate(self, data: pd.DataFrame | None, options: SimulateOptions, runtime: Runtime) -> Result:
        data = require_data(data, options.keep)
        runtime.require_room_for(len(data) * options.replicates)
        cases, rng = self._read(data, runtime), np.random.default_rng(options.drawn_seed)
        labels = self._likelihood.draw(self._outputs(cases, runtime), options.replicates, rng)
        labels[:, ~cases.answered] = np.nan
        drawn = {target.name: target.cells(labels[..., at].ravel()) for at, target in enumerate(self.targets)}
        replicates = {"replicate": np.repeat(np.arange(options.replicates) + 1, labels.shape[1])}
        return Result(cases.table(replicates | drawn, options.keep, options.replicates), {"warnings": cases.warnings})

    def encode(self, data: pd.DataFrame | None, options: EncodeOptions, runtime: Runtime) -> Result:
        cases = self._read(require_data(data, options.keep), runtime)
        hidden = in_batches(lambda inputs: self._encoder.last_hidden(inputs)[0], cases.inputs, runtime)
        hidden = cases.pooled(hidden.double())
        embedding = {f"z{number}": values for number, values in enumerate(hidden.numpy().T, 1)}
        return Result(cases.table(embedding, options.keep), {"embedding": list(embedding), "warnings": cases.warnings})

    def score(self, data: pd.DataFrame | None, options: ScoreOptions, runtime: Runtime) -> Result:
        data = require_data(data, options.keep)
        labels, cases = label_matrix(self.targets, self.labelled(data)), self._read(data, runtime)
        density = self._likelihood.log_density(self._outputs(cases, runtime), torch.tensor(labels)).numpy()
        density += log_jacobians(self.targets, labels)
        density[~cases.answered | np.isnan(labels).all(axis=1)] = np.nan
        table = cases.table({"log_likelihood": density}, options.keep)
        return Result(table, {"method": "exact", "warnings": cases.warnings})

    def assess(self, data: pd.DataFrame, training: pd.DataFrame, seed: int, runtime: Runtime) -> dict[str, Any]:
        from latentia.checks.predictive import INTERVAL as ASSESSED_INTERVAL
        from latentia.checks.predictive import predictive_report

        held_out = self.labelled(data)
        for target in self.targets:
            if target.is_numeric:
                target.labels(held_out)  # refuses a bad label before any work is done
        cases = self._read(data, runtime)
        if not (answered := cases.answered).any():
            raise DataError(f"No held-out row can be read. {cases.warnings[0]}")
        runtime.report(stage="predicting")
        predicted = pd.DataFrame(self._predictions(self._outputs(cases, runtime), answered, ASSESSED_INTERVAL))
        trained = self._read(training, runtime)
        report = predictive_report(
            targets={target.name: target.distribution for target in self.targets},
            predicted=predicted[answered],
            held_out=held_out[answered],
            training_labels=self.labelled(training)[trained.answered],
            training_features=_baseline_features(trained),
            held_out_features=_baseline_features(cases),
            seed=seed,
            runtime=runtime,
        )
        by = next((name for name in self.summary["kept_whole"] if name in training), None)
        by = by or subject_column(pd.concat([training, data]), None, self.columns, list(held_out.columns))
        shared = shared_subjects(training, data, by, "held-out")
        return report | {"warnings": cases.warnings + shared + report["warnings"]}

    @cached_property
    def _likelihood(self) -> Likelihood:
        return Likelihood(self.targets)

    @cached_property
    def _ensemble(self) -> Ensemble:
        return Ensemble(self.members, self.architecture)

    @cached_property
    def _encoder(self) -> Ensemble:
        return Ensemble(self.members[:1], self.architecture)

    def _read(self, data: pd.DataFrame, runtime: Runtime) -> Cases:
        runtime.require_room_for(len(data))
        pool, warnings = Pool.of(data, self.spec.pool_by), list[str]()
        outcome = "Such rows are left out of their subject's result." if pool.column else "Such rows get empty results."
        return Cases(data, *self.reader.read(data, runtime, outcome, warnings), pool, warnings)

    def _outputs(self, cases: Cases, runtime: Runtime) -> Tensor:
        outputs = cases.pooled(in_batches(self._ensemble, cases.inputs, runtime, len(self.members))).nan_to_num_()
        if not self.evidence:
            return outputs
        sizes = cases.pool.sizes(torch.from_numpy(cases.readable))
        return self.evidence.combined(self._likelihood, outputs, sizes)

    def _predictions(self, outputs: Tensor, answered: NDArray[np.bool_], interval: float) -> dict[str, Any]:
        likelihood = self._likelihood
        outputs.numpy()[~answered] = np.nan
        normals, probabilities = likelihood.normals(outputs), likelihood.probabilities(outputs)
        columns: dict[str, Any] = {}
        for at, target in enumerate(self.targets):
            if target.is_numeric:
                columns |= target.numeric_prediction(*normals[at], interval)
            else:
                columns |= target.class_prediction(probabilities[at])
        if likelihood.correlated > 1:
            correlations = likelihood.correlations(outputs).numpy()
            for second, first in likelihood.pairs.T.tolist():
                names = (self.targets[likelihood.numeric[at]].name for at in (first, second))
                columns[f"corr({','.join(names)})"] = correlations[:, first, second]
        return columns

    def labelled(self, data: pd.DataFrame) -> pd.DataFrame:
        """The target columns, for each answer. One that the table lacks counts as empty."""
        found = {target.name: find_column(data, target.name) for target in self.targets}
        if not any(found.values()):
            raise DataError(f"The table has none of the target columns: {', '.join(found)}. Add the known answers.")
        cells = {name: cells_of(data, own) if own else np.full(len(data), np.nan) for name, own in found.items()}
        labels = frame_of(cells, len(data))
        labels.index = data.index
        pool = Pool.of(data, self.spec.pool_by)
        return pool.shared(labels, list(found)).iloc[pool.firsts] if pool.column else labels


def _checked_study(spec: SupervisedSpec, data: pd.DataFrame, holdout: Holdout | None, seed: int) -> Study:
    study = Study.prepare(spec, data, holdout, seed)
    sources, training = study.sources, study.frame[study.training]
    width = coded_width(sources.learn_columns(training))
    require_room(len(study.frame), sources, width, shapes_for(spec, sources, training))
    hidden = defaults.architecture_for(spec, sources, len(training)).hidden
    require_modest_size([width, *hidden, Likelihood(study.targets).width])
    return study


def _baseline_features(cases: Cases) -> NDArray[np.float32]:
    """The baselines see each picture as a thumbnail, and a subject as the mean of its rows."""
    inputs = cases.inputs
    thumbnails = (functional.adaptive_avg_pool2d(pixels, THUMBNAIL_SIDE).flatten(1) for pixels in inputs.pictures)
    return cases.pooled(torch.cat([inputs.features, *thumbnails], dim=1)).numpy()[cases.answered]
