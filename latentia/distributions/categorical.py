"""Choices among levels. The canonical parameters are the log probabilities of the levels."""

from functools import reduce

import numpy as np

from latentia.arithmetic import Arithmetic, Value
from latentia.distributions.base import Distribution, Parameters

SUM_TOLERANCE = 1e-6


class Categorical(Distribution):
    usage = "Categorical([p1, p2, ...]) or Categorical(logits=[...])"
    arguments: tuple[tuple[str, ...], ...] = (("p", "logits"),)
    unnamed: str | None = "p"
    takes_list = True
    support = "a level, numbered from 1"
    first_level = 1

    def parameters(self, ops: Arithmetic, **given: Value) -> Parameters:
        if "p" in given:
            fault = ops.where(ops.abs(sum(given["p"]) - 1) < SUM_TOLERANCE, 0.0, np.nan)
            return [ops.log(p) + fault for p in given["p"]]
        top = reduce(ops.max, given["logits"])
        log_total = top + ops.log(sum(ops.exp(logit - top) for logit in given["logits"]))
        return [logit - log_total for logit in given["logits"]]

    def log_density(self, ops: Arithmetic, y: Value, parameters: Parameters) -> Value:
        # A negative probability at any level must spoil the result, not only one at the level observed.
        fault = ops.where(sum(self.information(ops, parameters)) > 0, 0.0, np.nan)
        return fault + sum(
            ops.where(y == level, log_p, 0.0) for level, log_p in enumerate(parameters, self.first_level)
        )

    def information(self, ops: Arithmetic, parameters: Parameters) -> Parameters:
        return [ops.exp(log_p) for log_p in parameters]

    def moments(self, ops: Arithmetic, parameters: Parameters) -> tuple[Value, Value]:
        levels = list(enumerate(self.information(ops, parameters), self.first_level))
        mean = sum(level * p for level, p in levels)
        return mean, sum((level - mean) ** 2 * p for level, p in levels)

    def draw(self, rng: np.random.Generator, parameters: Parameters) -> Value:
        cumulative = np.cumsum(np.exp(parameters), axis=0)
        return self.first_level + (rng.random(cumulative.shape[1:]) >= cumulative[:-1]).sum(axis=0)

    def allows(self, y: Value, list_length: int) -> Value:
        return np.isin(y, np.arange(1, list_length + 1))


class Bernoulli(Categorical):
    usage = "Bernoulli(logit=...) or Bernoulli(p=...)"
    arguments = (("logit", "p"),)
    unnamed = None
    takes_list = False
    support = "0 or 1"
    first_level = 0

    def parameters(self, ops: Arithmetic, **given: Value) -> Parameters:
        if "p" in given:
            return ops.log1p(-given["p"]), ops.log(given["p"])
        return -ops.softplus(given["logit"]), -ops.softplus(-given["logit"])

    def allows(self, y: Value, list_length: int) -> Value:
        return np.isin(y, (0, 1))
