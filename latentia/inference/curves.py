"""A learning curve, as a summary reports it."""

import math

MOST_POINTS = 500


def thinned(curve: list[dict[str, float]]) -> list[dict[str, float]]:
    """Evenly spaced points, with the last among them."""
    return curve[:: -max(math.ceil(len(curve) / MOST_POINTS), 1)][::-1]
