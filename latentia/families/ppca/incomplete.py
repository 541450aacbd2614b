"""Maximum likelihood for a table with empty cells, by EM over the filled ones."""

from dataclasses import replace
from functools import cached_property
from math import inf, log

import torch
from torch import Tensor

from latentia.families.gaussian.density import Fit
from latentia.families.gaussian.layout import Rows
from latentia.families.gmm.expectation import Expectation
from latentia.families.gmm.mixture import Mixture
from latentia.families.gmm.normals import Normals
from latentia.families.ppca.complete import LEAST_DIAGONAL_NOISE, CompleteFitter, Scatter, least_level
from latentia.families.ppca.factors import Factors
from latentia.families.specs import PpcaSpec
from latentia.runtime import Runtime

CELLS_AT_ONCE = 500_000
LONGEST_LEAP = 64.0
NOISE_STEPS = 10


class IncompleteFitter:
    """`shape` is as for `CompleteFitter`."""

    def __init__(self, numbers: Tensor, shape: Tensor | None, spec: PpcaSpec, runtime: Runtime) -> None:
        self.numbers, self.shape, self.spec, self.runtime = numbers.contiguous(), shape, spec, runtime
        zeroed = numbers.nan_to_num()
        self.starter = CompleteFitter(Scatter.of_rows(zeroed, runtime), shape, spec.max_iterations, runtime)
        self.counts, self.squares = (~numbers.isnan()).sum(0), zeroed.square().sum(0)
        self.mean_square_gaps = float(numbers.isnan().sum(1).double().square().mean())

    def fit(self, size: int) -> Fit:
        starts = [self.starter.isotropic(size).density]
        if self.shape is None:
            # With a noise for each column, the likelihood has several peaks.
            starts += [self.starter.fit(size).density]
        return max(map(self._climb, starts), key=lambda fit: fit.log_likelihood)

    def _climb(self, factors: Factors) -> Fit:
        """Two steps of EM, then a leap along them (SQUAREM), which is kept if it is no worse."""
        before, steps, longest = -inf, 0, 2.0
        reached, once = self._step(factors)
        while True:
            converged = abs(reached - before) < self.spec.tolerance * len(self.numbers)
            if converged or steps >= self.spec.max_iterations:
                return Fit(factors, reached, steps, converged)
            self.runtime.report(stage="EM", latent_dim=factors.size, iteration=steps + 1)
            before, (plain, twice) = reached, self._step(once)
            leap, length = self._leap(factors, once, twice, longest)
            leapt, after = self._step(leap)
            if leapt >= plain:
                factors, longest = after, min(LONGEST_LEAP, max(longest, 2 * length))
            else:
                factors, longest = twice, max(2.0, length / 2)
            reached, once = self._step(factors)
            steps += 3

    def _step(self, factors: Factors) -> tuple[float, Factors]:
        """The log-likelihood of these factors, and better ones.

        Each row needs a system solved, either for its gaps or for its latents. The cheaper is taken.
        """
        width, size = factors.loadings.shape
        is_narrow = self.mean_square_gaps + width**2 / 100 < 2 * size**2 + 25
        return self._step_by_gaps(factors) if is_narrow else self._step_by_latents(factors)

    @cached_property
    def _expectation(self) -> Expectation:
        rows = Rows(self.numbers, torch.empty(len(self.numbers), 0, dtype=torch.int64))
        return Expectation(rows, self.numbers.new_ones(len(rows)), 1, True, self.runtime)

    def _step_by_gaps(self, factors: Factors) -> tuple[float, Factors]:
        """The expected covariance, as a mixture of one normal gives it, is fitted as that of a complete table."""
        rows, covariance = len(self.numbers), factors.loadings @ factors.loadings.T + factors.noise.diag()
        sums = self._expectation(Mixture(covariance.new_ones(1), Normals(factors.mean[None], covariance[None]), []))
        mean = sums.first[0] / rows
        scatter = Scatter.of_covariance(sums.second[0] / rows - mean.outer(mean), rows)
        fitter = CompleteFitter(scatter, self.shape, NOISE_STEPS, self.runtime)
        fit = fitter.diagonal(factors.size, factors.noise) if self.shape is None else fitter.isotropic(factors.size)
        # A leap needs the new loadings turned to face the old.
        left, _, right = torch.linalg.svd(fit.density.loadings.T @ factors.loadings)
        return sums.log_likelihood, replace(fit.density, mean=mean, loadings=fit.density.loadings @ left @ right)

    def _step_by_latents(self, factors: Factors) -> tuple[float, Factors]:
        """Each column is regressed on (z, 1) where it is filled."""
        width, size = factors.loadings.shape
        log_likelihood = 0.0
        second, cross = self.numbers.new_zeros(width, (size + 1) ** 2), self.numbers.new_zeros(width, size + 1)
        overall = self.numbers.new_zeros(size + 1, size + 1)
        for numbers in self.numbers.split(max(16, CELLS_AT_ONCE // (width + size**2))):
            self.runtime.raise_if_cancelled()
            posterior = factors.posterior(numbers)
            log_likelihood += float(posterior.log_density.sum())
            latents = torch.nn.functional.pad(posterior.means, (0, 1), value=1.0)
            moments = latents[:, :, None] * latents[:, None, :]
            moments[:, :size, :size] += posterior.covariances
            second.addmm_((~numbers.isnan()).double().T, moments.flatten(1))
            cross.addmm_(numbers.nan_to_num().T, latents)
            overall += moments.sum(0)
        weights = torch.linalg.solve(second.view(width, size + 1, size + 1), cross)
        residuals = self.squares - (weights * cross).sum(1)
        if self.shape is None:
            noise = residuals / self.counts
        else:
            noise = self.shape * (residuals / self.shape).sum() / self.counts.sum()
        # Plain EM corrects the mean and scale of z very slowly when the noise is small, so they are fitted here too,
        # and folded into the loadings.
        centre = overall[size, :size] / len(self.numbers)
        spread = torch.linalg.cholesky(overall[:size, :size] / len(self.numbers) - centre.outer(centre))
        loadings = weights[:, :size]
        return log_likelihood, self._factors(weights[:, size] + loadings @ centre, loadings @ spread, noise)

    def _leap(self, start: Factors, once: Factors, twice: Factors, longest: float) -> tuple[Factors, float]:
        first, second, third = (
            torch.column_stack([factors.mean, factors.loadings, factors.noise.log()])
            for factors in (start, once, twice)
        )
        move, bend = second - first, third - 2 * second + first
        length = float((move.norm() / bend.norm()).nan_to_num(1.0).clamp(1, longest))
        point = first + 2 * length * move + length**2 * bend
        log_noise = third[:, -1] + (point[:, -1] - third[:, -1]).clamp(-log(100), log(100))
        return self._factors(point[:, 0], point[:, 1:-1], log_noise.exp()), length

    def _factors(self, mean: Tensor, loadings: Tensor, noise: Tensor) -> Factors:
        least = LEAST_DIAGONAL_NOISE if self.shape is None else self.shape * least_level(self.shape)
        return Factors(mean, loadings, noise.clamp(min=least), self.shape is not None)
