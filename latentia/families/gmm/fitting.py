"""EM with restarts. Starts compete on a sample of a large table, and the best then meets every row."""

from dataclasses import replace
from math import inf, log

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from latentia.families.gaussian.density import Fit
from latentia.families.gaussian.layout import Rows
from latentia.families.gmm.expectation import Expectation, Sums
from latentia.families.gmm.guards import (
    LEAST_SHARE_OF_SPREAD,
    enough_rows,
    least_deviations,
    no_narrower_than,
    novelty_of,
)
from latentia.families.gmm.mixture import Mixture
from latentia.families.gmm.normals import Normals
from latentia.families.gmm.starts import k_means, points_of, regroupings
from latentia.families.specs import GmmSpec
from latentia.runtime import Runtime
from latentia.threads import in_threads

LEAST_SAMPLE_ROWS = 5_000
SAMPLE_ROWS_A_MEAN = 25
LONE_START_TRIES = 4
# Past this, starts run in two heats: all of them briefly, then the better half until they slow down.
MOST_PATIENT_ROWS = 2_000
FIRST_HEAT_STEPS = 5
HEAT_TOLERANCE = 1e-4
# Smaller gains on a sample say nothing about the whole table.
SAMPLE_TOLERANCE = 1e-3
# Spread over a category's levels in each component, so that no level that training had is impossible.
PSEUDO_ROWS = 0.01


