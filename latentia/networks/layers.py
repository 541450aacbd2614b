"""The network builder. Each network is made on its generator's device."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn

from latentia.errors import LimitError

MAX_WEIGHTS = 50_000_000
SMALLEST_SIDE = 4
MAX_CHANNELS = 128

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
    "relu": nn.ReLU,
    "selu": nn.SELU,
    "silu": nn.SiLU,
    "leaky_relu": partial(nn.LeakyReLU, 0.2),
}

PictureShape = tuple[int, int, int]  # channels, height, width


class Dropout(nn.Module):
    """Torch's own dropout cannot be given a generator."""

    def __init__(self, share: float, generator: torch.Generator) -> None:
        super().__init__()
        self.share = share
        self.generator = generator

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.share):
            return x
        draws = torch.rand(x.shape, generator=self.generator, device=x.device)
        return x * draws.ge_(self.share).div_(1 - self.share)


def require_modest_size(widths: Sequence[int]) -> None:
    """Refuse dense layers of these widths, from inputs to outputs, if they would hold too many weights."""
    weights = sum(fan_in * fan_out for fan_in, fan_out in pairwise(widths))
    if weights > MAX_WEIGHTS:
        raise LimitError(
            f"Layers of widths {list(widths)} would have {weights:,} weights, and the limit is {MAX_WEIGHTS:,}. "
            "Use smaller `hidden` layers, or fewer columns."
        )


def dense(
    inputs: int,
    hidden: Sequence[int],
    outputs: int,
    *,
    activation: str,
    generator: torch.Generator,
    dropout: float = 0.0,
) -> nn.Sequential:
    """The last module is the linear output, so `network[:-1]` gives the last hidden layer."""
    widths = [inputs, *hidden]
    require_modest_size([*widths, outputs])
    layers: list[nn.Module] = []
    for fan_in, fan_out in pairwise(widths):
        layers += [nn.Linear(fan_in, fan_out), ACTIVATIONS[activation](), Dropout(dropout, generator)]
    return _initialised([*layers, nn.Linear(widths[-1], outputs)], generator)


def picture_encoder(
    shape: PictureShape,
    outputs: int,
    *,
    activation: str,
    generator: torch.Generator,
    channels: int = 16,
    batch_norm: bool = False,
) -> nn.Sequential:
    """[n, *shape] to [n, outputs]. Each stage halves the sides and doubles the channels; the output is linear."""
    stages = _stages(shape, channels)
    layers: list[nn.Module] = []
    for (fan_in, *_), (fan_out, *_) in pairwise(stages):
        layers.append(nn.Conv2d(fan_in, fan_out, 3, stride=2, padding=1))
        layers += [nn.BatchNorm2d(fan_out)] * batch_norm + [ACTIVATIONS[activation]()]
    return _initialised([*layers, nn.Flatten(), nn.Linear(math.prod(stages[-1]), outputs)], generator)


def picture_detector(
    shape: PictureShape, *, activation: str, generator: torch.Generator, channels: int = 16
) -> tuple[nn.Sequential, int]:
    """[n, *shape] to the strongest response of each filter, wherever it lies; and the number of filters.

    Forgetting where things are suits a classifier, which then needs far fewer pictures than `picture_encoder` does.
    """
    stages = _stages(shape, channels)
    layers: list[nn.Module] = []
    for (fan_in, *_), (fan_out, *_) in pairwise(stages):
        layers += [nn.Conv2d(fan_in, fan_out, 3, padding=1), nn.MaxPool2d(2, ceil_mode=True)]
        layers += [nn.BatchNorm2d(fan_out), ACTIVATIONS[activation]()]
    # Adaptive pooling has no deterministic gradient on CUDA.
    network = _initialised([*layers, nn.MaxPool2d(stages[-1][1:]), nn.Flatten()], generator)
    return network.to(memory_format=torch.channels_last), stages[-1][0]  # type: ignore[call-overload]


def picture_decoder(
    inputs: int,
    shape: PictureShape,
    *,
    activation: str,
    generator: torch.Generator,
    channels: int = 16,
    batch_norm: bool = False,
) -> nn.Sequential:
    """[n, inputs] to [n, *shape], the encoder in reverse. Ask for more channels to get more parameters a pixel."""
    stages = _stages(shape, channels)[::-1]
    layers: list[nn.Module] = [nn.Linear(inputs, math.prod(stages[0])), nn.Unflatten(1, stages[0])]
    for (fan_in, *_), (fan_out, height, width) in pairwise(stages):
        layers += [nn.BatchNorm2d(fan_in)] * batch_norm + [ACTIVATIONS[activation]()]
        # A transposed convolution would leave a chequered pattern.
        layers += [nn.Upsample(size=(height, width)), nn.Conv2d(fan_in, fan_out, 3, padding=1)]
    return _initialised(layers, generator)


def _stages(shape: PictureShape, channels: int) -> list[PictureShape]:
    stages = [shape]
    while len(stages) == 1 or max(stages[-1][1:]) > SMALLEST_SIDE:
        _, height, width = stages[-1]
        stages.append((min(channels << len(stages) - 1, MAX_CHANNELS), (height + 1) // 2, (width + 1) // 2))
    return stages


def _initialised(layers: Sequence[nn.Module], generator: torch.Generator) -> nn.Sequential:
    """LeCun's start, with variance 1 / fan-in: SELU needs it, and networks this shallow need no other."""
    network = nn.Sequential(*layers).to(generator.device)
    for layer in network:
        if isinstance(layer, nn.Linear | nn.Conv2d) and layer.bias is not None:
            nn.init.normal_(layer.weight, std=max(layer.weight[0].numel(), 1) ** -0.5, generator=generator)
            nn.init.zeros_(layer.bias)
    return network
