"""Random changes to training inputs that should not change the answer."""

import math
from collections.abc import Collection

import torch
from torch import Tensor
from torch.nn import functional

USUAL = ("flip", "shift", "rotate", "zoom", "contrast")
SHIFT = 0.1  # of a side
ROTATION = math.radians(15)
LOG_ZOOM = 0.15
CONTRAST = 0.2
PIXEL_NOISE = 0.03


def chosen_augmentations(augment: bool | Collection[str] | None, *, by_default: bool) -> tuple[str, ...]:
    if augment is None or isinstance(augment, bool):
        return USUAL if (by_default if augment is None else augment) else ()
    return tuple(augment)


def augment_pictures(pixels: Tensor, kinds: Collection[str], generator: torch.Generator) -> Tensor:
    """Change each of [n, channels, height, width] in its own way. Gradients flow back to the pixels."""
    count, _, height, width = pixels.shape

    def jitter(kind: str, size: float) -> Tensor:
        return (2 * torch.rand(count, generator=generator, device=pixels.device) - 1) * size * (kind in kinds)

    if {"flip", "shift", "rotate", "zoom"} & set(kinds):
        angle, zoom = jitter("rotate", ROTATION), jitter("zoom", LOG_ZOOM).exp()
        mirror = torch.where(jitter("flip", 1) < 0, -1, 1)
        cos, sin = zoom * angle.cos(), zoom * angle.sin()
        across = (mirror * cos, -sin * height / width, jitter("shift", 2 * SHIFT))
        down = (mirror * sin * width / height, cos, jitter("shift", 2 * SHIFT))
        transform = torch.stack([*across, *down], dim=1).view(count, 2, 3)
        grid = functional.affine_grid(transform, list(pixels.shape), align_corners=False)
        pixels = (resample_by_products if pixels.is_cuda and pixels.requires_grad else resample)(pixels, grid)
    if "contrast" in kinds:
        mean = pixels.mean(dim=(1, 2, 3), keepdim=True)
        gain, brightness = (jitter("contrast", CONTRAST).exp().view(-1, 1, 1, 1) for _ in range(2))
        pixels = (pixels - mean) * gain + mean * brightness
    return add_noise(pixels, PIXEL_NOISE, generator) if "noise" in kinds else pixels


def resample(pixels: Tensor, grid: Tensor) -> Tensor:
    return functional.grid_sample(pixels, grid, padding_mode="reflection", align_corners=False)


def resample_by_products(pixels: Tensor, grid: Tensor) -> Tensor:
    """The same, for a GPU, where the gradient of `grid_sample` adds in a varying order and no seed decides it."""
    count, _, height, width = pixels.shape
    rows, columns = (torch.eye(side, device=pixels.device).expand(count, -1, -1) for side in (height, width))
    down, across = resample(rows[..., None], grid), resample(columns[:, :, None], grid)
    return (torch.einsum("ncyx,nxij->ncyij", pixels, across) * down[:, None]).sum(dim=2)


def add_noise(values: Tensor, sd: float | Tensor, generator: torch.Generator) -> Tensor:
    return values + sd * torch.randn(values.shape, generator=generator, device=values.device)
