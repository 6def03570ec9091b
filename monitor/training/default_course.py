"""How `encoder-capsnet` is trained: straight from the labels, or from teachers."""

from collections.abc import Callable, Sequence
from pathlib import Path
from random import Random

import numpy as np
import torch
from scipy.special import expit

from monitor.models.architectures.encoder_capsnet import EncoderCapsNet
from monitor.models.description import Description, Language
from monitor.training import exercises, pretrained, teacher
from monitor.training.course import LEAST_VALIDATION, Course, Job, origin
from monitor.training.labelled import Example
from monitor.training.lessons import Lessons
from monitor.training.loop import Labelled, Recipe

# The encoder, and how many of its layers fit the limits on size and speed.
ENCODERS: dict[Language, tuple[str, int]] = {
    "en": ("sentence-transformers/all-MiniLM-L6-v2", 3),
    "zh": ("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", 6),
}
EPOCHS = 3
DIRECT = Recipe(encoder_rate=1.2e-4, head_rate=5e-4, batch_tokens=1024)
DISTILLED = {
    language: Recipe(5e-4, 1e-3, tokens, temperature=2.5) for language, tokens in (("en", 16_384), ("zh", 12_288))
}


def plan(
    job: Job,
    training: Sequence[Example],
    held_out: Sequence[Example],
    device: torch.device,
    scratch: Path,
    progress: Callable[[float], None],
) -> Course:
    rng, (default, layers) = Random(job.seed), ENCODERS[job.language]
    name, texts = job.encoder or default, [post.text for post in training]
    tokenizer, encoder = pretrained.fetch(name, job.language, texts, EncoderCapsNet.window, layers)
    lessons = Lessons([post for post in training if post.targets], tokenizer, job.language, rng)
    draft = Description(
        language=job.language,
        classes=tuple(lessons.classes),
        pretrained=origin(name),
        teachers=tuple(map(origin, job.teachers)),
        encoder=encoder.shape,
    )
    network = EncoderCapsNet(encoder.shape, len(lessons.classes))
    network.encoder = encoder
    # With labels alone to learn from, frozen token vectors keep unseen words next to the seen ones.
    encoder.tokens.requires_grad_(bool(job.teachers))
    if not job.teachers:
        validation = lessons.test(held_out) if len(held_out) >= LEAST_VALIDATION else None
        return Course(draft, tokenizer, network.to(device), DIRECT, EPOCHS, lessons.epoch, validation, lessons.ngrams)
    windows, recipe = exercises.make(training, lessons, encoder.tokens.weight, rng), DISTILLED[job.language]
    if not (saved := scratch / "teachers.npy").exists():
        np.save(scratch / "draft.npy", teacher.consensus(job.teachers, lessons, windows, device, rng, progress))
        (scratch / "draft.npy").replace(saved)
    taught: Labelled = windows, expit(np.load(saved) / recipe.temperature)
    return Course(draft, tokenizer, network.to(device), recipe, EPOCHS, lambda _: taught, None, lessons.ngrams)
