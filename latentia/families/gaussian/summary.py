"""What a fit reports, in the data's own units."""

from typing import Any

import numpy as np

from latentia.errors import FitError
from latentia.families.gaussian.density import Fit
from latentia.families.gaussian.layout import Layout, Rows

TRIAL_ROWS = 2_000
NOTABLE_SHARE = 0.05


def summarise(
    layout: Layout, rows: Rows, fit: Fit, bic_by_size: dict[int, float], warnings: list[str], rng: np.random.Generator
) -> dict[str, Any]:
    jacobian = float(layout.log_jacobian(rows).sum() if layout.has_gaps else -len(rows) * np.log(layout.scale).sum())
    log_likelihood, count = fit.log_likelihood + jacobian, fit.density.parameter_count
    if not np.isfinite(log_likelihood):
        raise FitError("The likelihood is not finite. Look for extreme values, or columns that repeat one another.")
    if not fit.converged:
        warnings = [*warnings, f"The fit still gained after {fit.iterations:,} steps. Raise `max_iterations`."]
    return {
        "converged": fit.converged,
        "iterations": fit.iterations,
        "rows": len(rows),
        "log_likelihood": log_likelihood,
        "parameter_count": count,
        "aic": 2 * count - 2 * log_likelihood,
        "bic": fit.bic(len(rows)) - 2 * jacobian,
        "sizes_tried": [{"size": size, "bic": bic - 2 * jacobian} for size, bic in bic_by_size.items()],
        "kinds": {column.name: column.kind for column in layout.columns},
        **fit.density.describe(layout),
        "warnings": warnings + _poor_shapes(layout, fit, len(rows), rng),
    }


def listed(names: list[str]) -> str:
    return ", ".join(names[:10]) + (f" and {len(names) - 10:,} more" if len(names) > 10 else "")


def _poor_shapes(layout: Layout, fit: Fit, rows: int, rng: np.random.Generator) -> list[str]:
    """Names the columns whose draws fall outside the training range far more often than new real values would."""
    drawn = layout.in_units(fit.density.draw(TRIAL_ROWS, {}, rng).numbers)
    names = [
        column.name
        for column, values in zip(layout.numeric, drawn.T, strict=True)
        if np.mean((values < column.low - column.step / 2) | (values > column.high + column.step / 2))
        > NOTABLE_SHARE + 8 / (rows * (1 - column.missing_share))
    ]
    if not names:
        return []
    return [
        f"The normal shape suits {listed(names)} poorly: over {NOTABLE_SHARE:.0%} of the draws fall outside the "
        "training range, and `simulate` moves them to its ends. The vae family keeps skewed and bounded shapes."
    ]