class MixtureFitter:
    def __init__(
        self, spec: GmmSpec, rows: Rows, level_counts: list[int], rng: np.random.Generator, runtime: Runtime
    ) -> None:
        # On few rows the time is the interpreter's, and threads would only queue for it.
        runtime = runtime if len(rows) > MOST_PATIENT_ROWS else replace(runtime, threads=1)
        self.spec, self.rows, self.rng, self.runtime = spec, rows, rng, runtime
        self.is_full, self.width = spec.covariance == "full", rows.numbers.shape[1]
        self.least_deviations, self.novelty = least_deviations(rows, runtime), novelty_of(rows, self.is_full)
        self.enough_rows = enough_rows(self.width, self.is_full)
        counts = [codes[codes >= 0].bincount(minlength=n) for codes, n in zip(rows.codes.T, level_counts, strict=True)]
        self.level_shares = [own.double() / own.sum() for own in counts]

    def fit(self, components: int) -> Fit:
        return self.finish(self._best_start(components))

    def fit_roughly(self, components: int) -> Fit:
        """Close enough to the optimum to compare sizes: steps gain far less than a component costs in BIC."""
        start = self._best_start(components)
        cost = (start.parameter_count + 1) / components * log(len(self.rows)) / 2
        return self.finish(start, max(self.spec.tolerance, min(HEAT_TOLERANCE, cost / len(self.rows) / 200)))

    def finish(self, start: Mixture, tolerance: float | None = None) -> Fit:
        expectation = Expectation(self.rows, self.novelty, len(start.weights), self.is_full, self.runtime)
        tolerance = self.spec.tolerance if tolerance is None else tolerance
        fit = self._climb(start, expectation, tolerance, self.spec.max_iterations, reports=True)
        return replace(fit, density=fit.density.largest_first())

    def least_for(self, components: int) -> Tensor:
        """A lone component cannot shrink onto ties, so it only has to stay invertible."""
        return self.least_deviations if components > 1 else self.least_deviations.clamp(max=LEAST_SHARE_OF_SPREAD)

    def _best_start(self, components: int) -> Mixture:
        rows, novelty, tolerance = self.rows, self.novelty, HEAT_TOLERANCE
        size = max(LEAST_SAMPLE_ROWS, SAMPLE_ROWS_A_MEAN * components * max(self.width, 4))
        if len(rows) > size:
            chosen = torch.from_numpy(self.rng.choice(len(rows), size, replace=False))
            rows, novelty, tolerance = rows[chosen], novelty[chosen], SAMPLE_TOLERANCE
        restarts = self.spec.restarts if components > 1 else 1
        views = [points_of(rows, whiten) for whiten in (False, True)[:restarts]]
        if restarts == 1:
            tries = k_means(views * LONE_START_TRIES, components, self.rng, self.runtime)
            return self._from_groups(rows, min(tries, key=lambda own: own[1])[0], components)
        tries = k_means([views[restart % 3 == 1] for restart in range(restarts)], components, self.rng, self.runtime)
        groupings = [groups for groups, _ in tries]
        # Where clusters are clear, most starts are one grouping in another order.
        distinct = {pd.factorize(groups.numpy())[0].tobytes(): groups for groups in groupings}
        starts = [self._from_groups(rows, groups, components) for groups in distinct.values()]
        # The threads take a start each.
        expectation = Expectation(rows, novelty, components, self.is_full, replace(self.runtime, threads=1))
        best = self._race(starts, expectation, tolerance)
        for _ in range(components - 2):
            groupings = regroupings(views[0], best.density.log_joint(rows), self.rng, self.runtime)
            starts = [self._from_groups(rows, groups, components) for groups in groupings]
            rival = self._race(starts, expectation, tolerance) if starts else best
            if rival.log_likelihood < best.log_likelihood + 10 * tolerance * len(rows):
                break
            best = rival
        return best.density

    def _race(self, starts: list[Mixture], expectation: Expectation, tolerance: float) -> Fit:
        def ranked(steps: int) -> list[Fit]:
            self.runtime.report(stage="starts", components=len(starts[0].weights))
            fits = in_threads(lambda start: self._climb(start, expectation, tolerance, steps), starts, self.runtime)
            return sorted(fits, key=lambda fit: -fit.log_likelihood)

        if expectation.rows > MOST_PATIENT_ROWS:
            starts = [fit.density for fit in ranked(FIRST_HEAT_STEPS)[: (len(starts) + 1) // 2]]
        return ranked(self.spec.max_iterations)[0]

    def _climb(
        self, mixture: Mixture, expectation: Expectation, tolerance: float, steps: int, reports: bool = False
    ) -> Fit:
        before = -inf
        for step in range(steps + 1):
            sums = expectation(mixture)
            converged = abs(sums.log_likelihood - before) < tolerance * expectation.rows
            if converged or step == steps:
                break
            if reports:
                self.runtime.report(stage="EM", components=len(mixture.weights), iteration=step + 1)
            mixture, before = self._maximise(sums), sums.log_likelihood
        return Fit(mixture, sums.log_likelihood, step, converged)

    def _maximise(self, sums: Sums) -> Mixture:
        means = sums.first / sums.rows[:, None]
        each = (-1, 1, 1) if self.is_full else (-1, 1)
        centred = means[:, :, None] * means[:, None, :] if self.is_full else means.square()
        covariances = sums.second / sums.rows.view(each) - centred
        weights = sums.rows / sums.rows.sum()
        lacking = (1 - sums.distinct_rows / self.enough_rows).clamp(min=0)
        covariances = covariances.lerp((covariances * weights.view(each)).sum(0), lacking.view(each))
        counts = [
            own[:, :-1] + PSEUDO_ROWS * shares for own, shares in zip(sums.levels, self.level_shares, strict=True)
        ]
        normals = Normals(means, no_narrower_than(covariances, self.least_for(len(weights))))
        return Mixture(weights, normals, [own / own.sum(1, keepdim=True) for own in counts])

    def _from_groups(self, rows: Rows, groups: Tensor, components: int) -> Mixture:
        """Each group's own moments, with empty cells at the mean, and a trace of the whole table."""
        members = [rows[groups == group] for group in range(components)]
        numbers = [own.numbers.nan_to_num() for own in members]
        sizes = torch.tensor([len(own) + 1.0 for own in members], dtype=torch.float64)
        means = torch.stack([own.sum(0) / max(len(own), 1) for own in numbers])
        trace = 1e-3 * torch.eye(self.width, dtype=torch.float64)
        second = torch.stack(
            [
                own.T @ own + mean.outer(mean) + trace if self.is_full else own.square().sum(0) + mean**2 + trace.diag()
                for own, mean in zip(numbers, means, strict=True)
            ]
        )
        # EM is slow to raise a level's share from near zero, so half of each starts at the table's.
        levels = [
            torch.stack([(own.codes[:, at] % (len(shares) + 1)).bincount(minlength=len(shares) + 1) for own in members])
            + sizes[:, None] * torch.nn.functional.pad(shares, (0, 1))
            for at, shares in enumerate(self.level_shares)
        ]
        return self._maximise(Sums(0.0, sizes, sizes, means * sizes[:, None], second, levels))
