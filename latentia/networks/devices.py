"""Where a network trains, and its source of randomness."""

import torch

from latentia.runtime import Runtime


def start_training(runtime: Runtime, seed: int) -> torch.Generator:
    """A generator on the runtime's device. Networks built from it, and the data, live on `generator.device`.

    This sets torch's threads for the whole process, so verbs do not call it.
    """
    torch.set_num_threads(runtime.threads)
    # cuDNN's fastest convolutions add in a varying order, and a seed must decide the result.
    torch.backends.cudnn.deterministic = True
    return seeded(seed, runtime.device)


def seeded(seed: int, device: str = "cpu") -> torch.Generator:
    return torch.Generator(device).manual_seed(seed)
