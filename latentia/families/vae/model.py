"""The `vae` family."""

from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from latentia.errors import InputError
from latentia.families.base import Result
from latentia.families.options import EncodeOptions, PredictOptions, ScoreOptions
from latentia.families.specs.generative import VaeSpec
from latentia.families.synthesis.cases import Cases, blocks
from latentia.families.synthesis.model import SynthesisModel
from latentia.families.vae import fitting
from latentia.families.vae.completion import completions, latent_weights
from latentia.families.vae.filling import filled_columns
from latentia.families.vae.network import Autoencoder
from latentia.families.vae.table import TableAutoencoder
from latentia.features.results import row_table
from latentia.inference.variational import effective_draws, importance_estimate, posterior_mode
from latentia.networks.devices import seeded
from latentia.runtime import Runtime

USUAL_DRAWS = 100
MODE_STEPS = 80


class VaeModel(SynthesisModel):
    network: Autoencoder
    accepts: ClassVar[dict[str, set[str]]] = SynthesisModel.accepts | {
        "predict": {"interval", "keep"},
        "score": {"method", "draws", "keep"},
    }
    build = staticmethod(fitting.build)
    trained = staticmethod(fitting.trained)

    @classmethod
    def search_space(cls, spec: VaeSpec) -> dict[str, Any]:
        return {
            "hidden": [[64], [128, 128], [256, 256]],
            "learning_rate": {"low": 1e-3, "high": 2e-2, "log": True},
            "dropout": [0.0, 0.1, 0.3],
        }

    def encode(self, data: pd.DataFrame | None, options: EncodeOptions, runtime: Runtime) -> Result:
        method = options.method or "variational"

        def find(cases: Cases) -> tuple[Tensor, Tensor | None]:
            posterior = self.network.posterior(cases)
            if method == "exact":
                log_likelihood = partial(self.network.log_likelihood, cases)
                return posterior_mode(
                    log_likelihood, posterior.mean[None], MODE_STEPS, runtime.raise_if_cancelled
                ), None
            return posterior.mean, posterior.sd if method == "variational" else None

        return self._encoded(data, options, method, find, runtime)

    def predict(self, data: pd.DataFrame | None, options: PredictOptions, runtime: Runtime) -> Result:
        if not isinstance(self.network, TableAutoencoder):
            raise InputError("A model of pictures has no empty cells to fill. Use simulate, encode or score.")
        data = self._rows(data, options.keep)
        runtime.require_room_for(len(data))
        own = filled_columns(self.network, data, self.conditions.matrix(data), options, runtime)
        return Result(row_table(data, own, options.keep), {"method": "importance"})

    def score(self, data: pd.DataFrame | None, options: ScoreOptions, runtime: Runtime) -> Result:
        method, draws = options.method or "importance", options.draws or USUAL_DRAWS
        if method not in ("importance", "variational"):
            raise InputError(f"A vae has no {method} score. Use the `method` importance, or variational for a bound.")
        data = self._rows(data, options.keep)
        runtime.require_room_for(len(data))
        conditions = self.conditions.matrix(data)
        # A level never seen is refused, since skipping it would make the strangest rows look the likeliest.
        cases, is_blank = self.coding.read(data, conditions), self.coding.is_blank(data)
        results = np.zeros((2, len(data)))

        def record(rows: NDArray[np.intp], log_weight: Tensor) -> None:
            estimate = importance_estimate(log_weight) if method == "importance" else log_weight.mean(0)
            results[:, rows] = estimate.numpy(), effective_draws(log_weight).numpy()

        is_whole = ~is_blank
        if isinstance(self.network, TableAutoencoder):
            codes = self.network.coding.codes(data)
            is_whole = np.isnan(codes).sum(1) == 0
            gapped = np.flatnonzero(~is_whole & ~is_blank)
            guess = partial(completions, self.network, codes[gapped], conditions[gapped], may_be_empty=True)
            for part in guess(draws, options.drawn_seed, runtime):
                record(gapped[part.rows], part.log_weight)
        whole, generator = np.flatnonzero(is_whole), seeded(options.drawn_seed)
        for block in blocks(len(whole), self.coding.width, draws):
            runtime.report(stage="scoring", rows=block.start)
            record(
                whole[block], latent_weights(self.network, cases[torch.tensor(whole[block])], draws, generator, runtime)
            )
        own = {"log_likelihood": results[0], "effective_draws": np.where(is_blank, draws, results[1])}
        return Result(row_table(data, own, options.keep), {"method": method, "draws": draws})
