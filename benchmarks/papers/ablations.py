"""What the branches, the squash and the routing each add to `multiscale-capsnet`, over the same sentence vectors."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch

from monitor.evaluation.figures import Values
from monitor.models import device
from monitor.models.architectures.multiscale_capsnet import Branches, Design, MultiscaleCapsNet
from monitor.models.capsules import exp_squash, squash
from monitor.models.model import tokenize
from monitor.models.windows import cut
from monitor.training import published_courses
from monitor.training.course import Job
from monitor.training.fitting import fit
from monitor.training.labelled import Example
from monitor.training.loop import Trainer

PLAIN = Design([(5, 7, 9)], last_stride=2, activation=squash, leaky=False)
WIDE = replace(PLAIN, kernels=[(3, 5, 5), (5, 3, 1), (5, 7, 9)])
DESIGNS = {
    "plain CapsNet": PLAIN,
    "+ squash": replace(PLAIN, activation=exp_squash),
    "+ routing": replace(PLAIN, leaky=True),
    "+ branches": WIDE,
    "+ branches, squash": replace(WIDE, activation=exp_squash),
    "+ branches, squash, routing": replace(WIDE, activation=exp_squash, leaky=True),
}


def each(
    job: Job, training: Sequence[Example], held_out: Sequence[Example], test: list[str]
) -> Iterator[tuple[str, Values]]:
    course = published_courses.plan(job, training, held_out, chosen := device.choose())
    assert isinstance(course.network, MultiscaleCapsNet)
    posts = [cut(tokens, course.network.window) for tokens in tokenize(course.tokenizer, test)]
    starts = np.cumsum([0, *map(len, posts)])[:-1]
    for name, design in DESIGNS.items():
        torch.manual_seed(job.seed)
        course.network.head = Branches(1, design).to(chosen)
        trainer = Trainer(course.network, course.draft.classes, course.recipe, job.epochs or course.epochs, course.run)
        fit(trainer, course.material, course.validation, job.seed)
        windows = trainer.logits([window for post in posts for window in post]).sigmoid().double().cpu().numpy()
        yield name, np.maximum.reduceat(windows, starts)
