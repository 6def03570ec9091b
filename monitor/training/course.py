"""What to train, and what an architecture needs to be trained."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

import numpy as np
from tokenizers import Tokenizer

from monitor.models.description import DEFAULT, Architecture, Description, Language
from monitor.models.network import Network
from monitor.models.ngrams import Ngrams
from monitor.models.windows import Floats
from monitor.training.labelled import Example
from monitor.training.loop import Labelled, Recipe, Run

LEAST_VALIDATION = 20  # fewer held-out posts cannot tell when to stop


@dataclass(frozen=True)
class Job:
    language: Language
    data: Sequence[Path]
    output: Path
    task: str | None  # None for the folder of data sets, which teaches every output
    architecture: Architecture = DEFAULT
    epochs: int | None = None
    encoder: str | None = None
    seed: int = 0
    teachers: Sequence[str] = ()
    ordinary: Sequence[Path] = ()
    encoding: str = "utf-8"


@dataclass(frozen=True)
class Course:
    draft: Description
    tokenizer: Tokenizer
    network: Network  # with its pretrained parts, on the device
    recipe: Recipe
    epochs: int  # unless the job says
    material: Callable[[Random], Labelled]  # for one epoch
    validation: Labelled | None
    ngrams: Ngrams | None = None
    run: Run | None = None


def classes_of(posts: Sequence[Example]) -> list[str]:
    return sorted({name for post in posts for name in post.targets})


def targets_of(examples: Sequence[Example], classes: Sequence[str]) -> Floats:
    """[examples, classes], with NaN where unknown."""
    return np.array([[example.targets.get(name, np.nan) for name in classes] for example in examples], np.float32)


def origin(name: str) -> str:
    """An encoder's name, without the path to a folder."""
    return Path(name).name if Path(name).is_dir() else name
