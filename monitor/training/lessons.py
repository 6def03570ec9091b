"""What the n-gram model and the networks each learn from labelled posts."""

from collections.abc import Sequence
from random import Random

import numpy as np
from tokenizers import Tokenizer

from monitor.models.description import Language
from monitor.models.model import tokenize
from monitor.models.ngrams import Ngrams
from monitor.models.windows import WINDOW, Floats, Tokens
from monitor.training import passages
from monitor.training.course import classes_of, targets_of
from monitor.training.labelled import Example
from monitor.training.linear import fit_ngrams

HARD_SENTENCES = 0.05  # the share of ordinary sentences worth learning from
SENTENCE_ENDS = {"en": " . ", "zh": "。"}


class Lessons:
    """The n-gram model is quick, so it reads everything, and then picks the hard negatives for the networks."""

    def __init__(self, posts: Sequence[Example], tokenizer: Tokenizer, language: Language, rng: Random) -> None:
        self.tokenizer, self.language = tokenizer, language
        self.classes = classes_of(posts)
        windows, sentences = passages.split(posts, tokenizer, language)
        self.special = [passage for passage in windows + sentences if not passage.ordinary]
        whole = {passage.text for passage in windows}
        self.long = [post for post in posts if post.targets.get("suicide", 0) > 0.1 and post.text not in whole]
        ordinary = [passage for passage in windows if passage.ordinary]
        if plain := [passage for passage in sentences if passage.ordinary]:
            ranked = self._ranked(plain, self._fit(ordinary, rng), ["suicide"])
            ordinary += ranked[: int(len(ranked) * HARD_SENTENCES)]
        self.ngrams = self._fit(ordinary, rng)
        self.ranked = self._ranked(ordinary, self.ngrams, list(self.ngrams.weights)) if ordinary else []

    def epoch(self, rng: Random) -> tuple[list[Tokens], Floats]:
        """For a small network that learns straight from the labels."""
        varied = list(passages.vary(self.special, self.language, rng))
        ordinary = passages.hard_and_easy(self.ranked, len(varied), rng)
        return self._encode(varied + ordinary + passages.each_emotion(self.ranked, rng))

    def teachers_epoch(self, rng: Random) -> tuple[list[str], Floats]:
        """A large network can also take long posts whole, buried statements and every ordinary passage."""
        examples = list(passages.vary(self.special + self.long, self.language, rng))
        if self.ranked:
            examples += list(passages.buried(examples, self.ranked, SENTENCE_ENDS[self.language], rng))
        examples += self.ranked
        return [example.text for example in examples], targets_of(examples, self.classes)

    def test(self, held_out: Sequence[Example]) -> tuple[list[Tokens], Floats]:
        return self._encode(passages.split(held_out, self.tokenizer, self.language)[0])

    def _encode(self, examples: Sequence[Example]) -> tuple[list[Tokens], Floats]:
        tokens = tokenize(self.tokenizer, [example.text for example in examples])
        return [window[:WINDOW] for window in tokens], targets_of(examples, self.classes)

    def _fit(self, ordinary: Sequence[Example], rng: Random) -> Ngrams:
        windows, targets = self._encode([*passages.vary(self.special, self.language, rng), *ordinary])
        return fit_ngrams(windows, {name: targets[:, n] for n, name in enumerate(self.classes) if ":" not in name})

    def _ranked(self, ordinary: Sequence[Example], ngrams: Ngrams, names: Sequence[str]) -> list[Example]:
        logits = ngrams.logits(self._encode(ordinary)[0])
        hardness = np.max([(logits[name] - logits[name].mean()) / logits[name].std() for name in names], axis=0)
        return passages.hardest_first(ordinary, hardness)
