"""Subjects that a fit withholds, and its loss on them."""

from typing import Any

import numpy as np
import pandas as pd

from latentia.errors import InputError
from latentia.families.base import Holdout
from latentia.families.nlme.estimation import approximation_for
from latentia.families.nlme.individuals import evaluate
from latentia.inference.importance import Sampler
from latentia.inference.marginal import Evaluation, Marginal
from latentia.inference.parameters import Population, Position, Values
from latentia.inference.splits import related_rows, withhold_share
from latentia.inference.weights import Weights
from latentia.runtime import Runtime
from latentia.solver.design import Design
from latentia.tables.columns import require_column

USUAL_SHARE = 0.2
DRAWS = 512
# Stands for a subject that cannot be solved, so that training goes on but that point is never the best.
HOPELESS_LOSS = 1e12


def split_subjects(design: Design, holdout: Holdout, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The training rows and the others. A subject stays whole, and so do those that share a value of `by`."""
    table = design.events.table
    if holdout.table is not None:
        return table, holdout.table
    by = require_column(table, holdout.by, "`validation.by` names it") if holdout.by else None
    groups = related_rows(table, [], by, [design.events.subject])
    is_withheld = np.zeros(len(table), bool)
    is_withheld[withhold_share(groups, holdout.fraction or USUAL_SHARE, seed)] = True
    return table[~is_withheld], table[is_withheld]


class Judge:
    """Minus the log-likelihood of the mean withheld subject."""

    def __init__(self, design: Design, runtime: Runtime) -> None:
        self.design, self._method, self._runtime = design, approximation_for("importance", design), runtime
        self._marginal = Marginal(design, self._method, runtime)
        self._starts = [shard.zeros for shard in self._marginal.shards]

    def __call__(self, position: Position) -> float:
        """Quickly, about modes that follow the population as it trains."""
        parts = self._marginal.map(lambda shard, start: shard.solve(position.population, start), self._starts)
        self._starts = [part.approximation.latents for part in parts]
        return float(np.mean(np.fmin(Evaluation(self._marginal, parts).losses, HOPELESS_LOSS)))

    def summary(self, values: Values, weights: Weights | None, seed: int) -> dict[str, Any]:
        """By importance sampling, so that fits by different methods can be compared."""
        population = Population.at(self.design.structure, values, weights)
        try:
            modes = evaluate(self.design, population, self._method, self._runtime)
        except InputError as error:
            raise InputError(f"Among the subjects withheld for validation: {error}") from None
        loss = float(Sampler.about(modes, population, DRAWS, (seed,)).likelihood()[0].mean())
        return {"validation_loss": loss, "validation_subjects": self.design.subject_count}
