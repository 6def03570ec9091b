"""Weights on disk: safetensors, with large tensors as 8-bit integers and a scale per row."""

from collections.abc import Mapping

import torch
from safetensors.torch import load, save
from torch import Tensor

LARGE = 30_000
SCALE = ".scale_per_row"


def pack(tensors: Mapping[str, Tensor]) -> bytes:
    stored = {}
    for name, tensor in tensors.items():
        stored[name] = values = tensor.detach().float().cpu().contiguous()
        if values.numel() >= LARGE:
            within = tuple(range(1, values.dim()))
            stored[name + SCALE] = scale = values.abs().amax(within, keepdim=True).clamp(min=1e-12) / 127
            stored[name] = (values / scale).round().to(torch.int8)
    return save(stored)


def unpack(data: bytes) -> dict[str, Tensor]:
    stored = load(data)
    return {name: values * stored.get(name + SCALE, 1.0) for name, values in stored.items() if not name.endswith(SCALE)}
