"""Finds the optimum, trying again wherever the first one has the marks of a false one."""

from contextlib import suppress
from itertools import count

import numpy as np

from latentia.arrays import Floats
from latentia.errors import FitError, InputError
from latentia.families.nlme.flip_flop import Kinetics
from latentia.families.nlme.individuals import evaluate, objective_constants
from latentia.families.nlme.pooled import pooled_start
from latentia.families.nlme.screening import require_typical_fit
from latentia.families.specs import NlmeSpec
from latentia.inference.importance import SampledEvaluation, Sampler
from latentia.inference.marginal import Evaluation
from latentia.inference.objective import Iterate, prior_of
from latentia.inference.optimiser import Optimum, minimise
from latentia.inference.parameters import Population, Space, Values, covariance_cells
from latentia.inference.uncertainty import estimate_uncertainty
from latentia.language.model import Definition
from latentia.runtime import Runtime
from latentia.solver.design import Design, bind

REFINING = ("importance", "variational")  # these start from the default method
MANY_SUBJECTS = 2000
HOPELESS_LOSS = 1e3  # for each sample
WORTH_SWITCHING = 0.005
MOST_ANCHORS = 20
LEAST_EFFICIENCY = 0.7  # of the effective draws, against those where they were made


def choose_method(asked: str | None, model: Definition, is_censored: bool) -> str:
    """By default, the approximation that suits the responses."""
    is_plain = not is_censored and all(response.draw.distribution.is_gaussian for response in model.responses)
    if asked == "focei" and not is_plain:
        raise InputError("`focei` needs every response to be normal or log-normal, and uncensored. Use `laplace`.")
    if asked not in (None, "focei", "laplace", *REFINING):
        raise InputError(f"An nlme model has no method `{asked}`. Use focei, laplace, importance or variational.")
    return asked or ("focei" if is_plain else "laplace")


def approximation_for(method: str, design: Design) -> str:
    """The method whose modes this one starts from."""
    return choose_method(None, design.model, design.structure.censored) if method in REFINING else method


