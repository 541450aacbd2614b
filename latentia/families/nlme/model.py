"""The `nlme` family behind the common protocol."""

from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from latentia.errors import DataError, InputError
from latentia.families.base import Artifact, Holdout, Model, Result
from latentia.families.nlme import fitting, results, screening
from latentia.families.nlme.individuals import Individuals, evaluate, read_samples
from latentia.families.nlme.predictive_check import predictive_check
from latentia.families.nlme.simulation import Simulation
from latentia.families.options import EncodeOptions, Options, PredictOptions, ScoreOptions, SimulateOptions, VpcOptions
from latentia.families.specs import NlmeSpec
from latentia.inference.parameters import Population, Values, start_values, with_changes
from latentia.language.expressions import names_in
from latentia.language.model import Definition, parse_model
from latentia.runtime import Runtime
from latentia.solver.design import Design, bind
from latentia.solver.readouts import Variables
from latentia.tables.reading import read_table


@dataclass(frozen=True)
class NlmeModel(Model):
    spec: NlmeSpec
    values: Values
    summary: dict[str, Any]
    covariance: dict[str, Any] | None = None
    levels: screening.Levels = field(default_factory=dict)

    accepts: ClassVar = {
        "simulate": {"values", "keep", "replicates", "latents", "outputs"},
        "encode": {"values", "keep", "method"},
        "predict": {"values", "keep", "outputs"},
        "score": {"values", "keep", "method"},
        "vpc": set(VpcOptions.model_fields),
    }

    @classmethod
    def define(cls, spec: NlmeSpec, values: Values) -> Self:
        model = parse_model(spec.code)
        chosen = with_changes(model, start_values(model), values)
        summary = {
            "method": _method(spec.method, model, None),
            "parameters": fitting.describe(chosen, {}),
            "warnings": [],
        }
        return cls(spec, chosen, summary)

    @classmethod
    def check(cls, spec: NlmeSpec, data: pd.DataFrame, holdout: Holdout | None = None) -> None:
        if holdout:
            raise InputError("An nlme fit uses all its data. Remove `validation`, and `score` the held-out subjects.")
        design, population = cls.define(spec, {})._bind(data, Options())
        _method(spec.method, design.model, design)
        screening.require_values(design)
        screening.require_tested_levels(design.model, screening.text_levels(design.model, data))
        screening.require_typical_fit(design, population, Runtime())

    @classmethod
    def fit(
        cls, spec: NlmeSpec, data: pd.DataFrame, seed: int, runtime: Runtime, holdout: Holdout | None = None
    ) -> Self:
        start = cls.define(spec, {})
        design, _ = start._bind(data, Options())
        screening.require_values(design)
        fit = fitting.fit(design, start.values, _method(spec.method, design.model, design), runtime)
        return cls(spec, fit.values, fit.summary, fit.covariance, screening.text_levels(design.model, data))

    @classmethod
    def from_artifact(cls, spec: NlmeSpec, artifact: Artifact) -> Self:
        return cls(spec, **artifact.state)

    def to_artifact(self) -> Artifact:
        return Artifact({name: getattr(self, name) for name in ("values", "summary", "covariance", "levels")})

    @classmethod
    def warm_up(cls) -> None:
        examples = files("latentia") / "examples"
        # Not the example's own text, so that no user's first fit is quicker than any other.
        code = (examples / "theophylline.model").read_text() + "warming = 1"
        data = read_table((examples / "theophylline.csv").read_bytes()).frame
        model = cls.fit(NlmeSpec(family="nlme", code=code), data, 0, Runtime())
        model.predict(data, PredictOptions(), Runtime())
        model.vpc(data, VpcOptions(replicates=20, seed=0), Runtime())

    @property
    def definition(self) -> Definition:
        return parse_model(self.spec.code)

    @property
    def columns(self) -> list[str]:
        model = self.definition
        on_rows = (part for line in model.responses for part in (line.when, line.lloq) if part)
        read = [
            *model.numeric_covariates,
            *dict(model.text_tests),
            *(n.name for part in on_rows for n in names_in(part)),
        ]
        return list(dict.fromkeys(["ID", "TIME", *model.observed_columns, *read, *model.occasion_columns]))

    def score(self, data: pd.DataFrame | None, options: ScoreOptions, runtime: Runtime) -> Result:
        design, population = self._bind(data, options)
        screening.require_values(design)
        individuals, facts = self._individuals(design, population, options.method, runtime)
        own = {"ID": design.events.ids} | individuals.scores()
        return Result(results.table_of(own, results.copied_by_subject(design, options.keep)), facts)

    def encode(self, data: pd.DataFrame | None, options: EncodeOptions, runtime: Runtime) -> Result:
        design, population = self._bind(data, options)
        screening.require_values(design)
        individuals, facts = self._individuals(design, population, None, runtime)
        own = {"ID": design.events.ids} | individuals.encoding()
        return Result(results.table_of(own, results.copied_by_subject(design, options.keep)), facts)

    def predict(self, data: pd.DataFrame | None, options: PredictOptions, runtime: Runtime) -> Result:
        design, population = self._bind(data, options)
        seen, order = design.observations, results.file_order(design)
        runtime.require_room_for(len(order))
        variables, columns = self._split_outputs(options.outputs)
        individuals, facts = self._individuals(design, population, None, runtime)
        own: results.Columns = {
            "DV": seen.value,
            "PRED": individuals.typical_moments[:, 0],
            "IPRED": individuals.moments[:, 0],
            "IWRES": individuals.weighted_residuals,
            "CWRES": individuals.conditional_residuals(),
        }
        if len(design.model.responses) > 1:
            own["response"] = np.where(seen.response < 0, None, np.array(design.model.response_labels)[seen.response])  # type: ignore[call-overload]
        if seen.censored.any():
            own["CENS"] = seen.censored
        asked = {}
        if variables:
            (read,) = read_samples(design, individuals.inputs, [Variables(variables)], runtime, with_tangents=True)
            asked = dict(zip(variables, read[order].T, strict=False))
        own = results.identify(design, seen.row[order]) | {name: values[order] for name, values in own.items()}
        return Result(
            results.table_of(own, asked, results.copied(design, columns + options.keep, seen.row[order])), facts
        )

    def simulate(self, data: pd.DataFrame | None, options: SimulateOptions, runtime: Runtime) -> Result:
        design, population = self._bind(data, options)
        variables, columns = self._split_outputs(options.outputs)
        simulation = Simulation(
            design, lambda _: population, options.replicates, options.drawn_seed, runtime, variables, options.latents
        )
        return results.simulated(simulation, columns + options.keep)

    def vpc(self, data: pd.DataFrame | None, options: VpcOptions, runtime: Runtime) -> Result:
        design, population = self._bind(data, options)
        screening.require_values(design)
        return predictive_check(design, population, options, options.drawn_seed, runtime)

    def _bind(self, data: pd.DataFrame | None, options: Options) -> tuple[Design, Population]:
        if data is None:
            raise DataError("This model was not fitted, so it has no data of its own. Give `dataset` or `rows`.")
        model = self.definition
        screening.require_known_levels(self.levels, data)
        design = bind(model, data)
        population = Population.at(design.structure, with_changes(model, self.values, options.values))
        screening.require_clear_start(design, population)
        return design, population

    def _individuals(
        self, design: Design, population: Population, method: str | None, runtime: Runtime
    ) -> tuple[Individuals, dict[str, Any]]:
        usual = "laplace" if design.structure.censored and not self.spec.method else self.summary["method"]
        method = _method(method or usual, design.model, design)
        evaluation = evaluate(design, population, method, runtime)
        facts: dict[str, Any] = {"method": method, "samples_used": int(design.observations.is_fitted.sum())}
        if len(unsettled := np.array(design.events.ids)[~evaluation.is_settled]):
            facts["warnings"] = [f"The latents did not converge for subjects {', '.join(unsettled[:10])}."]
        return Individuals(evaluation, population), facts

    def _split_outputs(self, outputs: list[str]) -> tuple[tuple[str, ...], list[str]]:
        """Those that the model computes, and the covariates that it only declares or compares with text."""
        model = self.definition
        screening.require_outputs(model, outputs)
        copied = {covariate.name for covariate in model.covariates} - set(model.numeric_covariates)
        return tuple(name for name in dict.fromkeys(outputs) if name not in copied), [n for n in outputs if n in copied]


def _method(asked: str | None, model: Definition, design: Design | None) -> str:
    is_plain = all(response.draw.distribution.is_gaussian for response in model.responses)
    is_plain = is_plain and not (design and design.structure.censored)
    if asked == "focei" and not is_plain:
        raise InputError("`focei` needs every response to be normal or log-normal, and uncensored. Use `laplace`.")
    return asked or ("focei" if is_plain else "laplace")
