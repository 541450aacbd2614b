"""Rows or pictures as the tensors that the networks read."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

BLOCK_CELLS = 1_000_000
NETWORK_WIDTH = 128


@dataclass(frozen=True)
class Cases:
    conditions: Tensor  # [case, condition]
    features: Tensor  # [case, feature], or [case, channel, y, x]
    cells: Tensor  # [case, numeric column, 2]: the lower end and width of each cell; pictures have none
    log_unit: Tensor  # [case]

    @classmethod
    def of(cls, *arrays: NDArray[Any]) -> Self:
        return cls(*(as_tensor(array) for array in arrays))

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, which: Tensor | slice) -> Self:
        return type(self)(*(tensor[which] for tensor in vars(self).values()))

    def to(self, device: torch.device) -> Self:
        return type(self)(*(tensor.to(device) for tensor in vars(self).values()))


def as_tensor(array: NDArray[Any]) -> Tensor:
    return torch.from_numpy(np.array(array, np.float32, order="C"))


def blocks(count: int, width: int, draws: int = 1) -> Iterator[slice]:
    """Slices of cases with `width` features, small enough for memory with this many draws of each."""
    size = max(1, BLOCK_CELLS // (draws * (width + NETWORK_WIDTH)))
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def joined(*tensors: Tensor) -> Tensor:
    """Side by side, repeating those that have no axis of draws."""
    shape = np.broadcast_shapes(*(tensor.shape[:-1] for tensor in tensors))
    return torch.cat([tensor.expand(*shape, -1) for tensor in tensors], -1)
