"""Data from a known truth, and what the survey needs to hold an answer against it."""

from functools import cached_property
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import pandas as pd

from benchmarks.serving import upload
from benchmarks.survey.interfaces import Call, Http, opened

SEED = 1


class Study:
    """One family's data at one size. A method `check_VERB` raises unless that verb's answer is right."""

    def __init__(self, api: httpx.Client, folder: Path, size: int) -> None:
        self.api, self.folder, self.size = api, folder, size
        self.rng = np.random.default_rng([SEED, size])
        self.training, self.held_out = self.draw(), self.draw()
        self._ids: dict[str, str] = {}

    def draw(self) -> pd.DataFrame:
        raise NotImplementedError

    def spec(self) -> dict[str, Any]:
        raise NotImplementedError

    def dataset(self, name: str) -> str:
        """The id of the table that this attribute holds."""
        if name not in self._ids:
            self._ids[name] = upload(self.api, getattr(self, name).to_parquet(index=False))
        return self._ids[name]

    def fitting(self, **options: Any) -> Call:
        return Call("fit", self.spec(), self.dataset("training"), {"seed": SEED, **options})

    def asking(self, verb: str, data: str | None, **options: Any) -> Call:
        return Call(verb, self.model["id"], data and self.dataset(data), {"seed": SEED, **options})

    def answer(self, call: Call) -> Any:
        return opened(Http(self.api, self.folder)(call))

    @cached_property
    def model(self) -> dict[str, Any]:
        """The record of the model whose verbs are timed. A timed fit puts its own here, which saves another."""
        return self.answer(self.fitting())


def near(what: str, found: Any, expected: Any, within: Any) -> None:
    found, expected = np.asarray(found, float), np.asarray(expected, float)
    if expected.ndim and found.shape != expected.shape:
        raise AssertionError(f"{what}: the shape is {found.shape}, not {expected.shape}")
    # A missing value fails too, since it compares as false.
    if not (excess := np.max(np.abs(found - expected) / within)) <= 1:
        raise AssertionError(f"{what}: off by {excess:.3g} times the tolerance")


def at_most(what: str, found: float, limit: float) -> None:
    if not found <= limit:
        raise AssertionError(f"{what}: {found:.4g} is over {limit:.4g}")
