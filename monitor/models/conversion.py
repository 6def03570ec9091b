"""Converts the weights of a `transformers` BERT, RoBERTa or MPNet to those of `Encoder`."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from monitor.models.description import EncoderShape

# The module of a pretrained layer that each of ours takes its weights from, by model type.
_FEED_FORWARD = {"expand": "intermediate.dense", "contract": "output.dense", "output_norm": "output.LayerNorm"}
_BERT = {"merge": "attention.output.dense", "attention_norm": "attention.output.LayerNorm"} | _FEED_FORWARD
LAYER_MODULES = {
    "bert": _BERT,
    "roberta": _BERT,
    "mpnet": {"merge": "attention.attn.o", "attention_norm": "attention.LayerNorm"} | _FEED_FORWARD,
}
_QKV = {"mpnet": ("attn.q", "attn.k", "attn.v")} | dict.fromkeys(
    ("bert", "roberta"), ("self.query", "self.key", "self.value")
)


def get_encoder_shape(
    config: Mapping[str, Any], vocabulary_size: int, window: int, layers: int | None = None
) -> EncoderShape:
    return EncoderShape(
        vocabulary=vocabulary_size,
        positions=window + 2,
        width=config["hidden_size"],
        inner=config["intermediate_size"],
        heads=config["num_attention_heads"],
        layers=min(layers or config["num_hidden_layers"], config["num_hidden_layers"]),
        epsilon=config["layer_norm_eps"],
        relative=config["model_type"] == "mpnet",
    )


def convert_weights(
    weights: Mapping[str, Tensor], config: Mapping[str, Any], shape: EncoderShape, token_ids: Sequence[int]
) -> dict[str, Tensor]:
    """Return the state of an `Encoder` whose token n is the pretrained `token_ids[n]`, without MPNet's `distances`."""
    model_type, positions = config["model_type"], weights["embeddings.position_embeddings.weight"]
    if model_type != "bert":
        positions = positions[config["pad_token_id"] + 1 :]
    if model_type != "mpnet":
        positions = positions + weights["embeddings.token_type_embeddings.weight"][0]
    state = {
        "tokens.weight": weights["embeddings.word_embeddings.weight"][list(token_ids)],
        "positions.weight": positions[: shape.positions],
    }
    for kind in ("weight", "bias"):
        state[f"norm.{kind}"] = weights[f"embeddings.LayerNorm.{kind}"]
        for index in range(shape.layers):
            source = f"encoder.layer.{index}"
            for name, module in LAYER_MODULES[model_type].items():
                state[f"layers.{index}.{name}.{kind}"] = weights[f"{source}.{module}.{kind}"]
            projections = [weights[f"{source}.attention.{module}.{kind}"] for module in _QKV[model_type]]
            state[f"layers.{index}.qkv.{kind}"] = torch.cat(projections)
    return state
