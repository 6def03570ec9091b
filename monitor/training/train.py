"""From labelled posts to a model folder."""

import fcntl
import hashlib
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from random import Random

import torch
from safetensors import SafetensorError

from monitor.errors import InputError
from monitor.models import device, kernels, model
from monitor.models.architectures.encoder_capsnet import EncoderCapsNet
from monitor.models.description import CARD, DEFAULT, Description
from monitor.settings import Settings
from monitor.training import card, default_course, published_courses
from monitor.training.calibration import calibrate, require_enough
from monitor.training.cascade.recipe import train_cascade
from monitor.training.checkpoint import Checkpoint
from monitor.training.corpus import read_corpus
from monitor.training.course import Job
from monitor.training.fitting import fit
from monitor.training.labelled import Example, read_files
from monitor.training.loop import Trainer, measure_ranges

Progress = Callable[[float], None]


def _train(job: Job, posts: Sequence[Example], scratch: Path, settings: Settings, progress: Progress) -> Description:
    training, held_out = [post for post in posts if not post.held_out], [post for post in posts if post.held_out]
    if job.ordinary and job.task:
        require_enough(held_out, job.task)
    torch.manual_seed(job.seed)
    chosen = device.choose(settings.device, settings.threads)
    if job.architecture == DEFAULT:
        course = default_course.plan(job, training, held_out, chosen, scratch, progress)
    else:
        course = published_courses.plan(job, training, held_out, chosen)
    trainer = Trainer(course.network, course.draft.classes, course.recipe, job.epochs or course.epochs, course.run)
    checkpoint = Checkpoint(scratch / "checkpoint.safetensors")
    epochs = fit(trainer, course.material, course.validation, job.seed, progress, checkpoint)

    # Calibration and figures come from the weights as they are stored, after rounding to 8 bits.
    ranges: kernels.Ranges = {}
    if isinstance(course.network, EncoderCapsNet):
        ranges = measure_ranges(trainer, course.network.encoder, course.material(Random(0))[0])
    weights = model.serialize(course.network, course.ngrams, ranges)
    stored = model.Model(course.draft, course.tokenizer, weights, chosen)
    evidence = stored.evidence([post.text for post in held_out]) if held_out else None
    calibrated = course.draft.model_copy(update={"calibration": calibrate(course.draft, held_out, evidence)})
    (folder := scratch / "model").mkdir(0o700 if course.draft.words else 0o777, exist_ok=True)  # words can be names
    description = model.save(folder, calibrated, course.tokenizer, weights)
    predicted = evidence.probabilities(description.calibration) if evidence else {}
    text = card.write(description, training, held_out, predicted, epochs, job.seed)
    (folder / CARD).write_text(text, encoding="utf-8")
    return description


@contextmanager
def _scratch(job: Job, posts: Sequence[Example]) -> Iterator[Path]:
    """A folder beside the output, which an interrupted run leaves to the next with the same posts and options."""
    digest = hashlib.sha256(repr((version("monitor"), replace(job, data=(), ordinary=(), output=Path()))).encode())
    for post in posts:
        digest.update(repr(post).encode())
    output = job.output.resolve()
    (runs := output.with_name(f".{output.name}.training")).mkdir(0o700, parents=True, exist_ok=True)
    with (runs / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"Another process is training {job.output}. Wait, or give another --output.") from None
        (scratch := runs / digest.hexdigest()[:16]).mkdir(exist_ok=True)
        try:
            yield scratch
        finally:
            if not any(runs.glob("*/*")) or (output / CARD).exists():
                shutil.rmtree(runs)


def run(job: Job, settings: Settings, progress: Progress) -> Description:
    """The folder appears whole or not at all."""
    try:
        if job.output.exists() and (job.output.is_file() or any(job.output.iterdir())):
            raise InputError(f"{job.output} is not empty. Give --output a new folder.")
        if job.task:
            posts = read_files(job.data, job.ordinary, job.task, job.language, job.encoding)
        else:
            posts = read_corpus(job.data[0], job.language)
        with _scratch(job, posts) as scratch:
            description = (_train if job.task else train_cascade)(job, posts, scratch, settings, progress)
            (scratch / "model").replace(job.output.resolve())
    except (OSError, SafetensorError) as error:
        cause = getattr(error, "strerror", error)
        raise InputError(f"Cannot write {job.output}: {cause}. Check the folder and its free space.") from error
    return description
