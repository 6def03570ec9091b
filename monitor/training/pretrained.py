"""Starts an encoder from the first layers of a pretrained one, with a vocabulary cut down to one language."""

import json
import re
from collections import Counter
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer

from monitor.errors import ModelError
from monitor.models.conversion import convert_weights, get_encoder_shape
from monitor.models.description import Language
from monitor.models.encoder import Encoder
from monitor.models.text import EMOJI, HAN, MARKS, prepare

# The tokens that prepared text can hold. Of Latin ones, Chinese keeps the shortest and those that its posts use.
POSSIBLE = {"en": re.compile(r"[a-z0-9.?]+"), "zh": re.compile(f"[{HAN}{EMOJI}{MARKS},]*|[a-z0-9]{{1,2}}")}


def _prune(source: Any, language: Language, texts: list[str]) -> tuple[Tokenizer, list[int]]:
    """A tokenizer for prepared text, and the original id of each of its tokens."""
    layout = json.loads(source.backend_tokenizer.to_str())
    layout |= {"added_tokens": [], "post_processor": None, "padding": None, "truncation": None}
    model = layout["model"]
    if model["type"] == "Unigram" or language == "en":
        layout["normalizer"] = None
    used = Counter(
        n for encoding in Tokenizer.from_str(json.dumps(layout)).encode_batch_fast(texts) for n in encoding.ids
    )
    special = [source.pad_token_id, source.cls_token_id, source.sep_token_id, source.unk_token_id]
    tokens = {n: token for token, n in source.get_vocab().items()}

    def wanted(n: int) -> bool:
        bare = tokens[n].removeprefix("##").removeprefix("▁")
        return used[n] > 2 or bool(
            POSSIBLE[language].fullmatch(bare) and (bare in ",." or prepare(bare, language) == bare)
        )

    kept = special + [n for n in sorted(tokens) if n not in special and wanted(n)]
    if model["type"] == "Unigram":
        model |= {"vocab": [model["vocab"][n] for n in kept], "unk_id": len(special) - 1}
    else:
        model["vocab"] = {tokens[old]: new for new, old in enumerate(kept)}
    return Tokenizer.from_str(json.dumps(layout)), kept


def load(name: str, **options: Any) -> tuple[Any, Any]:
    """A model of `transformers`, and its tokenizer."""
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        model = transformers.AutoModel.from_pretrained(name, use_safetensors=True, dtype=torch.float32, **options)
        return model, transformers.AutoTokenizer.from_pretrained(name)
    except (OSError, ValueError) as error:
        raise ModelError(
            f"Cannot download or open the encoder {name} ({str(error).splitlines()[0]}). "
            "Check the name and the connection to huggingface.co, or name a folder that holds a copy."
        ) from error


def fetch(
    name: str, language: Language, texts: list[str], window: int, layers: int | None = None
) -> tuple[Tokenizer, Encoder]:
    bert, source = load(name)
    config, weights = bert.config.to_dict(), bert.state_dict()
    if config["model_type"] not in ("bert", "mpnet"):
        raise ModelError(f"{name} is a {config['model_type']} model. Give --encoder a BERT or an MPNet.")
    tokenizer, kept = _prune(source, language, texts)
    shape = get_encoder_shape(config, len(kept), window, layers)
    state = convert_weights(weights, config, shape, kept)
    if (position_count := len(state["positions.weight"])) < shape.positions:
        raise ModelError(
            f"{name} reads {position_count} tokens at once, and {shape.positions} are needed. Name another."
        )
    if shape.relative:
        buckets = bert.encoder.relative_position_bucket(torch.arange(1 - shape.positions, shape.positions))
        state["distances"] = weights["encoder.relative_attention_bias.weight"][buckets].T
    encoder = Encoder(shape)
    encoder.load_state_dict(state)
    return tokenizer, encoder
