"""The steps from the data sets' posts to a cascade's model directory. Each resumes from the scratch directory."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from tokenizers import Tokenizer

from monitor.models import device, encoder_files, model
from monitor.models.cascade_model import CascadeModel
from monitor.models.description import (
    CARD,
    Description,
    EncoderReference,
    Language,
    OutputPolicy,
    SecondStageConfig,
)
from monitor.models.second_stage import ADAPTER_DIRECTORY, HEAD_WEIGHTS, SecondStage, compute_adapter_digest
from monitor.models.text import clean, prepare
from monitor.models.windows import WINDOW
from monitor.settings import Settings
from monitor.training import default_course, pretrained
from monitor.training.cascade.adapter import AdapterTrainer
from monitor.training.cascade.calibration import calibrate_cascade, get_first_stage_weights
from monitor.training.cascade.card import write_card
from monitor.training.cascade.distillation import CLASSES, distil_first_stage
from monitor.training.cascade.sampler import OUTPUTS, SegmentSampler
from monitor.training.checkpoint import Checkpoint
from monitor.training.course import Job, origin
from monitor.training.labelled import Example

# The second stage's encoder, and its pinned revision.
ENCODERS: dict[Language, tuple[str, str]] = {
    "en": ("FacebookAI/roberta-base", "e2da8e2f811d1448a5b465c236feacd80ffbac7b"),
    "zh": ("google-bert/bert-base-chinese", "8f23c25b06e129b6c986331a13d8d025a92cf0ea"),
}
EPOCHS = 4


def fetch_second_encoder(language: Language, settings: Settings) -> tuple[EncoderReference, Path]:
    name, revision = ENCODERS[language]
    reference = EncoderReference(name=name, revision=revision, digest="")
    directory = encoder_files.fetch_encoder(reference, settings.encoder_directory)
    digest = encoder_files.compute_digest(*(directory / name for name in encoder_files.FILES))
    return reference.model_copy(update={"digest": digest}), directory


def create_config(encoder: EncoderReference, model_directory: Path) -> SecondStageConfig:
    """Return an uncalibrated second stage's config, under which every segment passes."""
    digest = compute_adapter_digest(model_directory / ADAPTER_DIRECTORY)
    return SecondStageConfig(encoder=encoder, adapter_digest=digest, policies=dict.fromkeys(OUTPUTS, OutputPolicy()))


def finish_cascade(
    draft: Description,
    config: SecondStageConfig,
    tokenizer: Tokenizer,
    weights: bytes,
    posts: Sequence[Example],
    model_directory: Path,
    settings: Settings,
    job: Job,
) -> Description:
    """Calibrate the stages as they are stored, and write the first stage, `model.json` and the card."""
    draft = draft.model_copy(update={"format": 3, "calibration": get_first_stage_weights(draft.language)})
    first_stage = model.Model(draft, tokenizer, weights, device.choose(settings.device, settings.threads))
    cascade = CascadeModel(first_stage, config, model_directory, settings.encoder_directory, may_download=True)
    config, validation = calibrate_cascade(cascade, [post for post in posts if post.held_out])
    description = model.save(model_directory, draft.model_copy(update={"second_stage": config}), tokenizer, weights)
    card = write_card(description, config, posts, validation, job.epochs or EPOCHS, job.seed)
    (model_directory / CARD).write_text(card, encoding="utf-8")
    return description


def train_cascade(
    job: Job, posts: Sequence[Example], scratch_directory: Path, settings: Settings, progress: Callable[[float], None]
) -> Description:
    """Write the cascade to `scratch_directory / "model"`. `job.epochs` applies to the second stage."""
    training, language = [post for post in posts if not post.held_out], job.language
    model_directory, chosen_device = scratch_directory / "model", device.choose(settings.device, settings.threads)
    reference, encoder_directory = fetch_second_encoder(language, settings)
    default_name, layer_count = default_course.ENCODERS[language]
    name, prepared = job.encoder or default_name, [prepare(clean(post.text), language) for post in training]
    tokenizer, encoder = pretrained.fetch(name, language, prepared, WINDOW, layer_count)
    sampler = SegmentSampler(training, tokenizer, language)

    if not (model_directory / ADAPTER_DIRECTORY / HEAD_WEIGHTS).exists():
        torch.manual_seed(job.seed)
        trainer = AdapterTrainer(encoder_directory, language, chosen_device)
        checkpoint = Checkpoint(scratch_directory / "second-stage.safetensors")
        trainer.fit_adapter(sampler, job.epochs or EPOCHS, job.seed, lambda done: progress(2 * done / 3), checkpoint)
        trainer.save_adapter(model_directory / ADAPTER_DIRECTORY, reference.name, reference.revision)
    config = create_config(reference, model_directory)
    teacher = SecondStage(config, language, model_directory, encoder_directory, chosen_device)
    weights = distil_first_stage(
        encoder, teacher, sampler, job.seed, scratch_directory, lambda done: progress((2 + done) / 3)
    )
    draft = Description(language=language, classes=CLASSES, pretrained=origin(name), encoder=encoder.shape)
    return finish_cascade(draft, config, tokenizer, weights, posts, model_directory, settings, job)
