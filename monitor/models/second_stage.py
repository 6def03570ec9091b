"""The cascade's second stage: a pretrained encoder, a LoRA adapter in peft's format, and the capsule head.

The adapter is merged on loading, so scoring imports neither transformers nor peft.
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor

from monitor.errors import ModelError
from monitor.models import device as devices
from monitor.models.architectures.encoder_capsnet import EncoderCapsNet
from monitor.models.conversion import convert_weights, get_encoder_shape
from monitor.models.description import TOKENIZER, WEIGHTS, Language, SecondStageConfig
from monitor.models.encoder_files import CONFIG, compute_digest, verify_encoder
from monitor.models.model import tokenize
from monitor.models.runner import Runner
from monitor.models.text import prepare_verbatim
from monitor.models.windows import Floats, Tokens, cut

ADAPTER_DIRECTORY = "second-stage"
ADAPTER_CONFIG, ADAPTER_WEIGHTS, HEAD_WEIGHTS = "adapter_config.json", "adapter_model.safetensors", "head.safetensors"
WINDOW = 254  # tokens; only a segment of unusual characters has more
MEMORY_FACTOR = 2  # peak bytes while loading, per byte of the encoder's file

_MARKER_TOKENS = (("[PAD]", "[CLS]", "[SEP]"), ("<pad>", "<s>", "</s>"))
_LEGACY_SUFFIXES = {"gamma": "weight", "beta": "bias"}


class StageTokenizer:
    """The encoder's tokenizer, with ids shifted so that PAD, START and END come first, as `windows.pad` expects."""

    def __init__(self, encoder_directory: Path, language: Language) -> None:
        self.tokenizer, self.language = Tokenizer.from_file(str(encoder_directory / TOKENIZER)), language
        self.tokenizer.encode_special_tokens = True  # "</s>" in a post is text
        vocabulary = self.tokenizer.get_vocab()
        self.markers = next([vocabulary[x] for x in names] for names in _MARKER_TOKENS if names[1] in vocabulary)
        self.pretrained_ids = [*self.markers, *range(len(vocabulary))]

    def encode(self, texts: Sequence[str]) -> list[Tokens]:
        prepared = [prepare_verbatim(text, self.language) for text in texts]
        return [tokens + len(self.markers) for tokens in tokenize(self.tokenizer, prepared)]


def compute_adapter_digest(adapter_directory: Path) -> str:
    return compute_digest(*(adapter_directory / name for name in (ADAPTER_CONFIG, ADAPTER_WEIGHTS, HEAD_WEIGHTS)))


def _load_merged_weights(encoder_directory: Path, adapter_directory: Path) -> dict[str, Tensor]:
    """Return the encoder's weights under the names of its `transformers` base model, with the adapter added."""
    weights = {}
    for key, tensor in load_file(encoder_directory / WEIGHTS).items():
        module, _, kind = re.sub(r"^(bert|roberta)\.", "", key).rpartition(".")
        weights[f"{module}.{_LEGACY_SUFFIXES.get(kind, kind)}"] = tensor
    config = json.loads((adapter_directory / ADAPTER_CONFIG).read_bytes())
    adapter = load_file(adapter_directory / ADAPTER_WEIGHTS)
    for key, down in adapter.items():
        if match := re.fullmatch(r"base_model\.model\.(.+)\.lora_A\.weight", key):
            up, name = adapter[key.replace("lora_A", "lora_B")], f"{match[1]}.weight"
            weights[name] = weights[name].addmm(up.float(), down.float(), alpha=config["lora_alpha"] / config["r"])
    return weights


class SecondStage:
    def __init__(
        self,
        config: SecondStageConfig,
        language: Language,
        model_directory: Path,
        encoder_directory: Path,
        device: torch.device,
    ) -> None:
        adapter_directory = model_directory / ADAPTER_DIRECTORY
        if compute_adapter_digest(adapter_directory) != config.adapter_digest:
            raise ModelError(f"The files in {adapter_directory} do not match adapter_digest. Install monitor again.")
        verify_encoder(config.encoder, encoder_directory)
        devices.require_memory(MEMORY_FACTOR * (encoder_directory / WEIGHTS).stat().st_size, config.encoder.name)
        self.outputs, self.tokenizer = list(config.policies), StageTokenizer(encoder_directory, language)
        encoder_config = json.loads((encoder_directory / CONFIG).read_bytes())
        shape = get_encoder_shape(encoder_config, len(self.tokenizer.pretrained_ids), WINDOW)
        weights = _load_merged_weights(encoder_directory, adapter_directory)
        weights = convert_weights(weights, encoder_config, shape, self.tokenizer.pretrained_ids)
        with torch.device("meta"):
            network = EncoderCapsNet(shape, len(self.outputs))
        weights = {f"encoder.{name}": tensor for name, tensor in weights.items()}
        network.load_state_dict(weights | load_file(adapter_directory / HEAD_WEIGHTS), assign=True)
        del weights
        self.runner = Runner(network, device, {})
        devices.release_freed_memory()

    def compute_logits(self, texts: Sequence[str]) -> Floats:
        """Return logits [texts, outputs] for texts in plain spelling."""
        windows = [cut(tokens, WINDOW) for tokens in self.tokenizer.encode(texts)]
        with self.runner.background() as submit:
            logits = submit([window for text_windows in windows for window in text_windows])()
        counts = np.array([len(text_windows) for text_windows in windows])
        return np.maximum.reduceat(logits, counts.cumsum() - counts)
