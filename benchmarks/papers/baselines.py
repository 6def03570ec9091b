"""TF-IDF and TextCNN. Each takes training, held-out and test posts, and returns the test's [posts, classes]."""

from collections.abc import Sequence

import numpy as np
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from monitor.evaluation.figures import Values
from monitor.models.description import Language
from monitor.models.lexicon import spaced
from monitor.models.model import tokenize
from monitor.models.network import SameConv, WordVectors
from monitor.models.windows import Tokens
from monitor.training import word_vectors
from monitor.training.course import classes_of, targets_of
from monitor.training.fitting import fit
from monitor.training.labelled import Example
from monitor.training.loop import Recipe, Trainer

STRENGTHS = (1, 10, 100)
WORD_DIM, FILTERS, WIDTHS, LONGEST, EPOCHS = 100, 100, (3, 4, 5), 400, 10


def tf_idf(language: Language, training: Sequence[Example], held_out: Sequence[Example], test: list[str]) -> Values:
    """Words and their pairs, or 1 to 3 characters. The held-out posts choose the penalty."""
    grams = {"en": ("word", (1, 2)), "zh": ("char", (1, 3))}[language]
    vectorizer, classes = (
        TfidfVectorizer(analyzer=grams[0], ngram_range=grams[1], sublinear_tf=True),
        classes_of(training),
    )
    features = vectorizer.fit_transform([post.text for post in training])

    def labels(posts: Sequence[Example]) -> Values:
        targets = targets_of(posts, classes)
        return np.asarray(targets.argmax(1) if len(classes) > 1 else targets[:, 0])

    fitted = [
        LogisticRegression(alpha=1 / strength, max_iter=300).fit(features, labels(training)) for strength in STRENGTHS
    ]
    unseen = vectorizer.transform([post.text for post in held_out])
    best = max(fitted, key=lambda regression: regression.score(unseen, labels(held_out)))
    return np.asarray(best.predict_proba(vectorizer.transform(test))[:, -len(classes) :])


class TextCNN(nn.Module):
    """Kim 2014."""

    def __init__(self, vectors: Tensor, classes: int) -> None:
        super().__init__()
        self.vectors = WordVectors(*vectors.shape, _weight=vectors)  # type: ignore[misc]
        self.convolutions = nn.ModuleList(SameConv(WORD_DIM, FILTERS, width) for width in WIDTHS)
        self.dense = nn.Sequential(nn.Dropout(0.5), nn.Linear(FILTERS * len(WIDTHS), classes))

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        words = self.vectors(ids)
        features = torch.cat([convolution(words).relu() for convolution in self.convolutions], -1)
        logits: Tensor = self.dense((features * mask.unsqueeze(-1)).amax(1)).float()
        return logits


def text_cnn(language: Language, training: Sequence[Example], held_out: Sequence[Example], test: list[str]) -> Values:
    torch.manual_seed(0)
    classes = classes_of(training)
    tokenizer, vectors = word_vectors.learn(training, language, WORD_DIM, 0, stop_words=False)

    def windows(texts: list[str]) -> list[Tokens]:
        return [tokens[:LONGEST] for tokens in tokenize(tokenizer, [spaced(text, language) for text in texts])]

    material, validation = (
        (windows([p.text for p in side]), targets_of(side, classes)) for side in (training, held_out)
    )
    trainer = Trainer(TextCNN(vectors, len(classes)), classes, Recipe(0, 2e-3, batch_tokens=2048), EPOCHS)
    fit(trainer, lambda _: material, validation, 0)
    return trainer.logits(windows(test)).sigmoid().double().numpy()
