"""A BERT or MPNet encoder with only what scoring needs. Workers start seconds sooner than with `transformers`."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from monitor.models.description import EncoderShape

UNATTENDED = -1e4  # fits float16


class GeluLinear(nn.Linear):
    def forward(self, states: Tensor) -> Tensor:
        return functional.gelu(super().forward(states))


def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Tensor:
    """Each is [batch, heads, tokens, dim]. On windows this short, this beats torch's fused CPU kernel twice over."""
    affinity: Tensor = (query * query.shape[-1] ** -0.5) @ key.mT
    return affinity.float().add_(bias).softmax(-1).to(value.dtype) @ value  # bfloat16's softmax is slow


class Layer(nn.Module):
    """states [batch, tokens, width] -> the same shape."""

    def __init__(self, shape: EncoderShape) -> None:
        super().__init__()
        self.heads, self.attend = shape.heads, attend
        self.qkv = nn.Linear(shape.width, 3 * shape.width)
        self.merge = nn.Linear(shape.width, shape.width)
        self.attention_norm = nn.LayerNorm(shape.width, shape.epsilon)
        self.expand = GeluLinear(shape.width, shape.inner)
        self.contract = nn.Linear(shape.inner, shape.width)
        self.output_norm = nn.LayerNorm(shape.width, shape.epsilon)

    def forward(self, states: Tensor, padding: Tensor) -> Tensor:
        query, key, value = self.qkv(states).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4).contiguous()
        attended = self.attend(query, key, value, padding).transpose(1, 2).flatten(2)
        states = self.attention_norm(states + self.merge(attended))
        output: Tensor = self.output_norm(states + self.contract(self.expand(states)))
        return output


class Encoder(nn.Module):
    """token ids and their mask [batch, tokens] -> states [batch, tokens, width]."""

    def __init__(self, shape: EncoderShape) -> None:
        super().__init__()
        self.shape = shape
        self.tokens = nn.Embedding(shape.vocabulary, shape.width)
        self.positions = nn.Embedding(shape.positions, shape.width)
        self.norm = nn.LayerNorm(shape.width, shape.epsilon)
        if shape.relative:  # for each head, from the furthest token before to the furthest after
            self.distances = nn.Parameter(torch.zeros(shape.heads, 2 * shape.positions - 1))
        self.dropout = nn.Dropout(0.1)
        self.layers = nn.ModuleList(Layer(shape) for _ in range(shape.layers))

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        states: Tensor = self.dropout(self.norm(self.tokens(ids) + self.positions.weight[: ids.shape[1]]))
        padding = ~mask[:, None, None, :] * UNATTENDED
        if self.shape.relative:
            places = torch.arange(ids.shape[1], device=ids.device)
            padding = padding + self.distances[:, places - places[:, None] + self.shape.positions - 1]
        for layer in self.layers:
            states = layer(states, padding)
        return states
