"""Start values for one model from the estimates of another."""

import math
from typing import Any

from latentia.inference.parameters import Values, covariance_cells, start_values
from latentia.language.model import Definition


def inherited(model: Definition, parameters: dict[str, dict[str, Any]], was_fitted: bool) -> Values:
    """Values of the same names, except where the new model fixes or forbids them."""
    # An estimate with no standard error lies on a bound or a ridge, and would hold the new fit there.
    known = {
        name: found["estimate"] for name, found in parameters.items() if found["se"] or found["fixed"] or not was_fitted
    }
    start = {
        p.name: known[p.name]
        for p in model.parameters
        if not p.fixed and p.lower < known.get(p.name, math.nan) < p.upper
    }
    written = start_values(model)
    for block in (block for block in model.blocks if not block.fixed):
        cells = list(covariance_cells(block))
        variances = {i: known.get(name) or written[name] for name, i, j in cells if i == j}
        if all(name in known for name, _, _ in cells) and all(known[name] for name, i, j in cells if i == j):
            start |= {name: known[name] for name, _, _ in cells}
        elif any(name in known for name, _, _ in cells):
            # The text's correlations keep the block positive definite.
            scale = [math.sqrt(variances[i] / row[i]) for i, row in enumerate(block.lower_triangle)]
            start |= {name: written[name] * scale[i] * scale[j] for name, i, j in cells}
    return start
