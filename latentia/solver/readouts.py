"""What can be read from a solution at its samples."""

from collections import defaultdict
from dataclasses import dataclass

import casadi as ca
import numpy as np

from latentia.arithmetic import Value
from latentia.distributions.base import Censorable, Distribution
from latentia.solver.equations import choose
from latentia.solver.kernels import Kernel, push, stack
from latentia.solver.symbols import SYMBOLS, masked
from latentia.solver.system import System, row_kernel


class _Sample:
    """The symbols of a row of `Design.samples`."""

    def __init__(self, system: System) -> None:
        self.system = system
        self.response, self.is_fitted, self.value, self.censored = own = [ca.SX.sym("sample") for _ in range(4)]
        self.data = stack([system.equations.row, *own])
        self.parameters = system.response_parameters

    def kernel(self, **results: ca.SX) -> Kernel:
        return row_kernel(self.system.equations.inputs, self.data, self.system.states.packed, **results)

    def by_response(self, options: list[Value]) -> ca.SX:
        return choose(self.response, dict(enumerate(options))) + masked(self.response < 0, np.nan)

    def tangents(self, expression: ca.SX) -> ca.SX:
        return push(expression, self.system.states, self.system.latents).tangent

    def log_likelihood(self, distribution: Distribution, parameters: list[Value]) -> ca.SX:
        formula = distribution.rounded_log_density if self.system.width > 1 else distribution.log_density
        density = formula(SYMBOLS, self.value, parameters)
        if not (self.system.equations.structure.censored and isinstance(distribution, Censorable)):
            return density
        tail = distribution.log_tail(SYMBOLS, self.value, self.censored, parameters)
        return ca.if_else(self.censored == 0, density, tail)


def likelihood(system: System) -> Kernel:
    """Sums minus the log-likelihood, its gradient along the latents, and the lower triangle of their information."""
    sample, responses, count = _Sample(system), system.equations.model.responses, system.width - 1
    # Lines that share a distribution share its formula, which keeps the graph small.
    groups = defaultdict(list)
    for index, response in enumerate(responses):
        groups[response.draw.distribution, response.draw.list_length].append(index)

    total = ca.SX(0)
    for (distribution, _), members in groups.items():
        options = {index: stack(sample.parameters[index]) for index in members}
        chosen = choose(sample.response, options) if len(members) > 1 else options[members[0]]
        symbols = ca.SX.sym("parameter", chosen.numel())
        loss = -sample.log_likelihood(distribution, ca.vertsplit(symbols))
        terms = [loss]
        if count:
            # Forward mode drops a branch that is not taken, NaN and all.
            slopes = ca.jtimes(loss, symbols, ca.SX(ca.DM.eye(symbols.numel()))).T
            weights = stack(distribution.information(SYMBOLS, ca.vertsplit(symbols)))
            if system.equations.structure.censored:
                # A sample that is sure to be beyond its limit says nothing.
                weights = weights * ca.if_else(sample.censored == 0, 1, 1 - ca.exp(-loss))
            tangents = sample.tangents(chosen)
            if not isinstance(distribution, Censorable):
                # A level that cannot happen has a log probability of minus infinity.
                tangents = masked(ca.repmat(weights != 0, 1, count) + ca.repmat(slopes != 0, 1, count), tangents)
            information = ca.densify(tangents.T @ (ca.diag(weights) @ tangents))
            terms += [
                tangents.T @ slopes,
                ca.vec(information.T)[np.ravel_multi_index(np.tril_indices(count), (count, count)).tolist()],
            ]
        applies = sample.is_fitted * (sum(sample.response == index for index in members) if len(groups) > 1 else 1)
        # Another line's value may be impossible here, and its NaN would reach the second derivatives.
        given = stack([chosen, ca.if_else(applies, sample.value, 1)])
        total = total + masked(applies, ca.substitute(ca.densify(stack(terms)), stack([symbols, sample.value]), given))
    return sample.kernel(sums=total)


def sample_losses(system: System) -> Kernel:
    """Minus the log-likelihood of each sample."""
    kernel = likelihood(system)
    inputs, data, states = kernel.inputs
    return row_kernel(inputs, data, states, out=kernel.outputs[1][0])


def moments(system: System) -> Kernel:
    """The prediction; the variance, the value and the mean on the scale of the residuals; and the mean's tangents."""
    sample, rows = _Sample(system), []
    for response, parameters in zip(system.equations.model.responses, sample.parameters, strict=True):
        kind = response.draw.distribution
        mean, variance = kind.moments(SYMBOLS, parameters)
        rows.append(
            stack([kind.prediction(SYMBOLS, parameters), variance, kind.residual_scale(SYMBOLS, sample.value), mean])
        )
    chosen = sample.by_response(rows)
    return sample.kernel(out=stack([chosen, ca.vec(sample.tangents(chosen[3]))]))


@dataclass(frozen=True)
class Variables:
    """The named variables, and then the canonical parameters of the sample's distribution, padded with zeros."""

    names: tuple[str, ...] = ()

    def __call__(self, system: System) -> Kernel:
        sample = _Sample(system)
        most = max(map(len, sample.parameters))
        padded = [stack([*parameters, ca.SX.zeros(most - len(parameters))]) for parameters in sample.parameters]
        return sample.kernel(
            out=stack([*(system.equations.values[name] for name in self.names), sample.by_response(padded)])
        )


def network_inputs(system: System) -> Kernel:
    """Those of each call, in the order of `Definition.network_calls`."""
    equations = system.equations
    inputs = [equations.evaluate(argument) for call in equations.model.network_calls for argument in call.arguments]
    return _Sample(system).kernel(out=stack(inputs))


def cluster_prior(system: System) -> Kernel:
    """Minus the log probability of the run's cluster, read at the subject's first row."""
    equations, cluster = system.equations, system.equations.model.cluster
    assert cluster
    loss = -cluster.draw.distribution.log_density(SYMBOLS, equations.cluster, equations.parameters_of(cluster.draw))
    return row_kernel(equations.inputs, equations.row, sums=loss)
