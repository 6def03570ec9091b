"""Trains the first stage to imitate the second, so that it passes on whatever the second would flag."""

from collections.abc import Callable, Sequence
from pathlib import Path
from random import Random

import numpy as np
import torch
from scipy.special import expit

from monitor.models import model
from monitor.models.architectures.encoder_capsnet import EncoderCapsNet
from monitor.models.encoder import Encoder
from monitor.models.second_stage import SecondStage
from monitor.models.windows import Floats
from monitor.training.cascade.sampler import OUTPUTS, SegmentSampler
from monitor.training.checkpoint import Checkpoint
from monitor.training.corpus import EMOTIONS
from monitor.training.course import targets_of
from monitor.training.fitting import fit
from monitor.training.loop import Recipe, Trainer, measure_ranges

EMOTION_CLASSES = tuple(f"emotion:{name}" for name in EMOTIONS)
CLASSES = (*OUTPUTS, *EMOTION_CLASSES)
RECIPE = Recipe(encoder_rate=4e-4, head_rate=1e-3, batch_tokens=16_384)
EPOCHS, TEMPERATURE = 3, 2.0
CHUNK_TEXTS = 20_000  # labelled between two checkpoints


def _label_texts(teacher: SecondStage, texts: Sequence[str], scratch_directory: Path) -> Floats:
    """Return the teacher's logits, reusing each chunk that an interrupted run saved."""
    chunks = []
    for start in range(0, len(texts), CHUNK_TEXTS):
        if not (path := scratch_directory / f"logits-{start}.npy").exists():
            np.save(
                draft := scratch_directory / "draft.npy", teacher.compute_logits(texts[start : start + CHUNK_TEXTS])
            )
            draft.replace(path)
        chunks.append(np.load(path))
    return np.concatenate(chunks)


def distil_first_stage(
    encoder: Encoder,
    teacher: SecondStage,
    sampler: SegmentSampler,
    seed: int,
    scratch_directory: Path,
    progress: Callable[[float], None],
) -> bytes:
    """Return the serialised first stage. Its logits of the risks are the teacher's divided by TEMPERATURE."""
    examples, windows = sampler.sample_distillation(Random(seed))
    logits = _label_texts(teacher, [example.text for example in examples], scratch_directory)
    targets = np.hstack([expit(logits / TEMPERATURE), targets_of(examples, EMOTION_CLASSES)])
    torch.manual_seed(seed)
    network = EncoderCapsNet(encoder.shape, len(CLASSES))
    network.encoder = encoder
    trainer = Trainer(network.to(teacher.runner.device), CLASSES, RECIPE, EPOCHS)
    checkpoint = Checkpoint(scratch_directory / "first-stage.safetensors")
    fit(trainer, lambda _: (windows, targets), None, seed, progress, checkpoint)
    return model.serialize(network, sampler.ngrams, measure_ranges(trainer, encoder, windows))
