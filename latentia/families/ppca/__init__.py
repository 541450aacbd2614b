"""Probabilistic principal components and factor analysis."""
