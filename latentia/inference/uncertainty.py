"""The covariance of the estimates, and which of them the data cannot pin down."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from latentia.arrays import Floats
from latentia.inference.objective import Iterate

# On a log or logit scale, a standard error this large means that the estimate has run off to its bound.
BOUND_ERROR = 10.0
SINGULAR_HESSIAN, SINGULAR_SCORES = 1e-5, 1e-9
LOADING = 0.1
COLLAPSED = 0.01


@dataclass(frozen=True)
class Uncertainty:
    """In the order of `Space.names`. Estimates on a bound or unidentifiable are held fixed, and have no error."""

    covariance: Floats
    method: str
    on_bound: Any
    unidentifiable: Any
    unsupported: Any  # where the sandwich would collapse

    @property
    def errors(self) -> Floats:
        errors = np.sqrt(np.diag(self.covariance))
        return np.where(self.on_bound | self.unidentifiable | (errors == 0), np.nan, errors)

    @property
    def condition_number(self) -> float | None:
        errors = self.errors
        if not (known := np.isfinite(errors)).any():
            return None
        values = np.linalg.eigvalsh((self.covariance / np.outer(errors, errors))[np.ix_(known, known)])
        return float(values[-1] / values[0]) if values[0] > 0 else None


def estimate_uncertainty(optimum: Iterate, *, is_rough: bool) -> Uncertainty:
    """At a kink the Hessian says nothing, and the subjects' scores stand in for it."""
    scores = optimum.scores
    has_enough = np.count_nonzero(scores.any(axis=1)) > scores.shape[1] + 1
    by_scores = optimum.space.model.has_kink or (is_rough and has_enough)
    hessian = optimum.outer_product if by_scores else optimum.hessian
    curvature = np.abs(np.diag(hessian))
    is_ignored = ~scores.any(axis=0) & (curvature == 0)
    on_bound = optimum.space.is_bounded & (curvature < BOUND_ERROR**-2) & ~is_ignored
    free = np.flatnonzero(~on_bound & (curvature > 0))
    scale = np.sqrt(curvature[free])
    values, vectors = np.linalg.eigh(hessian[np.ix_(free, free)] / np.outer(scale, scale))

    # What the Hessian owes to the prior is all that is known of a parameter that the data ignore.
    prior_part = optimum.prior_hessian[np.ix_(free, free)] / np.outer(scale, scale)
    spread = (scores[:, free] / scale).T @ (scores[:, free] / scale) + _nearest_definite(prior_part)
    null = vectors[:, values < SINGULAR_HESSIAN]
    if has_enough and not null.size:
        # Along a curved ridge the Hessian is only nearly singular, but the scores are exactly so.
        spread_values, spread_vectors = np.linalg.eigh(spread)
        null = spread_vectors[:, spread_values < SINGULAR_SCORES * spread_values.max(initial=0)]
        null = null if null.size and values[0] < 1e3 * SINGULAR_HESSIAN else null[:, :0]
    unidentifiable = ~on_bound & (curvature == 0)
    unidentifiable[free] = np.linalg.norm(null, axis=1) > LOADING

    kept = slice(null.shape[1], None)
    whitened = vectors[:, kept] / np.sqrt(values[kept])
    ratios, axes = np.linalg.eigh(whitened.T @ spread @ whitened)
    loadings = (optimum.position.d_values[free] / scale[:, None]).T @ whitened @ axes
    # The scores vanish along a direction that one subject decides, or that separates the outcomes, and the sandwich
    # would call that certainty. Chance alone leaves the ratio above the edge of the Marchenko-Pastur law.
    edge = (1 - np.sqrt(len(ratios) / len(scores))) ** 2
    used = np.where((ratios > COLLAPSED * edge) & has_enough, ratios, 1.0)
    unsupported = has_enough & (loadings**2 @ used > 4 * loadings**2 @ np.abs(ratios)) & ~unidentifiable
    method = "scores" if by_scores else "sandwich" if has_enough else "hessian"
    return Uncertainty((loadings * used) @ loadings.T, method, on_bound, unidentifiable, unsupported)


def _nearest_definite(matrix: Floats) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, 0)) @ vectors.T
