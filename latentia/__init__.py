"""Fit, simulate and encode probabilistic models. Nothing in this package needs a server."""

__version__ = "0.1.0"
