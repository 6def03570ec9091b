"""Passages for teachers to label and a student to learn from: the real ones, and many variations of the telling ones.

A variation needs no label of its own, so it may well change the meaning. That is how the student finds the boundary.
"""

from collections.abc import Callable, Sequence
from random import Random

import numpy as np
import torch
from torch import Tensor

from monitor.models.model import sentence_ends, tokenize
from monitor.models.windows import WINDOW, Tokens, cut, sentences
from monitor.training.corpus import WRITTEN_SOURCE
from monitor.training.labelled import Example
from monitor.training.lessons import SENTENCE_ENDS, Lessons

VARIATIONS = {"en": 6, "zh": 10}  # per post
NEIGHBOURS, SWAPPED, DROPPED = 12, 0.15, 0.05
SPECIAL_TOKENS = 4
HARD = 0.15  # the share of ordinary passages that count as telling


def _neighbours(vectors: Tensor) -> Tokens:
    """[vocabulary, width] -> the nearest tokens of each [vocabulary, NEIGHBOURS]"""
    unit = torch.nn.functional.normalize(vectors.detach() - vectors.detach().mean(0))
    words = unit[SPECIAL_TOKENS:]
    nearest = [
        (rows @ words.T).topk(min(NEIGHBOURS + 1, len(words))).indices[:, 1:] for rows in torch.split(unit, 2048)
    ]
    return (torch.cat(nearest) + SPECIAL_TOKENS).numpy()


class _Variations:
    def __init__(self, posts: Sequence[Example], lessons: Lessons, vectors: Tensor, rng: Random) -> None:
        tokenizer, self.rng, self.draws = lessons.tokenizer, rng, np.random.default_rng(rng.getrandbits(32))
        self.neighbours, self.is_end = _neighbours(vectors), sentence_ends(tokenizer)
        self.end = tokenize(tokenizer, [SENTENCE_ENDS[lessons.language]])[0][-1:]
        self.real: list[Tokens] = []
        self.ordinary: list[Tokens] = []
        written, troubled, said = list[Tokens](), list[Tokens](), list[Tokens]()
        for post, tokens in zip(posts, tokenize(tokenizer, [post.text for post in posts]), strict=True):
            windows = cut(tokens)
            self.real += windows
            if post.ordinary:
                self.ordinary += windows
            elif post.source == WRITTEN_SOURCE:
                written += windows
            else:
                troubled += windows
                said += sentences(tokens, self.is_end[tokens])
        self.real += said
        hard = tokenize(tokenizer, [passage.text for passage in lessons.ranked[: int(len(lessons.ranked) * HARD)]])
        self.telling = [kind for kind in (written, written, troubled, troubled, said, hard) if kind]
        self.ordinary = self.ordinary or troubled

    def _telling(self) -> Tokens:
        return self.rng.choice(self.rng.choice(self.telling))

    def _crop(self, tokens: Tokens, longest: int = WINDOW) -> Tokens:
        size = self.rng.randint(min(3, len(tokens)), min(longest, len(tokens)))
        start = self.rng.randint(0, len(tokens) - size)
        return tokens[start : start + size]

    def _reword(self, tokens: Tokens) -> Tokens:
        chance = self.draws.random(len(tokens))
        others = self.neighbours[tokens, self.draws.integers(self.neighbours.shape[1], size=len(tokens))]
        kept: Tokens = np.where((chance < SWAPPED) & ~self.is_end[tokens], others, tokens)[chance < 1 - DROPPED]
        return kept if len(kept) else tokens

    def reworded(self) -> Tokens:
        return self._reword(self._telling())

    def cropped(self) -> Tokens:
        return self._crop(self._telling())

    def plain(self) -> Tokens:
        return self._reword(self._crop(self.rng.choice(self.ordinary)))

    def crossed(self) -> Tokens:
        first, second = self._telling(), self._telling()
        return np.concatenate([first[: self.rng.randint(1, 20)], second[-self.rng.randint(1, 20) :]])

    def joined(self) -> Tokens:
        return np.concatenate([self._telling()[-WINDOW // 2 :], self.end, self._telling()])

    def buried(self) -> Tokens:
        passage = self._telling()[: WINDOW * 2 // 3]
        around = self.rng.choice(self.ordinary)[: WINDOW - len(passage) - 2]
        at = self.rng.choice([0, len(around), *(np.flatnonzero(self.is_end[around]) + 1)])
        before = np.r_[around, self.end] if at == len(around) else around[:at]
        return np.concatenate([before, passage, self.end[: int(at < len(around))], around[at:]])


def make(posts: Sequence[Example], lessons: Lessons, vectors: Tensor, rng: Random) -> list[Tokens]:
    """`vectors` are the student's token vectors, which tell what words are alike."""
    ways = _Variations(posts, lessons, vectors, rng)
    shares: dict[Callable[[], Tokens], int] = {ways.reworded: 6, ways.cropped: 2, ways.plain: 4}
    shares |= {ways.crossed: 2, ways.joined: 1, ways.buried: 3}
    chosen = rng.choices(list(shares), list(shares.values()), k=VARIATIONS[lessons.language] * len(posts))
    return ways.real + [way()[:WINDOW] for way in chosen]
