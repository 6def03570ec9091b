"""How the four published architectures are trained: each window of a post takes the post's label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
from tokenizers import Tokenizer
from torch import Tensor

from monitor.errors import ModelError
from monitor.models import architectures
from monitor.models.architectures import bilstm_capsnet, pgcapsnet
from monitor.models.architectures.bert_mrn import BertMRN
from monitor.models.architectures.multiscale_capsnet import SIDE, MultiscaleCapsNet
from monitor.models.description import Description, Language
from monitor.models.device import forward
from monitor.models.model import read_tokens
from monitor.models.windows import Tokens, batches, cut
from monitor.training import pretrained, word_vectors
from monitor.training.course import LEAST_VALIDATION, Course, Job, classes_of, origin, targets_of
from monitor.training.labelled import Example
from monitor.training.lessons import SENTENCE_ENDS
from monitor.training.loop import Labelled, Recipe, infer


@dataclass(frozen=True)
class Method:
    recipe: Recipe
    epochs: int
    encoders: dict[Language, str] | None = None  # or else word vectors
    window: int = 0  # for an encoder
    word_dim: int = 0
    stop_words: bool = False


METHODS = {
    "pgcapsnet": Method(Recipe(0, 1e-4, batch_windows=32), 5, word_dim=pgcapsnet.WORD_DIM),
    "bilstm-capsnet": Method(Recipe(0, 3e-3, batch_tokens=1024), 12, word_dim=bilstm_capsnet.WORD_DIM, stop_words=True),
    "multiscale-capsnet": Method(
        Recipe(0, 1e-4, batch_windows=32),
        8,
        {
            "en": "sentence-transformers/all-mpnet-base-v2",
            "zh": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        },
        MultiscaleCapsNet.window,
    ),
    "bert-mrn": Method(
        Recipe(3e-5, 2e-4, batch_tokens=1024),
        3,
        {"en": "google-bert/bert-base-uncased", "zh": "google-bert/bert-base-chinese"},
        BertMRN.window,
    ),
}


class SentenceVectors:
    """A frozen encoder reads each window once, however many epochs there are."""

    def __init__(self, network: MultiscaleCapsNet, device: torch.device) -> None:
        self.network, self.device, self.known = network, device, dict[bytes, Tensor]()

    def __call__(self, windows: Sequence[Tokens]) -> Tensor:
        if new := [window for window in windows if window.tobytes() not in self.known]:
            self.network.encoder.eval()
            read = partial(forward, self.network, step=self.network.sentence_vectors)
            vectors = infer(read, new, list(batches(new, 2048)), self.device)
            self.known |= zip((window.tobytes() for window in new), vectors, strict=True)
        return torch.stack([self.known[window.tobytes()] for window in windows])


def merged(posts: Sequence[Example], language: Language) -> list[Example]:
    """Each person's posts of one label as one text."""
    groups: dict[object, list[Example]] = {}
    for n, post in enumerate(posts):
        groups.setdefault((post.person, *post.targets.values()) if post.person else n, []).append(post)
    return [replace(some[0], text=SENTENCE_ENDS[language].join(p.text for p in some)) for some in groups.values()]


def labelled_windows(posts: Sequence[Example], about: Description, tokenizer: Tokenizer, size: int) -> Labelled:
    tokens = read_tokens(about, tokenizer, [post.text for post in posts])
    pairs = [(window, post) for post, whole in zip(posts, tokens, strict=True) for window in cut(whole, size)]
    return [window for window, _ in pairs], targets_of([post for _, post in pairs], about.classes)


def plan(job: Job, training: Sequence[Example], held_out: Sequence[Example], device: torch.device) -> Course:
    method, texts = METHODS[job.architecture], [post.text for post in training]
    draft = Description(architecture=job.architecture, language=job.language, classes=tuple(classes_of(training)))
    if method.encoders:
        name = job.encoder or method.encoders[job.language]
        tokenizer, encoder = pretrained.fetch(name, job.language, texts, method.window)
        draft = draft.model_copy(update={"pretrained": origin(name), "encoder": encoder.shape})
        network = architectures.build(draft)
        network.encoder = encoder
        encoder.tokens.requires_grad_(False)
    else:
        tokenizer, vectors = word_vectors.learn(
            training, job.language, method.word_dim, job.seed, stop_words=method.stop_words
        )
        draft = draft.model_copy(update={"words": len(vectors)})
        network = architectures.build(draft)
        network.load_state_dict({"vectors.weight": vectors}, strict=False)
    windows = partial(labelled_windows, about=draft, tokenizer=tokenizer, size=network.window)
    validation = windows(held_out) if len(held_out) >= LEAST_VALIDATION else None
    material = windows(merged(training, job.language) if isinstance(network, MultiscaleCapsNet) else training)
    course = Course(draft, tokenizer, network.to(device), method.recipe, method.epochs, lambda _: material, validation)
    if not isinstance(network, MultiscaleCapsNet):
        return course
    if network.encoder.shape.width > SIDE**2:
        raise ModelError(f"The vectors of {draft.pretrained} do not fit {SIDE} by {SIDE}. Name a narrower --encoder.")
    network.encoder.requires_grad_(False)
    sentence_vectors = SentenceVectors(network, device)
    sentence_vectors([*material[0], *(validation[0] if validation else ())])
    return replace(course, run=lambda some: network.head(sentence_vectors(some)))
