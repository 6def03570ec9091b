"""Tunes a large pretrained encoder on the labels, so that it can label passages for a small one."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from random import Random
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from monitor.models.device import forward
from monitor.models.network import full_precision
from monitor.models.windows import Floats, Tokens, batches
from monitor.training import pretrained
from monitor.training.fitting import fit
from monitor.training.lessons import Lessons
from monitor.training.loop import Labelled, Recipe, Trainer, infer

LONGEST, LABELLING_TOKENS = 254, 32_768
EPOCHS, BATCH_TOKENS = {"en": 2, "zh": 3}, {"en": 8192, "zh": 4096}
# Not cuDNN's, with which a run diverged.
ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
RATES = (4e-5, 2e-5)  # up to 12 layers, and beyond
MARKERS = 3  # windows.pad keeps the first ids for itself


class Teacher(nn.Module):
    """token ids and their mask [batch, tokens] -> one logit per class [batch, classes]."""

    def __init__(self, name: str, classes: int) -> None:
        super().__init__()
        self.encoder, self.tokenizer = pretrained.load(name)
        self.encoder.get_input_embeddings().requires_grad_(False)
        self.head = nn.Linear(self.encoder.config.hidden_size, classes)
        nn.init.constant_(self.head.bias, -2.0)
        markers = [self.tokenizer.pad_token_id, self.tokenizer.cls_token_id, self.tokenizer.sep_token_id]
        self.own_ids = nn.Buffer(torch.tensor([*markers, *range(len(self.tokenizer))]))

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        with sdpa_kernel(ATTENTION):
            states = self.encoder(input_ids=self.own_ids[ids], attention_mask=mask.long()).last_hidden_state
        with full_precision(ids):
            logits: Tensor = self.head((states.float() * mask.unsqueeze(-1)).sum(1) / mask.sum(1, keepdim=True))
        return logits

    def tokenize(self, prepared: Sequence[str]) -> list[Tokens]:
        backend: Any = self.tokenizer.backend_tokenizer
        backend.no_padding()
        backend.enable_truncation(LONGEST)
        texts = [" " + re.sub(r" (?=[.?])", "", text) for text in prepared]  # spaced as it was in pretraining
        return [np.array(e.ids, np.int64) + MARKERS for e in backend.encode_batch_fast(texts, add_special_tokens=False)]

    def learn(self, lessons: Lessons, rng: Random, advance: Callable[[float], None]) -> None:
        rate = RATES[self.encoder.config.num_hidden_layers > 12]
        recipe, epochs = Recipe(rate, 3e-4, BATCH_TOKENS[lessons.language]), EPOCHS[lessons.language]

        def material(rng: Random) -> Labelled:
            texts, targets = lessons.teachers_epoch(rng)
            return self.tokenize(texts), targets

        fit(Trainer(self, lessons.classes, recipe, epochs), material, None, rng.getrandbits(32), advance)

    def logits(self, prepared: Sequence[str]) -> Floats:
        """-> [texts, classes]"""
        windows = self.tokenize(prepared)
        plan = list(batches(windows, LABELLING_TOKENS))
        return infer(partial(forward, self.eval()), windows, plan, self.head.bias.device).cpu().numpy()


def consensus(
    names: Sequence[str],
    lessons: Lessons,
    windows: Sequence[Tokens],
    device: torch.device,
    rng: Random,
    advance: Callable[[float], None],
) -> Floats:
    """The teachers' mean logits [windows, classes] for windows of the student's tokens."""
    texts = lessons.tokenizer.decode_batch([window.tolist() for window in windows])
    total = np.zeros((len(texts), len(lessons.classes)), np.float32)
    for name in names:
        teacher = Teacher(name, len(lessons.classes)).to(device)
        teacher.learn(lessons, rng, advance)
        total += teacher.logits(texts) / len(names)
    return total