class Estimation:
    def __init__(self, design: Design, method: str, spec: NlmeSpec, seed: int, runtime: Runtime) -> None:
        self.design, self.method, self.spec, self.seed, self.runtime = design, method, spec, seed, runtime
        self.draws = spec.draws
        self._prior, self._steps = prior_of(design.model), count()
        self._constant = objective_constants(design).sum()

    def require_feasible(self, start: Values) -> None:
        """Refuse data that have no likelihood at the start values, nor at those that a rescue finds."""
        try:
            require_typical_fit(self.design, Population.at(self.design.structure, start), self.runtime)
        except InputError as refusal:
            rescued = Population.at(self.design.structure, pooled_start(self.design, start, self.runtime))
            try:
                require_typical_fit(self.design, rescued, self.runtime)
            except InputError:
                raise refusal from None

    def best(self, start: Values, *, is_guess: bool = False) -> Optimum:
        """`is_guess` says that the start values come only from the data's scale."""
        with np.errstate(all="ignore"):
            if self.method == "variational":
                from latentia.families.nlme.variational import maximise_bound

                return maximise_bound(self._near(start, is_guess), self.spec, self.seed, self.runtime, self._report)
            best = self._approximate(start, is_guess)
            return self._sample(best) if self.method == "importance" and len(best.iterate.coordinates) else best

    def iterate_at(self, space: Space, coordinates: np.ndarray, *, searches: bool = True) -> Iterate:
        position = space.at(coordinates)
        return Iterate(space, self._prior, position, self.modes_at(position.population, searches=searches))

    def modes_at(self, population: Population, *, searches: bool = True) -> Evaluation:
        method = approximation_for(self.method, self.design)
        return evaluate(self.design, population, method, self.runtime, searches=searches)

    def on_sample(self, most: int, spec: NlmeSpec) -> "Estimation":
        """Of that many subjects at most, taken at random."""
        design, events = self.design, self.design.events
        if design.subject_count > most:
            chosen = np.random.default_rng(self.seed).choice(design.subject_count, most, replace=False)
            design = bind(design.model, events.table[np.isin(events.subject, chosen)])
        return self.on(design, spec)

    def on(self, design: Design, spec: NlmeSpec | None = None) -> "Estimation":
        return Estimation(design, self.method, spec or self.spec, self.seed, self.runtime)

    def _report(self, iterate: Iterate) -> None:
        self.runtime.report(
            stage="fitting", iteration=next(self._steps), objective=float(2 * iterate.loss - self._constant)
        )

    def _approximate(self, start: Values, is_guess: bool) -> Optimum:
        best = self._from(start, is_guess)
        if not len(best.iterate.coordinates):
            return best
        for second_start in (self._afresh, self._unflipped, self._released):
            with suppress(InputError, FitError):
                if (values := second_start(start, best)) is None:
                    continue
                other = self._from(values)
                gain = best.iterate.loss - other.iterate.loss
                if gain > WORTH_SWITCHING or (other.converged and not best.converged and gain > -WORTH_SWITCHING):
                    best = other
        return best

    def _near(self, start: Values, is_guess: bool) -> Iterate:
        """At the default method's optimum, which among many subjects is that of a sample, if the sample settles it."""
        design = self.design
        if design.subject_count > MANY_SUBJECTS:
            with suppress(InputError, FitError):
                estimation = self.on_sample(MANY_SUBJECTS, self.spec)
                found = estimation._approximate(start, is_guess)
                if found.converged and estimation._released(start, found) is None:
                    space = Space(design.structure, design.model, found.iterate.position.values)
                    return self.iterate_at(space, space.start)
        return self._approximate(start, is_guess).iterate

    def _from(self, start: Values, is_guess: bool = False) -> Optimum:
        def first_at(values: Values) -> Iterate:
            space = Space(self.design.structure, self.design.model, values)
            # The optimiser searches for other modes at its end, if it has anything to move.
            return self.iterate_at(space, space.start, searches=not len(space.start))

        first = None
        if not is_guess:
            with suppress(InputError):
                first = first_at(start)
        if not (
            first
            and first.loss < HOPELESS_LOSS * len(self.design.observations.row)
            and np.isfinite(first.gradient).all()
        ):
            first = first_at(pooled_start(self.design, start, self.runtime))
        if not (np.isfinite(first.loss) and np.isfinite(first.gradient).all()):
            raise FitError("The objective has no finite gradient at the start values. Try others, nearer to the data.")
        self._report(first)
        return minimise(first, self._report)

    def _afresh(self, start: Values, best: Optimum) -> Values | None:
        return None if best.converged else pooled_start(self.design, start, self.runtime)

    def _unflipped(self, start: Values, best: Optimum) -> Values | None:
        kinetics = Kinetics(self.design, best.iterate.position.values | self._spreads(start))
        return kinetics.swapped() if kinetics.rates else None

    def _released(self, start: Values, best: Optimum) -> Values | None:
        """A spread that collapses while the rest is still far off has no gradient left to bring it back."""
        found = estimate_uncertainty(best.iterate, is_rough=best.is_rough)
        if not len(stuck := np.array(best.iterate.space.names)[found.on_bound | found.unidentifiable]):
            return None
        return best.iterate.position.values | self._spreads(start) | {name: start[name] for name in stuck}

    def _spreads(self, values: Values) -> Values:
        return {name: values[name] for block in self.design.model.blocks for name, _, _ in covariance_cells(block)}

    def _sample(self, optimum: Optimum) -> Optimum:
        """The draws are made afresh whenever the parameters have moved too far for them."""
        anchor, hessian = optimum.iterate, optimum.iterate.hessian
        for number in range(MOST_ANCHORS):
            anchor.scores  # noqa: B018  (they tell how the draws are to move)
            sampler = Sampler.about(anchor.evaluation, anchor.position.population, self.draws, (self.seed, number))
            first = SampledEvaluation(sampler, anchor.position, 0 * anchor.coordinates)

            def watch(iterate: Iterate, made: Floats = first.effective_draws) -> None:
                self._report(iterate)
                if np.mean(iterate.evaluation.effective_draws / made) < LEAST_EFFICIENCY:
                    raise _StaleDrawsError(iterate)

            try:
                return minimise(Iterate(anchor.space, self._prior, anchor.position, first), watch, hessian)
            except _StaleDrawsError as stale:
                (reached,) = stale.args
            anchor = self.iterate_at(anchor.space, reached.coordinates)
        return Optimum(reached, converged=False)


class _StaleDrawsError(Exception):
    pass
