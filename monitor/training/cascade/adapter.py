"""Trains the second stage: a LoRA adapter on a frozen pretrained encoder, under the capsule head."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from random import Random

import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict
from peft.helpers import disable_input_dtype_casting
from safetensors.torch import save_file
from torch import Tensor, nn

from monitor.models.architectures.encoder_capsnet import EncoderCapsNet
from monitor.models.conversion import get_encoder_shape
from monitor.models.description import Language
from monitor.models.device import keep_freed_memory, precision
from monitor.models.second_stage import ADAPTER_WEIGHTS, HEAD_WEIGHTS, WINDOW, StageTokenizer
from monitor.models.windows import Tokens
from monitor.training import pretrained
from monitor.training.cascade.sampler import OUTPUTS, SegmentSampler
from monitor.training.checkpoint import Checkpoint
from monitor.training.course import targets_of
from monitor.training.fitting import fit
from monitor.training.loop import Labelled, Recipe, Trainer

RANK, ALPHA, DROPOUT = 16, 32, 0.05
RECIPE = Recipe(encoder_rate=5e-4, head_rate=1e-3, batch_tokens=8192)


class AdaptedEncoder(nn.Module):
    """`StageTokenizer`'s ids and their mask [batch, tokens] -> states [batch, tokens, hidden size]."""

    def __init__(self, encoder_directory: Path, tokenizer: StageTokenizer) -> None:
        super().__init__()
        # The fused attention's backward pass is slow on a processor.
        base = pretrained.load(str(encoder_directory), attn_implementation="eager")[0]
        targets = r"encoder\.layer\..*(query|key|value|dense)"
        config = LoraConfig(r=RANK, lora_alpha=ALPHA, lora_dropout=DROPOUT, target_modules=targets)
        self.shape = get_encoder_shape(base.config.to_dict(), len(tokenizer.pretrained_ids), WINDOW)
        self.model, self.pretrained_ids = (
            get_peft_model(base, config),
            nn.Buffer(torch.tensor(tokenizer.pretrained_ids)),
        )

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        states: Tensor = self.model(input_ids=self.pretrained_ids[ids], attention_mask=mask.long()).last_hidden_state
        return states


class AdapterTrainer:
    def __init__(self, encoder_directory: Path, language: Language, device: torch.device) -> None:
        self.tokenizer = StageTokenizer(encoder_directory, language)
        self.encoder = AdaptedEncoder(encoder_directory, self.tokenizer)
        self.network = EncoderCapsNet(self.encoder.shape.model_copy(update={"layers": 0}), len(OUTPUTS))
        self.network.set_submodule("encoder", self.encoder)
        self.network.to(device)
        for module in self.encoder.modules() if precision(device) != torch.float32 else ():
            if isinstance(module, nn.Linear) and not module.weight.requires_grad:
                module.bfloat16()  # once, where autocast would do so at every step
        keep_freed_memory()

    def _encode_texts(self, texts: Sequence[str]) -> list[Tokens]:
        return [tokens[:WINDOW] for tokens in self.tokenizer.encode(texts)]

    def _sample_epoch(self, sampler: SegmentSampler, rng: Random) -> Labelled:
        examples = sampler.sample_epoch(rng)
        return self._encode_texts([example.text for example in examples]), targets_of(examples, OUTPUTS)

    def fit_adapter(
        self, sampler: SegmentSampler, epochs: int, seed: int, progress: Callable[[float], None], checkpoint: Checkpoint
    ) -> None:
        trainer = Trainer(self.network, OUTPUTS, RECIPE, epochs)
        with disable_input_dtype_casting(self.network):
            fit(trainer, partial(self._sample_epoch, sampler), None, seed, progress, checkpoint)

    def save_adapter(self, output_directory: Path, encoder_name: str, revision: str) -> None:
        config = self.encoder.model.peft_config["default"]
        config.base_model_name_or_path, config.revision, config.inference_mode = encoder_name, revision, True
        config.save_pretrained(str(output_directory))
        adapter = get_peft_model_state_dict(self.encoder.model, save_embedding_layers=False)
        save_file({name: tensor.half().cpu() for name, tensor in adapter.items()}, output_directory / ADAPTER_WEIGHTS)
        head = {
            name: tensor.cpu() for name, tensor in self.network.state_dict().items() if not name.startswith("encoder.")
        }
        save_file(head, output_directory / HEAD_WEIGHTS)
