"""Tables and pictures with known laws, and short ways to fit to them."""

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from latentia.families import family
from latentia.families.options import VERB_OPTIONS
from latentia.families.specs import Spec
from latentia.runtime import Runtime
from latentia.tables.pictures import decode_pictures, encode_pictures

MEAN = np.array([70.0, 1.0, -300.0])
COVARIANCE = np.array([[1, 0.8, -0.3], [0.8, 1, 0], [-0.3, 0, 1]]) * np.outer([10, 0.01, 50], [10, 0.01, 50])


def spec_of(name, **fields):
    return TypeAdapter(Spec).validate_python({"family": name, **fields})


def fit(name, data, seed=1, holdout=None, **fields):
    spec = spec_of(name, **fields)
    family(name).check(spec, data, holdout)
    return family(name).fit(spec, data, seed, Runtime(), holdout)


def run(model, verb, data=None, **options):
    return model.run(verb, data, VERB_OPTIONS[verb](**{"seed": 1} | options), Runtime()).table


def numbered(columns):
    frame = pd.DataFrame(columns)
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def normal_table(rows, seed):
    values = np.random.default_rng(seed).multivariate_normal(MEAN, COVARIANCE, rows)
    return numbered(dict(zip("abc", values.T, strict=True)))


def clinic(rows, seed):
    """Only the dead have a cause, the old more often lack a creatinine, and two rows are from a rare site."""
    rng = np.random.default_rng(seed)
    age, is_male = rng.normal(60, 10, rows).round(), rng.random(rows) < 0.5
    died = rng.random(rows) < 1 / (1 + np.exp((65 - age) / 6))
    lacks = rng.random(rows) < np.where(age > 65, 0.5, 0.05)
    return numbered(
        {
            "ID": [f"P{number:05}" for number in range(rows)],
            "age": age.astype(int),
            "sex": np.where(is_male, "M", "F"),
            "weight": (rng.normal(65, 7, rows) + 20 * is_male).round(1),
            "creatinine": np.where(lacks, np.nan, rng.lognormal(0, 0.3, rows).round(2)),
            "visits": rng.poisson(1.5, rows),
            "dose": rng.choice([0, 50, 200], rows),
            "enrolled": np.datetime64("2020-01-01", "us") + rng.integers(0, 700, rows).astype("timedelta64[D]"),
            "site": np.where(np.arange(rows) < 2, "rare", rng.choice(["north", "south"], rows)),
            "study": "A1",
            "died": died.astype(int),
            "cause": pd.Series(rng.choice(["heart", "cancer"], rows)).where(died),
        }
    )


def halves(rows, seed):
    """Pictures of 8 by 12 pixels whose left or right half is bright, by a share that varies."""
    rng = np.random.default_rng(seed)
    is_left, level = rng.random(rows) < 0.5, rng.uniform(0.6, 0.9, rows)
    lit = (np.arange(12) < 6) == is_left[:, None]
    pixels = np.where(lit, level[:, None], 0.2)[:, None, None] + rng.normal(0, 0.02, (rows, 1, 8, 12))
    return numbered({"image": encode_pictures(pixels), "side": np.where(is_left, "left", "right")})


def pixels_of(table):
    return decode_pictures(table["image"], channels=1, height=8, width=12)[:, 0]


def share_explained(embedding, values):
    inputs = np.column_stack([embedding, np.ones(len(values))])
    values = np.asarray(values, float)
    return 1 - (values - inputs @ np.linalg.lstsq(inputs, values)[0]).var() / values.var()
