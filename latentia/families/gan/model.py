"""The `gan` family."""

from typing import Any

import pandas as pd
from torch import Tensor

from latentia.errors import InputError
from latentia.families.base import Result
from latentia.families.gan import fitting
from latentia.families.gan.network import Generator
from latentia.families.options import EncodeOptions
from latentia.families.specs.generative import GanSpec
from latentia.families.synthesis.cases import Cases
from latentia.families.synthesis.model import SynthesisModel
from latentia.inference.variational import posterior_mode
from latentia.networks.devices import seeded
from latentia.runtime import Runtime

INVERSION_STEPS = 100


class GanModel(SynthesisModel):
    network: Generator
    build = staticmethod(fitting.build)
    trained = staticmethod(fitting.trained)

    @classmethod
    def search_space(cls, spec: GanSpec) -> dict[str, Any]:
        return {
            "hidden": [[64], [128, 128], [256, 256]],
            "learning_rate": {"low": 2e-4, "high": 3e-3, "log": True},
            "dropout": [0.0, 0.1, 0.3],
        }

    def encode(self, data: pd.DataFrame | None, options: EncodeOptions, runtime: Runtime) -> Result:
        if options.method not in (None, "exact"):
            raise InputError(f"A gan has no encoder, and so no {options.method} latents. Use the `method` exact.")

        def find(cases: Cases) -> tuple[Tensor, None]:
            # The same starts whatever the seed, so that a case always has the same embedding.
            starts = self.network.starts(cases, seeded(0))
            closeness = self.network.closeness(cases)
            return posterior_mode(closeness, starts, INVERSION_STEPS, runtime.raise_if_cancelled), None

        return self._encoded(data, options, "exact", find, runtime)
