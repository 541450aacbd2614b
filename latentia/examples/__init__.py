"""Data with a model for each, ready to fit."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd

FILES = files(__name__)
MADE_UP = "Made up by Latentia from random numbers. It describes no real person and no real drug."


@dataclass(frozen=True)
class Example:
    title: str
    description: str
    credit: str
    data_name: str
    read: Callable[[], bytes]
    spec: dict[str, Any]


def made_up_patients() -> bytes:
    """Three groups, in whom kidney function falls with age, and response rises with exposure."""
    count, rng = 400, np.random.default_rng(0)
    group = rng.choice(3, count, p=[0.4, 0.35, 0.25])
    age = np.array([34, 56, 76])[group] + 5 * rng.standard_normal(count)
    weight = np.array([68, 98, 62])[group] + 7 * rng.standard_normal(count)
    crcl = (140 - age) * weight / 72 * rng.lognormal(0, 0.1, count)
    auc = 3000 / crcl * rng.lognormal(0, 0.15, count)
    responds = rng.logistic(size=count) < 4 * np.log(auc / 32)
    patients = pd.DataFrame({"AGE": age, "WEIGHT": weight, "CRCL": crcl, "AUC": auc}).round(1)
    return patients.assign(RESPONSE=np.where(responds, "yes", "no")).to_csv(index=False).encode()


def _population(name: str, description: str, credit: str) -> Example:
    spec = {"family": "nlme", "code": (FILES / f"{name}.model").read_text()}
    return Example(name.capitalize(), description, credit, name, (FILES / f"{name}.csv").read_bytes, spec)


EXAMPLES = {
    "theophylline": _population(
        "theophylline",
        "Concentrations in 12 people after one oral dose, with a one-compartment model.",
        "Data of R. Upton, published by Boeckmann, Sheiner and Beal (1994).",
    ),
    "warfarin": _population(
        "warfarin",
        "Concentrations and prothrombin complex activity in 32 people, with a joint model of the two.",
        "O'Reilly and others (1963, 1968).",
    ),
    "virtual-patients": Example(
        "Virtual patients",
        "A Gaussian mixture finds the groups among 400 made-up patients, and makes up more like them.",
        MADE_UP,
        "made-up patients",
        made_up_patients,
        {"family": "gmm", "columns": ["AGE", "WEIGHT", "CRCL"]},
    ),
    "response": Example(
        "Exposure and response",
        "A network predicts exposure and response in 400 made-up patients from age, weight and kidney function.",
        MADE_UP,
        "made-up patients",
        made_up_patients,
        {"family": "supervised", "targets": {"RESPONSE": "bernoulli", "AUC": "lognormal"}},
    ),
}
