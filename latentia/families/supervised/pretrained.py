"""A frozen timm model as the reader of pictures."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
import timm
import torch
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from torch import nn

from latentia.errors import FitError, InputError, LimitError
from latentia.networks.weights import load_weights
from latentia.runtime import Runtime
from latentia.tables.pictures import decode_pictures

MOST_WEIGHTS = 125_000_000
BATCH = 16


def check_encoder(name: str) -> None:
    """timm also takes names that fetch a configuration from any repository or folder, so only its own list will do."""
    if name not in {*timm.list_pretrained(), *timm.list_models()} or not _settings(name)["hf_hub_id"]:
        raise InputError(
            f"`encoder` {name} is not one of timm's pretrained models. Use a name from timm.list_pretrained(), "
            "such as resnet18.a1_in1k."
        )
    with torch.device("meta"):
        weights = sum(parameter.numel() for parameter in timm.create_model(name, num_classes=0).parameters())
    if weights > MOST_WEIGHTS:
        raise LimitError(
            f"`encoder` {name} has {weights:,} weights, and the limit is {MOST_WEIGHTS:,}. Use a smaller one."
        )


class Encoder:
    def __init__(self, network: nn.Module, settings: dict[str, Any]) -> None:
        self.network = network.eval().requires_grad_(False)
        self.settings = settings

    @classmethod
    def download(cls, name: str) -> Self:
        settings = _settings(name)
        try:
            # Left to itself, timm falls back on a pickled file.
            file = hf_hub_download(settings["hf_hub_id"], "model.safetensors")
        except OSError as error:
            raise FitError(
                f"The safetensors weights of `encoder` {name} could not be fetched from Hugging Face. Let the worker "
                "reach the hub, put them in its HF_HOME cache, or use another encoder."
            ) from error
        source = {"file": file, "custom_load": False}
        network = timm.create_model(name, pretrained=True, num_classes=0, pretrained_cfg_overlay=source)
        return cls(network, {"name": name} | {key: list(settings[key]) for key in ("input_size", "mean", "std")})

    @classmethod
    def load(cls, settings: dict[str, Any], arrays: Mapping[str, NDArray[Any]], prefix: str) -> Self:
        network = timm.create_model(settings["name"], num_classes=0)
        load_weights(network, arrays, prefix)
        return cls(network, settings)

    def features(self, cells: pd.Series, runtime: Runtime) -> NDArray[np.float32]:
        device = next(self.network.parameters()).device
        channels, height, width = self.settings["input_size"]
        mean, sd = (torch.tensor(self.settings[key], device=device).view(-1, 1, 1) for key in ("mean", "std"))
        features = []
        for start in range(0, max(len(cells), 1), BATCH):
            runtime.raise_if_cancelled()
            pixels = decode_pictures(cells.iloc[start : start + BATCH], channels=channels, height=height, width=width)
            features.append(self.network((torch.from_numpy(pixels).to(device) - mean) / sd))
        return torch.cat(features).cpu().numpy()


def _settings(name: str) -> dict[str, Any]:
    return timm.models.get_pretrained_cfg(name).to_dict()
