"""A network's weights as the plain arrays of an artifact."""

from collections.abc import Mapping
from typing import Any

import torch
from numpy.typing import NDArray
from torch import nn


def weights_of(network: nn.Module, prefix: str = "") -> dict[str, NDArray[Any]]:
    return {prefix + name: tensor.cpu().numpy().copy() for name, tensor in network.state_dict().items()}


def load_weights(network: nn.Module, arrays: Mapping[str, NDArray[Any]], prefix: str = "") -> None:
    """Fill the network from `weights_of`, and freeze it for serving."""
    network.load_state_dict({name: torch.tensor(arrays[prefix + name]) for name in network.state_dict()})
    network.eval().requires_grad_(False)
