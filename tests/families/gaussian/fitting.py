"""Fits and verbs as the service runs them: on a model that has been stored and loaded again."""

import json

import numpy as np
import pandas as pd
import safetensors.numpy
from pydantic import TypeAdapter
from scipy.stats import multivariate_normal

from latentia.families import family
from latentia.families.base import Artifact
from latentia.families.options import VERB_OPTIONS
from latentia.families.specs import Spec
from latentia.runtime import Runtime


def table(values):
    frame = values if isinstance(values, pd.DataFrame) else pd.DataFrame(values).add_prefix("x")
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def fit(name, values, seed=1, holdout=None, threads=1, **fields):
    spec = TypeAdapter(Spec).validate_python({"family": name, **fields})
    artifact = family(name).fit(spec, table(values), seed, Runtime(threads=threads), holdout).to_artifact()
    state = json.loads(json.dumps(artifact.state, allow_nan=False))
    arrays = safetensors.numpy.load(safetensors.numpy.save(artifact.arrays))
    return family(name).from_artifact(spec, Artifact(state, arrays))


def run(model, verb, values=None, **options):
    data = None if values is None else table(values)
    return model.run(verb, data, VERB_OPTIONS[verb](**{"seed": 2} | options), Runtime()).table


def with_gaps(values, share, seed=0):
    return np.where(np.random.default_rng(seed).random(values.shape) < share, np.nan, values)


def conditional(mean, covariance, row):
    """The textbook mean and variances of a row's empty cells."""
    gap = np.isnan(row)
    slope = covariance[np.ix_(gap, ~gap)] @ np.linalg.inv(covariance[np.ix_(~gap, ~gap)])
    spread = covariance[np.ix_(gap, gap)] - slope @ covariance[np.ix_(~gap, gap)]
    return mean[gap] + slope @ (row - mean)[~gap], np.diag(spread)


def log_densities(mean, covariance, values):
    """Of each row's filled cells, by SciPy."""
    patterns, pattern_of = np.unique(~np.isnan(values), axis=0, return_inverse=True)
    densities = np.zeros(len(values))
    for index, seen in enumerate(patterns):
        if seen.any():
            normal = multivariate_normal(mean[seen], covariance[np.ix_(seen, seen)])
            densities[pattern_of == index] = normal.logpdf(values[pattern_of == index][:, seen])
    return densities
