"""Groups of tensors and some plain facts, as safetensors, so that reading them back runs no code."""

import json
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

Group = dict[str, Tensor]


def pack(facts: Any, groups: Mapping[str, Mapping[str, Tensor]]) -> bytes:
    tensors = {
        f"{group}/{name}": tensor.detach().to("cpu", copy=True).contiguous()
        for group, members in groups.items()
        for name, tensor in members.items()
    }
    # As a tensor, since safetensors reads its own metadata from files only.
    text = torch.frombuffer(bytearray(json.dumps(facts).encode()), dtype=torch.uint8)
    return safetensors.torch.save(tensors | {"facts": text})


def unpack(content: bytes) -> tuple[Any, dict[str, Group]]:
    tensors = safetensors.torch.load(content)
    facts = json.loads(tensors.pop("facts").numpy().tobytes())
    groups: dict[str, Group] = defaultdict(dict)
    for path, tensor in tensors.items():
        group, _, name = path.partition("/")
        groups[group][name] = tensor
    return facts, groups
