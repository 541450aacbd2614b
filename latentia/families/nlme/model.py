"""The `nlme` family behind the common protocol."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from importlib.resources import files
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from latentia.errors import DataError, FitError, InputError
from latentia.families import options as asked
from latentia.families.base import Artifact, Holdout, Model, Result
from latentia.families.nlme import bootstrap, diagnostics, fitting, library, scenarios, screening, subjects
from latentia.families.nlme.dosing_checks import require_doses, require_sound_dosing, undosed_subjects
from latentia.families.nlme.estimation import Estimation, choose_method
from latentia.families.nlme.individuals import Individuals, evaluate
from latentia.families.nlme.library.scales import guess_start
from latentia.families.nlme.predictive_check import predictive_check
from latentia.families.nlme.simulation import Simulation, draw_populations
from latentia.families.nlme.starting import inherited
from latentia.families.nlme.trial import Trial, new_trial
from latentia.families.specs import NlmeSpec
from latentia.inference.parameters import Population, Values, start_values, with_changes
from latentia.language.model import Definition, parse_model
from latentia.runtime import Runtime
from latentia.solver.design import Design, bind
from latentia.tables.reading import read_table

Data = pd.DataFrame | None


@dataclass(frozen=True)
class NlmeModel(Model):
    spec: NlmeSpec  # always with its `code`, so that a later library cannot change it
    values: Values
    summary: dict[str, Any]
    covariance: dict[str, Any] | None = None
    levels: screening.Levels = field(default_factory=dict)

    accepts: ClassVar = {verb: set(options.model_fields) for verb, options in asked.VERB_OPTIONS.items()}

    @classmethod
    def define(cls, spec: NlmeSpec, values: Values) -> Self:
        spec = spec.model_copy(update={"code": _code_of(spec), "library": None})
        model = parse_model(_code_of(spec))
        chosen = with_changes(model, start_values(model), spec.start | values)
        method = choose_method(spec.method, model, is_censored=False)
        return cls(spec, chosen, {"method": method, "parameters": fitting.describe(chosen, {}), "warnings": []})

    @classmethod
    def check(cls, spec: NlmeSpec, data: pd.DataFrame, holdout: Holdout | None = None) -> None:
        if holdout:
            raise InputError("An nlme fit uses all its data. Remove `validation`, and `score` the held-out subjects.")
        start, design = cls._starting_point(spec, data)
        start._estimation(design, 0, Runtime()).require_feasible(start.values)

    @classmethod
    def fit(
        cls, spec: NlmeSpec, data: pd.DataFrame, seed: int, runtime: Runtime, holdout: Holdout | None = None
    ) -> Self:
        start, design = cls._starting_point(spec, data)
        fit = fitting.fit(start._estimation(design, seed, runtime), start.values, is_guess=spec.library is not None)
        return cls(start.spec, fit.values, fit.summary, fit.covariance, screening.text_levels(design.model, data))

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
        model.predict(data, asked.PredictOptions(), Runtime())
        model.vpc(data, asked.VpcOptions(replicates=20, seed=0), Runtime())

    @cached_property
    def definition(self) -> Definition:
        return parse_model(_code_of(self.spec))

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(["ID", "TIME", *self.definition.observed_columns, *self.definition.input_columns]))

    def starting(self, spec: NlmeSpec) -> NlmeSpec:
        """The spec, starting from this model's values."""
        start = inherited(parse_model(_code_of(spec)), self.summary["parameters"], self.covariance is not None)
        if not start:
            raise InputError("The two models share no estimated parameter. Use the same names, or drop `start_from`.")
        return spec.model_copy(update={"start": start | spec.start})

    def score(self, data: Data, options: asked.ScoreOptions, runtime: Runtime) -> Result:
        design, population = self._bind_values(data, options)
        usual = self.spec.method or (None if design.structure.censored else self.summary["method"])
        method = choose_method(options.method or usual, design.model, design.structure.censored)
        return subjects.score(design, population, method, options, runtime)

    def encode(self, data: Data, options: asked.EncodeOptions, runtime: Runtime) -> Result:
        if options.method not in (None, "exact"):
            raise InputError(f"An nlme model encodes by `exact` alone, not `{options.method}`. Remove `method`.")
        return subjects.encode(self._individuals(*self._bind_values(data, options), runtime), options)

    def predict(self, data: Data, options: asked.PredictOptions, runtime: Runtime) -> Result:
        design, population = self._bind(data, options)
        return subjects.predict(design, lambda given: self._individuals(given, population, runtime), options, runtime)

    def simulate(self, data: Data, options: asked.SimulateOptions, runtime: Runtime) -> Result:
        scenarios.require_coherent(options)
        if not options.n:
            return self._simulate(*self._bind(data, options), None, options, runtime)
        trial = new_trial(self.definition, data, options)
        try:
            design, population = self._bind(trial.table, options, needs_doses=False)
            if not options.regimens and undosed_subjects(design):
                raise InputError("New subjects take no doses from the data. Give `regimens`.")
            return self._simulate(design, population, trial, options, runtime)
        except DataError as error:
            # The rows and IDs of a new trial are ours, and would mean nothing to the user.
            raise InputError(f"In the new trial, {error.reason}") from None

    def vpc(self, data: Data, options: asked.VpcOptions, runtime: Runtime) -> Result:
        return predictive_check(*self._bind_values(data, options), options, runtime)

    def gof(self, data: Data, options: asked.Options, runtime: Runtime) -> Result:
        return diagnostics.goodness_of_fit(self._individuals(*self._bind_values(data, options), runtime))

    def individual_fits(self, data: Data, options: asked.IndividualFitsOptions, runtime: Runtime) -> Result:
        chosen = diagnostics.chosen_subjects(self._bind_values(data, options)[0], options.subjects)
        return diagnostics.individual_fits(self._individuals(*self._bind_values(chosen, options), runtime))

    def npde(self, data: Data, options: asked.NpdeOptions, runtime: Runtime) -> Result:
        design, population = self._bind_values(data, options)
        return diagnostics.npde(Simulation(design, [population], options.replicates, options.drawn_seed, runtime))

    def covariate_effects(self, data: Data, options: asked.CovariateEffectsOptions, runtime: Runtime) -> Result:
        design, population = self._bind_values(data, options)
        people = diagnostics.baseline_covariates(design, options.covariates)
        return diagnostics.covariate_effects(self._individuals(design, population, runtime), people)

    def check_bootstrap(self, training: pd.DataFrame, stratify: list[str]) -> None:
        bootstrap.strata_of(self._bind(training, asked.Options())[0], stratify)

    def refit_resamples(
        self, training: pd.DataFrame, numbers: range, stratify: list[str], seed: int, runtime: Runtime
    ) -> list[dict[str, Any]]:
        design, _ = self._bind(training, asked.Options())
        strata, refits = bootstrap.strata_of(design, stratify), []
        # An estimate on its bound starts afresh, since another sample may not put it there.
        start = self.define(self.spec, inherited(self.definition, self.summary["parameters"], was_fitted=True)).values
        for number in numbers:
            sample = bind(self.definition, bootstrap.resample(design, strata, np.random.default_rng([seed, number])))
            estimation = Estimation(sample, self.summary["method"], self.spec.draws, seed, runtime)
            try:
                best = estimation.best(start)
                refits.append({"converged": best.converged, "values": best.iterate.position.values})
            except (InputError, FitError):
                refits.append({"converged": False, "values": {}})
        return refits

    def bootstrap_report(self, refits: list[dict[str, Any]]) -> dict[str, Any]:
        names = [name for name, parameter in self.summary["parameters"].items() if not parameter["fixed"]]
        return bootstrap.report(self.values, names, refits)

    def assess(self, data: pd.DataFrame, training: pd.DataFrame, seed: int, runtime: Runtime) -> dict[str, Any]:
        design, population = self._bind_values(data, asked.Options())
        simulation = Simulation(design, [population], diagnostics.ASSESSMENT_REPLICATES, seed, runtime)
        runtime.report(stage="assessing")
        scores = self.score(data, asked.ScoreOptions(seed=seed), runtime)
        return diagnostics.assessment(scores, self._individuals(design, population, runtime), simulation)

    def _simulate(
        self,
        design: Design,
        population: Population,
        trial: Trial | None,
        options: asked.SimulateOptions,
        runtime: Runtime,
    ) -> Result:
        if not options.uncertainty:
            return scenarios.simulate(design, trial, lambda _: [population], options, runtime)
        if not self.covariance or self.covariance["unidentifiable"]:
            raise InputError("`uncertainty` needs a fitted model whose parameters are all identifiable. Fit one first.")
        draw = partial(draw_populations, design, self.values, self.covariance, options)
        return scenarios.simulate(design, trial, draw, options, runtime)

    @classmethod
    def _starting_point(cls, spec: NlmeSpec, data: pd.DataFrame) -> tuple[Self, Design]:
        start = cls.define(spec, {})
        design, _ = start._bind_values(data, asked.Options())
        screening.require_tested_levels(design.model, screening.text_levels(design.model, data))
        if spec.library:
            guesses = guess_start(library.entry(spec.library), design)
            start = cls.define(spec.model_copy(update={"start": guesses | spec.start}), {})
        return start, design

    def _estimation(self, design: Design, seed: int, runtime: Runtime) -> Estimation:
        method = choose_method(self.spec.method, design.model, design.structure.censored)
        return Estimation(design, method, self.spec.draws, seed, runtime)

    def _bind(self, data: Data, options: asked.Options, *, needs_doses: bool = True) -> tuple[Design, Population]:
        if data is None:
            raise DataError("This model was not fitted, so it has no data of its own. Give `dataset` or `rows`.")
        screening.require_known_levels(self.levels, data)
        design = bind(self.definition, data)
        population = Population.at(design.structure, with_changes(self.definition, self.values, options.values))
        require_sound_dosing(design, population)
        if needs_doses:
            require_doses(design)
        return design, population

    def _bind_values(self, data: Data, options: asked.Options) -> tuple[Design, Population]:
        design, population = self._bind(data, options)
        screening.require_values(design)
        return design, population

    def _individuals(self, design: Design, population: Population, runtime: Runtime) -> Individuals:
        """The modes are the same by any method. Only their spreads differ."""
        method = "laplace" if self.summary["method"] == "laplace" else None
        method = choose_method(method, design.model, design.structure.censored)
        return Individuals(evaluate(design, population, method, runtime), population)


def _code_of(spec: NlmeSpec) -> str:
    return library.entry(spec.library).code if spec.library is not None else spec.code or ""
