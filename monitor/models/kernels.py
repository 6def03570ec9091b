"""An encoder's fast path on a processor: linear layers in oneDNN's own layout, with any GELU fused in."""

import math
from collections.abc import Callable, Mapping
from functools import partial

import torch
from torch import Tensor, nn

from monitor.models.encoder import Encoder, GeluLinear, Layer

Ranges = Mapping[str, Tensor]  # a linear layer's name -> the least and greatest of each of its inputs [2, width]

ROWS = 1024  # what the layout is chosen for
HEADROOM = 1.1
EXPONENT = 100  # of 2; far beyond any affinity, and within bfloat16
# Added to this, a float32 is rounded, and its last byte is the whole number. That is five times quicker than a cast.
WHOLE = 2.0**23


def _activation(linear: nn.Linear) -> tuple[str, list[float], str]:
    return ("gelu", [], "none") if isinstance(linear, GeluLinear) else ("none", [], "")


class Packed(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), ROWS)
        self.bias, self.then = linear.bias.detach(), _activation(linear)

    def forward(self, states: Tensor) -> Tensor:
        output: Tensor = torch.ops.mkldnn._linear_pointwise(states, self.weight, self.bias, *self.then)
        return output


class Int8(nn.Module):
    """Each input has its own fixed scale: a few are ten times the rest, and no post may depend on its batch."""

    def __init__(self, linear: nn.Linear, ranges: Tensor, output: torch.dtype, *, overwrites: bool) -> None:
        super().__init__()
        self.overwrites = overwrites  # its input
        low, high = (ranges[0].clamp(max=0) * HEADROOM, ranges[1].clamp(min=1e-3) * HEADROOM)
        step = (high - low) / 255
        zero = (-low / step).round()  # whole, since most of what a GELU puts out is 0 and must stay so
        weight = linear.weight.detach() * step
        self.scales = weight.abs().amax(1).clamp(min=1e-12) / 127
        rounded = (weight / self.scales[:, None]).round()
        self.weight = torch.ops.onednn.qlinear_prepack(rounded.to(torch.int8), [ROWS, len(step)])
        self.bias = linear.bias.detach() - rounded @ zero * self.scales
        self.per_step, self.offset = 1 / step, zero + WHOLE
        self.no_offsets = torch.zeros(len(weight), dtype=torch.long)
        self.output, self.then = output, _activation(linear)

    def forward(self, states: Tensor) -> Tensor:
        scaled = torch.addcmul(self.offset, states, self.per_step, out=states if self.overwrites else None)
        steps = scaled.clamp_(WHOLE, WHOLE + 255).view(torch.int32).to(torch.uint8)
        output: Tensor = torch.ops.onednn.qlinear_pointwise(
            steps, 1.0, 0, self.weight, self.scales, self.no_offsets, self.bias, 1.0, 0, self.output, *self.then
        )
        return output


def _attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Tensor:
    """The softmax's division and its mask come after the product with the values, where the tensors are smaller."""
    present = (bias == 0).mT.to(value.dtype)
    weights = (query.mul_(query.shape[-1] ** -0.5 / math.log(2)) @ key.mT).clamp_(-EXPONENT, EXPONENT).exp2_()
    return (weights @ value.mul_(present)).div_(weights @ present)


def _linear_layers(encoder: Encoder) -> dict[str, nn.Linear]:
    return {name: module for name, module in encoder.named_modules() if isinstance(module, nn.Linear)}


def pack(encoder: Encoder) -> None:
    for name, linear in _linear_layers(encoder).items():
        encoder.set_submodule(name, Packed(linear))


def quantise(encoder: Encoder, ranges: Ranges, attention: torch.dtype) -> None:
    for name, linear in _linear_layers(encoder).items():
        output = attention if name.endswith("qkv") else torch.float32
        encoder.set_submodule(name, Int8(linear, ranges[name], output, overwrites=name.endswith("contract")))
    for layer in encoder.modules():
        if isinstance(layer, Layer) and not encoder.shape.relative:
            layer.attend = _attend


def measure(encoder: Encoder, work: Callable[[], object]) -> Ranges:
    """The ranges that the encoder meets while `work` runs."""
    seen: dict[str, list[Tensor]] = {name: [] for name in _linear_layers(encoder)}

    def note(name: str, _layer: nn.Module, given: tuple[Tensor, ...]) -> None:
        seen[name].extend(given[0].flatten(0, 1).aminmax(dim=0))

    hooks = [layer.register_forward_pre_hook(partial(note, name)) for name, layer in _linear_layers(encoder).items()]
    work()
    for hook in hooks:
        hook.remove()
    return {name: torch.stack(torch.stack(ends).aminmax(dim=0)).float() for name, ends in seen.items()}
