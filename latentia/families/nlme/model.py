"""The `nlme` family behind the common protocol."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.resources import files
from typing import Any, ClassVar, Self

import pandas as pd

from latentia.caches import cached_property
from latentia.errors import CancelledError, DataError, InputError
from latentia.families import options as asked
from latentia.families.base import Artifact, Holdout, Model, Result
from latentia.families.nlme import bootstrap, diagnostics, fitting, library, scenarios, screening, subjects
from latentia.families.nlme.assessment import assessment
from latentia.families.nlme.charts import charts_of
from latentia.families.nlme.dosing_checks import require_doses, require_sound_dosing, undosed_subjects
from latentia.families.nlme.estimation import Estimation, choose_method
from latentia.families.nlme.holdout import Judge, split_subjects
from latentia.families.nlme.individuals import Individuals, evaluate
from latentia.families.nlme.library.scales import guess_start
from latentia.families.nlme.neural import fitting as neural
from latentia.families.nlme.neural import settings
from latentia.families.nlme.neural.curves import network_curves
from latentia.families.nlme.neural.ranges import Ranges, simulation_warnings
from latentia.families.nlme.neural.start import require_trainable
from latentia.families.nlme.predictive_check import predictive_check
from latentia.families.nlme.simulation import Simulation, draw_populations
from latentia.families.nlme.starting import inherited
from latentia.families.nlme.trial import Trial, new_trial
from latentia.families.specs import NlmeSpec
from latentia.families.views import View
from latentia.inference.parameters import Population, Values, start_values, with_changes
from latentia.inference.splits import shared_subjects
from latentia.inference.weights import Weights
from latentia.language.model import Definition, parse_model
from latentia.runtime import Runtime
from latentia.solver.design import Design, bind
from latentia.tables.columns import find_column, require_column
from latentia.tables.reading import read_table

Data = pd.DataFrame | None
MAX_CHECK_SECONDS = 20
ENCODER = "encoder/"  # before the names of its arrays


@dataclass(frozen=True)
class NlmeModel(Model):
    spec: NlmeSpec  # always with its `code`, so that a later library cannot change it
    values: Values
    summary: dict[str, Any]
    covariance: dict[str, Any] | None = None
    levels: screening.Levels = field(default_factory=dict)
    weights: Weights | None = None
    encoder: Artifact | None = None

    accepts: ClassVar = {verb: set(options.model_fields) for verb, options in asked.VERB_OPTIONS.items()}

    @classmethod
    def define(cls, spec: NlmeSpec, values: Values) -> Self:
        if (model := cls._unfitted(spec, values)).definition.networks:
            raise InputError("A network has no weights until it is fitted. Use POST /v1/fit.")
        return model

    @classmethod
    def outline(cls, spec: NlmeSpec) -> dict[str, list[str]]:
        """The names in a model, once all is checked that can be without data."""
        model = cls._unfitted(spec, {})
        return {
            "parameters": list(model.values),
            "covariates": [covariate.name for covariate in model.definition.covariates],
            "states": model.definition.states,
            "variables": [variable.name for variable in model.definition.variables],
            "responses": model.definition.response_labels,
        }

    @classmethod
    def check(cls, spec: NlmeSpec, data: pd.DataFrame, holdout: Holdout | None = None) -> None:
        start, design = cls._starting_point(spec, data)
        if holdout:
            start._split(design, holdout, seed=0)
        estimation = start._estimation(design, 0, Runtime())
        # What takes longer to find out is left to the job, which holds up no request.
        with suppress(CancelledError), estimation.runtime.cancelled_after(MAX_CHECK_SECONDS):
            if design.model.networks:
                require_trainable(estimation, start.values)
            else:
                estimation.require_feasible(start.values)

    @classmethod
    def fit(
        cls, spec: NlmeSpec, data: pd.DataFrame, seed: int, runtime: Runtime, holdout: Holdout | None = None
    ) -> Self:
        start, design = cls._starting_point(spec, data)
        if not holdout and settings.could_memorise(design):
            holdout = Holdout()
        training, withheld = start._split(design, holdout, seed) if holdout else (design, None)
        estimation, judge = start._estimation(training, seed, runtime), Judge(withheld, runtime) if withheld else None
        if design.model.networks:
            fit, weights = neural.fit(estimation, start.values, judge)
        else:
            fit, weights = fitting.fit(estimation, start.values, is_guess=spec.library is not None), None
        summary = fit.summary | (judge.summary(fit.values, weights, seed) if judge else {})
        if holdout and holdout.table is not None:
            summary["warnings"] += shared_subjects(data, holdout.table, find_column(data, "ID"), "validation")
        levels = screening.text_levels(design.model, data)
        model = cls(start.spec, fit.values, summary, fit.covariance, levels, weights)
        return model.with_encoder(data, seed, runtime) if spec.encoder else model

    @classmethod
    def search_space(cls, spec: NlmeSpec) -> dict[str, Any]:
        if not parse_model(_code_of(spec)).networks:
            raise InputError("An nlme model with no `network` has no settings to search. Remove `search`.")
        return settings.SEARCH_SPACE

    @classmethod
    def from_artifact(cls, spec: NlmeSpec, artifact: Artifact) -> Self:
        state, arrays = dict(artifact.state), artifact.arrays
        encoder = state.pop("encoder", None)
        of_encoder = {name.removeprefix(ENCODER): array for name, array in arrays.items() if name.startswith(ENCODER)}
        model = cls(spec, **state, encoder=Artifact(encoder, of_encoder) if encoder else None)
        return replace(model, weights=Weights.from_arrays(model.definition, arrays)) if "weights" in arrays else model

    def to_artifact(self) -> Artifact:
        state = {name: getattr(self, name) for name in ("values", "summary", "covariance", "levels")}
        arrays = self.weights.to_arrays() if self.weights else {}
        if self.encoder:
            state["encoder"] = self.encoder.state
            arrays |= {ENCODER + name: array for name, array in self.encoder.arrays.items()}
        return Artifact(state, arrays)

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
        return settings.with_settings(parse_model(_code_of(self.spec)), self.spec, self.summary.get("subjects", 1))

    @property
    def verbs(self) -> list[str]:
        return [verb for verb in super().verbs if self.weights or verb != "network_curves"]

    @property
    def charts(self) -> dict[str, View]:
        return charts_of(self.summary, has_networks=self.weights is not None)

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
        is_ruled_out = self.summary["method"] == "focei" and design.structure.censored
        usual = self.spec.method or (None if is_ruled_out else self.summary["method"])
        method = choose_method(options.method or usual, design.model, design.structure.censored)
        return subjects.score(design, population, method, options, runtime)

    def encode(self, data: Data, options: asked.EncodeOptions, runtime: Runtime) -> Result:
        if options.draws and options.method != "variational":
            raise InputError('`draws` come from a posterior. Add `"method": "variational"`.')
        design, population = self._bind_values(data, options)
        for name in options.keep:
            require_column(design.events.table, name, "it is to be copied")
        if options.method == "amortized":
            from latentia.families.nlme.encoder import serving

            individuals_of = partial(self._individuals, population=population, runtime=runtime)
            return serving.encode(self.encoder, design, population, individuals_of, options, runtime)
        return subjects.encode(self._individuals(design, population, runtime), options)

    def with_encoder(self, training: pd.DataFrame, seed: int, runtime: Runtime) -> Self:
        """This model, with an encoder for subjects like these."""
        from latentia.families.nlme.encoder import training as encoder_training

        design, population = self._bind(training, asked.Options())
        individuals_of = partial(self._individuals, population=population, runtime=runtime)
        encoder, report = encoder_training.train_encoder(design, population, individuals_of, seed, runtime)
        return replace(self, encoder=encoder, summary=self.summary | {"encoder": report})

    def predict(self, data: Data, options: asked.PredictOptions, runtime: Runtime) -> Result:
        design, population = self._bind(data, options)
        infer = partial(self._individuals, population=population, runtime=runtime)
        return subjects.predict(design, infer, self._ranges, options, runtime)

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

    def network_curves(self, data: Data, options: asked.NetworkCurvesOptions, runtime: Runtime) -> Result:
        return network_curves(self._individuals(*self._bind(data, options), runtime), self._ranges, options)

    def check_bootstrap(self, training: pd.DataFrame, stratify: list[str]) -> None:
        bootstrap.strata_of(self._bind(training, asked.Options())[0], stratify)

    def refit_resamples(
        self, training: pd.DataFrame, numbers: range, stratify: list[str], seed: int, runtime: Runtime
    ) -> list[dict[str, Any]]:
        design, _ = self._bind(training, asked.Options())
        estimation = Estimation(design, self.summary["method"], self.spec, seed, runtime)
        # An estimate on its bound starts afresh, since another sample may not put it there.
        known = inherited(self.definition, self.summary["parameters"], was_fitted=not self.weights)
        start = self._unfitted(self.spec, known).values

        def fit_whole(sample: Estimation) -> Any:
            return neural.finish(sample, start, self.weights) if self.weights else sample.best(start)

        smooth_optimum = self.values if fitting.is_smooth(self.summary) else None
        return bootstrap.refit_resamples(estimation, numbers, stratify, smooth_optimum, fit_whole)

    def bootstrap_report(self, refits: list[dict[str, Any]]) -> dict[str, Any]:
        names = [name for name, parameter in self.summary["parameters"].items() if not parameter["fixed"]]
        return bootstrap.report(self.values, names, refits)

    def assess(self, data: pd.DataFrame, training: pd.DataFrame, seed: int, runtime: Runtime) -> dict[str, Any]:
        design, population = self._bind_values(data, asked.Options())
        runtime.report(stage="assessing")
        # `focei` is the default wherever the data allow it.
        usual = None if self.summary["method"] == "focei" else self.summary["method"]
        method = choose_method(usual, design.model, design.structure.censored)
        return assessment(self._individuals(design, population, runtime), method, seed)

    def _simulate(
        self,
        design: Design,
        population: Population,
        trial: Trial | None,
        options: asked.SimulateOptions,
        runtime: Runtime,
    ) -> Result:
        if self.weights and options.uncertainty:
            raise InputError("A model with networks has no standard errors to draw from. Remove `uncertainty`.")
        if not options.uncertainty:
            result = scenarios.simulate(design, trial, lambda _: [population], options, runtime)
            if not (
                self.weights and (beyond := simulation_warnings(design, population, self._ranges, options, runtime))
            ):
                return result
            return replace(result, facts=result.facts | {"warnings": beyond + result.facts.get("warnings", [])})
        if not self.covariance or self.covariance["unidentifiable"]:
            raise InputError("`uncertainty` needs a fitted model whose parameters are all identifiable. Fit one first.")
        draw = partial(draw_populations, design, self.values, self.covariance, options)
        return scenarios.simulate(design, trial, draw, options, runtime)

    @property
    def _ranges(self) -> Ranges:
        return {name: network["inputs"] for name, network in self.summary.get("networks", {}).items()}

    @classmethod
    def _unfitted(cls, spec: NlmeSpec, values: Values) -> Self:
        spec = spec.model_copy(update={"code": _code_of(spec), "library": None})
        model = parse_model(_code_of(spec))
        chosen = with_changes(model, start_values(model), spec.start | values)
        method = _method_of(spec, model, is_censored=False)
        settings.require_applicable(spec, model, method)
        return cls(spec, chosen, {"method": method, "parameters": fitting.describe(chosen, {}), "warnings": []})

    @classmethod
    def _starting_point(cls, spec: NlmeSpec, data: pd.DataFrame) -> tuple[Self, Design]:
        start = cls._unfitted(spec, {})
        design, _ = start._bind_values(data, asked.Options())
        screening.require_tested_levels(design.model, screening.text_levels(design.model, data))
        if spec.library:
            guesses = guess_start(library.entry(spec.library), design)
            start = cls._unfitted(spec.model_copy(update={"start": guesses | spec.start}), {})
        return start, design

    def _estimation(self, design: Design, seed: int, runtime: Runtime) -> Estimation:
        model = settings.with_settings(design.model, self.spec, design.subject_count)
        method = _method_of(self.spec, model, design.structure.censored)
        return Estimation(replace(design, model=model) if model.networks else design, method, self.spec, seed, runtime)

    def _split(self, design: Design, holdout: Holdout, seed: int) -> tuple[Design, Design]:
        training, withheld = (
            self._bind_values(part, asked.Options())[0] for part in split_subjects(design, holdout, seed)
        )
        return training, withheld

    def _bind(self, data: Data, options: asked.Options, *, needs_doses: bool = True) -> tuple[Design, Population]:
        if data is None:
            raise DataError("This model was not fitted here, so it has no data of its own. Give `dataset` or `rows`.")
        screening.require_known_levels(self.levels, data)
        design = bind(self.definition, data)
        values = with_changes(self.definition, self.values, options.values)
        population = Population.at(design.structure, values, self.weights)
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


def _method_of(spec: NlmeSpec, model: Definition, is_censored: bool) -> str:
    """A network learns to flatter an approximation about the modes, and then predicts new subjects worse."""
    return choose_method(spec.method or ("variational" if model.networks else None), model, is_censored)


def _code_of(spec: NlmeSpec) -> str:
    return library.entry(spec.library).code if spec.library is not None else spec.code or ""
